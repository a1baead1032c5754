"""Starts a process group that cannot outlive us, even if we get SIGKILL. Linux only.

The compiler wrapper loads this module for every compile, so it avoids `subprocess` and `signal`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found, unused-ignore]
import fcntl
import os
import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

# Above the descriptors that shells and Make hand down, and below the smallest usual limit.
FIRST_INHERITED = 200
_SECONDS_TO_TIDY_UP = 2.0


def inheritable(descriptor: int) -> int:
    """Moves a descriptor out of the way of those that a child gets by fixed numbers."""
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, FIRST_INHERITED)
    finally:
        os.close(descriptor)


def memory_file(content: bytes = b"") -> int:
    """Opens a file that leaves nothing behind. Unlike a pipe, it needs no draining."""
    with open(inheritable(os.memfd_create("tfops")), "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
        return file.fileno()


class Child:
    """A running command. `descriptors` maps the child's numbers to ours.

    The group holds one end of a pipe that nobody writes to, and has asked the kernel for SIGTERM
    when that pipe changes, which it does when we die. Unlike PR_SET_PDEATHSIG, this also reaches
    the compilers that clang's driver starts. SIGTERM lets clang delete its unfinished output.
    """

    def __init__(self, command: Sequence[str], descriptors: Mapping[int, int]) -> None:
        self.status: int | None = None
        watched, self._lifeline = os.pipe()
        watched = inheritable(watched)
        # A group in the background of a terminal is stopped if it reads it; a new session is not.
        typed = 0 not in descriptors and "-" in command and os.isatty(0)
        group: dict[str, Any] = {"setsid": True} if typed else {"setpgroup": 0}
        try:
            self.pid = os.posix_spawnp(
                command[0],
                list(command),
                os.environ,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, ours, theirs)
                    for theirs, ours in {**descriptors, watched: watched}.items()
                ],
                **group,
                setsigmask=(_signal.SIGTTOU,),
                setsigdef=(_signal.SIGTERM, _signal.SIGPIPE, _signal.SIGXFSZ),
            )
            fcntl.fcntl(watched, fcntl.F_SETOWN, -self.pid)
            fcntl.fcntl(watched, fcntl.F_SETSIG, _signal.SIGTERM)
            fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)
        except BaseException:
            os.close(self._lifeline)
            raise
        finally:
            os.close(watched)

    def wait(self, timeout: float | None = None) -> int:
        """Reaps the command. Returns its exit code, or minus the signal that ended it.

        After `timeout` seconds, that signal is our SIGKILL.
        """
        if timeout is not None:
            import threading

            alarm = threading.Timer(timeout, self._signal, [_signal.SIGKILL])
            alarm.daemon = True
            alarm.start()
            try:
                return self.wait()
            finally:
                alarm.cancel()
        if self.status is None:
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            os.close(self._lifeline)
        return self.status

    def stop(self) -> None:
        """Ends the whole group, by force if asking does not work, and reaps the command."""
        if self.status is not None:
            return
        self._signal(_signal.SIGTERM)
        # Our end of the lifeline reports an error once the whole group has let go of the other.
        gone = select.poll()
        gone.register(self._lifeline, 0)
        try:
            gone.poll(_SECONDS_TO_TIDY_UP * 1000)
        finally:
            self._signal(_signal.SIGKILL)
            self.wait()

    def _signal(self, number: int) -> None:
        try:
            os.killpg(self.pid, number)
        except ProcessLookupError:
            return
