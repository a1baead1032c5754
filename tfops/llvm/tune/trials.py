"""Links a candidate in a scratch folder, and runs the user's test on it."""

import contextlib
import errno
import filecmp
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfops.llvm import jobs, sizes
from tfops.llvm.link_command import LinkCommand

PLACEHOLDER = "{}"
# Miscompiled code may never end. A step gets this many times its first duration, and a minute.
_PATIENCE, _GRACE_SECONDS = 10, 60
# Puts the candidate $1 at $2, with the user's own file aside as $3, until its input closes. That
# also happens if we are killed.
_STAND_IN = """
trap '' HUP INT PIPE TERM
if [ -e "$2" ] || [ -L "$2" ]; then mv -- "$2" "$3" || exit; fi
cp -- "$1" "$2" && echo ready || exec >&-
read -r _
if [ -e "$3" ] || [ -L "$3" ]; then mv -f -- "$3" "$2"; else rm -f -- "$2"; fi
"""


def limit(seconds: float) -> float:
    return _PATIENCE * seconds + _GRACE_SECONDS


class Linker:
    """Runs in a worker pool."""

    def __init__(self, command: LinkCommand, scratch: Path, timeout: float | None = None) -> None:
        self.command, self._scratch, self.timeout = command, scratch, timeout

    @contextlib.contextmanager
    def linked(self, options: Sequence[str]) -> Iterator[tuple[Path, str]]:
        """The output under these LLVM options, and what the linker printed."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            output = Path(folder, self.command.output.name)
            status, printed = jobs.run(self.command.to(output, options), self.timeout)
            # This must not be held against the switches.
            if status and (full := os.strerror(errno.ENOSPC)) in printed:
                raise OSError(errno.ENOSPC, full, str(self._scratch.parent))
            if status or not output.is_file():
                raise RuntimeError(f"The link failed: {jobs.first_error(printed)}")
            yield output, printed

    def known(self) -> set[str]:
        """The names of the LLVM options that this linker has."""
        _, printed = jobs.run(self.command.to(self._scratch / "none", ["-help-hidden"]))
        return set(re.findall(r"^ +-(-[\w-]+)", printed, re.MULTILINE))

    def size(self, options: Sequence[str]) -> int | str:
        """The output's code and data bytes, or the reason that there is no usable one."""
        try:
            with self.linked(options) as (output, _):
                return sizes.section_bytes(output).total
        except RuntimeError as error:
            return str(error)


class Test:
    """The user's shell command. It finds the candidate at `{}`, or else in the output's place."""

    def __init__(self, command: str, output: Path) -> None:
        self._command, self._output = command, output
        self._timeout: float | None = None

    def run(self, candidate: Path) -> tuple[str | None, float]:
        """Why it failed, or None if it passed; and its seconds. The first run sets a time limit."""
        command = self._command.replace(PLACEHOLDER, shlex.quote(str(candidate)))
        with contextlib.ExitStack() as stack:
            if command == self._command:
                stack.enter_context(_standing_in(candidate, self._output))
            start = time.monotonic()
            status, printed = jobs.run(["sh", "-c", command], self._timeout)
            seconds = time.monotonic() - start
        self._timeout = self._timeout or limit(seconds)
        if not status:
            return None, seconds
        how = f"exit status {status}" if status > 0 else f"signal {-status}"
        return f"{how}: {printed.strip()[-300:]}".rstrip(": "), seconds


def put_back(output: Path) -> None:
    """Returns the user's file to its place, if the machine stopped in the middle of a test."""
    if os.path.lexists(_aside(output)):
        _aside(output).replace(output)


def _aside(output: Path) -> Path:
    return output.with_name(f".{output.name}.before-tfops-tune")


@contextlib.contextmanager
def _standing_in(candidate: Path, output: Path) -> Iterator[None]:
    if output.exists() and not output.is_file():
        raise ValueError(f"The link writes to {output}, so --test must name its input as {{}}.")
    with subprocess.Popen(
        ["sh", "-c", _STAND_IN, "sh", candidate, output, _aside(output)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as keeper:
        if not (keeper.stdout and keeper.stdout.readline()):
            raise OSError(f"A candidate cannot be put at {output}. Name it as {{}} in --test.")
        yield
        if not (output.is_file() and filecmp.cmp(candidate, output, shallow=False)):
            raise ValueError(
                f"The test replaced {output}, so it did not test the candidate. Give a command "
                "that runs the tests without building."
            )
