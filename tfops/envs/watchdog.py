"""Notices a call of an environment that does not return, in whichever process plays it."""

import contextlib
import logging
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator

_SECONDS_BEFORE_A_WARNING = 20.0
# It is ignored by default, so one that arrives late does no harm.
_SIGNAL = signal.SIGURG
# Native code that hangs with Python's lock stops our thread too, so another process listens for
# that thread's beats: 1 while episodes are played, and 0 after.
_LISTENER = """
import os, select, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
beats, silence = b"0", 0
while beats:
    silence += 1
    if select.select([0], [], [], 1)[0]:
        beats, silence = os.read(0, 4096), 0
    if beats.endswith(b"1") and silence == int(sys.argv[1]):
        print(f"The environment has been in native code for {silence} s, and may hang. Only a "
              "worker can be ended there: give --workers 1.", file=sys.stderr, flush=True)
"""
_logger = logging.getLogger(__name__)


class Watchdog:
    """Warns of a slow call with its place, and raises TimeoutError in it after `timeout` seconds.

    The player adds one to `calls` before each call. Python can interrupt only its main thread,
    and not in a loop of native code. There the warning is all, unless a pool ends the worker.
    `from_outside` starts a small process that warns even if that code holds Python's lock.
    """

    def __init__(self, timeout: float | None, from_outside: bool = False) -> None:
        self.calls = 0
        self._timeout = timeout or float("inf")
        self._overdue: int | None = None
        self._warned = False
        self._patience = min(_SECONDS_BEFORE_A_WARNING, self._timeout)
        self._listener = None
        if from_outside:
            command = [sys.executable, "-I", "-S", "-c", _LISTENER, str(round(self._patience) + 2)]
            self._listener = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE)

    def close(self) -> None:
        if self._listener:
            listener, self._listener = self._listener, None
            listener.kill()
            listener.communicate()

    def _beat(self, beat: bytes) -> None:
        if self._listener and self._listener.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._listener.stdin.write(beat)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        player = threading.current_thread()
        done = threading.Event()
        interrupts = player is threading.main_thread() and signal.getsignal(_SIGNAL) == 0
        if interrupts:
            signal.signal(_SIGNAL, self._interrupt)
        watcher = threading.Thread(
            target=self._watch, args=(threading.get_ident(), done, interrupts), daemon=True
        )
        watcher.start()
        self._beat(b"1")
        try:
            yield
        finally:
            self.calls += 1
            done.set()
            watcher.join()
            self._beat(b"0")
            if interrupts:
                signal.signal(_SIGNAL, signal.SIG_DFL)

    def _watch(self, player: int, done: threading.Event, interrupts: bool) -> None:
        # Counting the waits, and not reading a clock, leaves out any time spent suspended.
        seen = self.calls
        waited = 0.0
        interval = min(self._timeout / 4, 1)
        while not done.wait(interval):
            self._beat(b"1")
            waited = waited + interval if self.calls == seen else 0
            seen = self.calls
            if waited >= self._patience and not self._warned:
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
