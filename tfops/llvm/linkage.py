"""Adds what the channel leaves out: whether a callee goes away once its calls are inlined.

A stock clang can print the module before its `forceattrs` pass, which then reads a list of function
attributes. We serve that list through a FIFO, so it can be made from the printed module. It gives
each function a prime as its cost multiplier, one prime for each linkage. The prime comes back as a
factor of `cost_estimate`, and is divided out again.

At -Oz clang inlines when the cost is 0 or less, so its own choice stays as it was.
"""

from __future__ import annotations

import fcntl
import os
import struct

from tfops.formats import logformat
from tfops.llvm import cache, process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

FEATURES = ("callee_is_local", "callee_is_linkonce", "callee_is_std")
# The compiler's descriptor for the folder that holds the printed module and the FIFO.
FOLDER = process.FIRST_INHERITED - 4
_FIFO = "attributes"
OPTIONS = (
    "-print-before=forceattrs",
    f"-ir-dump-directory=/proc/self/fd/{FOLDER}",
    f"-forceattrs-csv-path=/proc/self/fd/{FOLDER}/{_FIFO}",
)

# Large enough that a cost is seldom a multiple, and small enough that 32 bits hold the product.
_EXPORTED, _LOCAL, _LINKONCE, _STD = 2003, 2011, 2017, 2027
_VALUES = {
    _STD: struct.pack("=3q", 0, 1, 1),
    _LINKONCE: struct.pack("=3q", 0, 1, 0),
    _LOCAL: struct.pack("=3q", 1, 0, 0),
    _EXPORTED: struct.pack("=3q", 0, 0, 0),
}
_STD_PREFIXES = tuple(
    b"_Z%s%s" % (scope, name)
    for scope in (b"", b"N", b"NK", b"ZN", b"ZNK")
    for name in (b"St", b"Sa", b"Sb", b"Ss", b"Si", b"So", b"Sd", b"9__gnu_cxx")
)
_INT64 = struct.Struct("=q")


def attributes(module: Iterable[bytes]) -> Iterator[bytes]:
    """A line for `forceattrs` for each function that these lines of IR define."""
    for line in module:
        if not line.startswith(b"define "):
            continue
        rest = line.partition(b" @")[2]
        name = rest[1:].partition(b'"')[0] if rest[:1] == b'"' else rest.partition(b"(")[0]
        # The list has no way to spell these, nor a function that has only a number.
        if b"," in name or b"\\" in name or rest[:1].isdigit():
            continue
        if line.startswith((b"define internal ", b"define private ")):
            prime = _LOCAL
        elif line.startswith(b"define linkonce"):
            prime = _STD if name.startswith(_STD_PREFIXES) else _LINKONCE
        else:
            prime = _EXPORTED
        yield b"%s,function-inline-cost-multiplier=%d\n" % (name, prime)


class Marker:
    """Serves one run of the compiler, which may print several modules.

    Give the compiler `folder` as its descriptor `FOLDER`, and call `serve` whenever `fifo` can be
    written. The FIFO starts full of empty lines, so that happens only once the compiler reads it.
    """

    def __init__(self) -> None:
        self.folder = process.inheritable(cache.scratch())
        self._unsent: memoryview | None = None
        self._marked = False
        try:
            cache.empty(self.folder)
            self.fifo = process.inheritable(self._new_fifo())
        except BaseException:
            os.close(self.folder)
            raise

    def serve(self) -> None:
        if self._unsent is None:
            lines: list[bytes] = []
            for name in set(os.listdir(self.folder)) - {_FIFO}:
                with open(os.open(name, os.O_RDONLY, dir_fd=self.folder), "rb") as module:
                    lines += attributes(module)
            cache.empty(self.folder)
            self._unsent = memoryview(b"".join(lines))
            self._marked = True
        self._unsent = self._unsent[os.write(self.fifo, self._unsent) :]
        if not self._unsent:
            # The reader sees its end only now, with a FIFO for the next module in place.
            fresh, self._unsent = self._new_fifo(), None
            os.dup2(fresh, self.fifo, inheritable=False)
            os.close(fresh)

    def extend(self, sent: logformat.Header) -> tuple[logformat.Header, Callable[[bytes], bytes]]:
        """The header with `FEATURES` at its end, and a function that extends an observation."""
        added = [logformat.TensorSpec(name, "int64_t", (1,)) for name in FEATURES]
        header = logformat.Header([*sent.features.values(), *added], sent.advice, sent.score)
        start = sent.offsets.get("cost_estimate")
        unknown = _VALUES[_EXPORTED]
        if start is None or not self._marked:
            return header, lambda observation: observation + unknown
        end = start + _INT64.size

        def decode(observation: bytes) -> bytes:
            (cost,) = _INT64.unpack_from(observation, start)
            for prime, values in _VALUES.items():
                if cost and not cost % prime:
                    true_cost = _INT64.pack(cost // prime)
                    return observation[:start] + true_cost + observation[end:] + values
            return observation + unknown

        return header, decode

    def close(self) -> None:
        try:
            cache.empty(self.folder)
        finally:
            os.close(self.fifo)
            os.close(self.folder)

    def _new_fifo(self) -> int:
        os.mkfifo(_FIFO, 0o600, dir_fd=self.folder)
        fifo = os.open(_FIFO, os.O_RDWR | os.O_NONBLOCK, dir_fd=self.folder)
        os.write(fifo, b"\n" * fcntl.fcntl(fifo, fcntl.F_GETPIPE_SZ))
        return fifo
