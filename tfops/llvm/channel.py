"""Runs clang, and answers the decisions that it asks about over LLVM's interactive channel.

Clang opens `<base>.in` and `<base>.out`. Here they are links to pipes that it inherits, not FIFOs:
no open can block, the stream ends exactly when the compiler does, and nothing is left to remove.
"""

from __future__ import annotations

import os
import select
import struct
import time

from tfops.formats import logformat
from tfops.llvm import cache, decisions, jobs, linkage, process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence

    from tfops.llvm.advisor_types import Advisor, Decide

__all__ = ["Channel", "CompileError", "default_advisor"]

DEFAULT_TIMEOUT = 600.0
_LONGEST_POLL_SECONDS = 2e6

_INPUT, _OUTPUT = decisions.FOLDER + 1, decisions.FOLDER + 2


class CompileError(RuntimeError):
    """The compiler failed, crashed or ran out of time. The message has clang's first error."""


def default_advisor(header: logformat.Header) -> Decide:
    """Replays clang's own inlining choices.

    An advisor takes the compiler's header, and returns a function from an observation to a reply.

    >>> header = logformat.Header([logformat.TensorSpec("inlining_default", "int64_t", (1,))])
    >>> default_advisor(header)(struct.pack("=q", 1))
    1

    Args:
        header: The layout of the compiler's observations.
    """
    offset = header.offsets[decisions.INLINING.default or ""]
    return lambda observation: struct.unpack_from("=q", observation, offset)[0]


class Transcript:
    """Keeps what an advisor was asked in a compile and what it replied.

    IR that is written out would keep the linkage's marks. So the advisor answers a compile that
    has them and whose output is thrown away, and `replay` answers the real one, which has none.
    """

    def __init__(self, advisor: Advisor) -> None:
        self.header: logformat.Header | None = None
        self.observations: list[bytes] = []
        self.replies: list[int] = []
        self._advisor, self._unreplayed = advisor, iter(self.replies)

    def record(self, header: logformat.Header) -> Decide:
        self.header, decide = header, self._advisor(header)

        def reply(observation: bytes) -> int:
            self.observations.append(observation)
            self.replies.append(decide(observation))
            return self.replies[-1]

        return reply

    def replay(self, header: logformat.Header) -> Decide:
        def reply(observation: bytes) -> int:
            if (advice := next(self._unreplayed, None)) is None:
                raise CompileError("Clang asked more than in its first run. Did a source change?")
            return advice

        return reply


def _open_links() -> int:
    folder = cache.folder()
    for suffix, descriptor in ((".in", _INPUT), (".out", _OUTPUT)):
        try:
            os.symlink(f"/proc/self/fd/{descriptor}", f"{folder}/channel{suffix}")
        except FileExistsError:
            continue
    return os.open(folder, os.O_RDONLY)


class Channel:
    """One run of the compiler. Leaving the `with` block ends it and all that it started.

    Iterating gives observations: raw bytes, laid out as `header` says. Each needs one `reply`.

    >>> source = b"static int g(int x) { return x + 1; } int f(int x) { return g(x); }"
    >>> command = ["clang-22", "-Oz", "-c", "-x", "c", "-", "-o", "-"]
    >>> with Channel(command, stdin=source) as compiler:
    ...     compiler.answer(default_advisor), compiler.finish()[1:4]
    (1, b'ELF')

    Args:
        command: the compiler and its arguments.
        decision: what the compiler asks about. With None, it asks nothing.
        add_flags: whether to add the decision's flags to the end of `command`.
        stdin: what the compiler reads on its standard input.
        timeout: the seconds that we wait for the compiler in all, or None for no limit.
        name: what errors call this compile.
        descriptors: open files that the compiler inherits, by its numbers for them.
        capture: whether to keep the compiler's streams, rather than give it ours.
    """

    header: logformat.Header

    def __init__(
        self,
        command: Sequence[str],
        decision: decisions.Decision | None = decisions.INLINING,
        *,
        add_flags: bool = True,
        stdin: bytes = b"",
        timeout: float | None = DEFAULT_TIMEOUT,
        name: str = "the module",
        descriptors: Mapping[int, int] | None = None,
        capture: bool = True,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise ValueError(f"`timeout` must be a positive number of seconds. Received {timeout}.")
        self.diagnostics = ""
        self._name, self._timeout = name, timeout
        self._seconds_left = timeout and min(timeout, _LONGEST_POLL_SECONDS)
        self._open: list[int] = []
        self._ended = False
        self._child: process.Child | None = None
        self._marker: linkage.Marker | None = None
        self._extend: Callable[[bytes], bytes] | None = None
        self._ready = select.poll()
        self._reader = logformat.Reader(self._read, f"The compiler's channel for {name}")
        self._records = iter(self._reader)
        try:
            contents = (stdin, b"", b"") if capture else ()
            self._streams = [self._keep(process.memory_file(each)) for each in contents]
            self._incoming, their_output = map(self._keep, os.pipe())
            their_input, self._outgoing = map(self._keep, os.pipe())
            theirs = {
                decisions.FOLDER: self._keep(_open_links()),
                _INPUT: their_input,
                _OUTPUT: their_output,
            }
            self._ready.register(self._incoming, select.POLLIN)
            if decision and decision.linkage:
                self._marker = linkage.Marker()
                self._ready.register(self._marker.fifo, select.POLLOUT)
                theirs[linkage.FOLDER] = self._marker.folder
            self._child = process.Child(
                [*command, *(decision.flags(command) if decision and add_flags else ())],
                {**dict(enumerate(self._streams)), **(descriptors or {}), **theirs},
            )
            # We keep their input open, so that a reply to a dead compiler raises no SIGPIPE.
            self._open.remove(their_output)
            os.close(their_output)
        except BaseException:
            self.close()
            raise

    @property
    def context(self) -> str:
        """The function that the latest observation is about; the inliner leaves it empty."""
        return self._reader.context

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            for kind, payload in self._records:
                if kind == logformat.OBSERVATION:
                    return self._extend(payload) if self._extend else payload
                if kind == logformat.HEADER:
                    self.header = self._reader.header
                    if self._marker:
                        self.header, self._extend = self._marker.extend(self.header)
        except ValueError:
            # A compiler that dies in the middle of a record is better described by its status.
            if not self._ended or self.wait() == 0:
                raise
        raise StopIteration

    def reply(self, advice: int) -> None:
        """Answers the latest observation."""
        os.write(self._outgoing, struct.pack("=q", advice))

    def answer(self, advisor: Advisor) -> int:
        """Lets `advisor` answer every observation that is left, and returns how many."""
        count, header = 0, None
        for observation in self:
            if header is not self.header:
                header = self.header
                decide = advisor(header)
            self.reply(decide(observation))
            count += 1
        return count

    def run(self, advisor: Advisor | None) -> bytes:
        """`answer`, if there is an advisor, and then `finish` and `close`."""
        with self:
            if advisor:
                self.answer(advisor)
            return self.finish()

    def wait(self) -> int:
        """The compiler's exit code, or minus the signal that ended it."""
        assert self._child is not None
        if not self._ended and next(self, None) is not None:
            raise RuntimeError(f"The compiler still awaits a decision on {self._name}.")
        return self._child.wait()

    def finish(self) -> bytes:
        """Returns the compiler's standard output and sets `diagnostics`, or raises CompileError."""
        status = self.wait()
        self.diagnostics = self._captured(2).decode(errors="replace")
        output = self._captured(1)
        # Given a damaged ThinLTO index, clang complains, writes nothing and exits with 0.
        if status or (not output and self.diagnostics.startswith("Error loading")):
            error = jobs.first_error(self.diagnostics)
            how = f"exit status {status}" if status >= 0 else f"signal {-status}"
            raise CompileError(f"Clang failed on {self._name} with {how}: {error}")
        return output

    def close(self) -> None:
        """Ends and reaps the compiler if it still runs. Clang spins for ever on a closed pipe."""
        try:
            if self._child:
                self._child.stop()
        finally:
            while self._open:
                os.close(self._open.pop())
            marker, self._marker = self._marker, None
            if marker:
                marker.close()

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _keep(self, descriptor: int) -> int:
        self._open.append(process.inheritable(descriptor))
        return self._open[-1]

    def _read(self, count: int) -> bytes:
        while self._await() != self._incoming and self._marker:
            self._marker.serve()
        chunk = os.read(self._incoming, count)
        self._ended = not chunk
        return chunk

    def _await(self) -> int:
        """A descriptor at which the compiler waits for us, or has ended."""
        if self._seconds_left is None:
            return self._ready.poll()[0][0]
        start = time.monotonic()
        if self._seconds_left <= 0 or not (ready := self._ready.poll(self._seconds_left * 1000)):
            self.close()
            raise CompileError(f"Clang took more than {self._timeout:g} s on {self._name}.")
        self._seconds_left -= time.monotonic() - start
        return ready[0][0]

    def _captured(self, stream: int) -> bytes:
        if not self._streams:
            return b""
        with open(self._streams[stream], "rb", closefd=False) as file:
            file.seek(0)
            return file.read()
