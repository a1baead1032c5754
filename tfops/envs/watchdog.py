"""Notices a call of an environment that does not return, in whichever process plays it."""

import contextlib
import logging
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator

_SECONDS_BEFORE_A_WARNING = 20.0
# It is ignored by default, so one that arrives late does no harm.
_SIGNAL = signal.SIGURG
_logger = logging.getLogger(__name__)


class Watchdog:
    """Warns of a slow call with its place, and raises TimeoutError in it after `timeout` seconds.

    The player adds one to `calls` before each call. Python can interrupt only its main thread,
    and not in a loop of native code. There the warning is all, unless a pool ends the worker.
    """

    def __init__(self, timeout: float | None) -> None:
        self.calls = 0
        self._timeout = timeout or float("inf")
        self._overdue: int | None = None
        self._warned = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        player, done = threading.current_thread(), threading.Event()
        interrupts = player is threading.main_thread() and signal.getsignal(_SIGNAL) == 0
        if interrupts:
            signal.signal(_SIGNAL, self._interrupt)
        watcher = threading.Thread(
            target=self._watch, args=(threading.get_ident(), done, interrupts), daemon=True
        )
        watcher.start()
        try:
            yield
        finally:
            self.calls += 1
            done.set()
            if interrupts:
                signal.signal(_SIGNAL, signal.SIG_DFL)

    def _watch(self, player: int, done: threading.Event, interrupts: bool) -> None:
        seen, since = self.calls, time.monotonic()
        while not done.wait(min(self._timeout / 4, 1)):
            if self.calls != seen:
                seen, since = self.calls, time.monotonic()
            waited = time.monotonic() - since
            if waited >= min(_SECONDS_BEFORE_A_WARNING, self._timeout) and not self._warned:
                self._warned = True
                _logger.warning(
                    "The environment has not answered for %.3g s, and may hang. It is at %s.",
                    waited,
                    _place(player),
                )
            if waited >= self._timeout and interrupts:
                self._overdue = seen
                signal.pthread_kill(player, _SIGNAL)

    def _interrupt(self, number: int, frame: object) -> None:
        if self._overdue == self.calls:
            self.calls += 1
            raise TimeoutError(f"The environment passed its time limit of {self._timeout:g} s.")


def _place(thread: int) -> str:
    frame = traceback.extract_stack(sys._current_frames()[thread])[-1]
    return f"{frame.filename}, line {frame.lineno}, in {frame.name}"
