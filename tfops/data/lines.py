"""Reads a text file a few megabytes at a time, as whole lines of UTF-8."""

import codecs
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfops.data import blocks, paths

MAX_LINE_CHARACTERS = 16 << 20
_LINES_BACK = 1000


class Chunk(NamedTuple):
    """Lines that each end with a line feed, and the number of the first."""

    content: bytes
    line: int
    is_last: bool


def chunks(path: paths.File, encoding: str, columns: Callable[[], int]) -> Iterator[Chunk]:
    """A file's lines. `columns` gives the table's width, as far as it is known."""
    line, rest = 1, bytearray()
    with path.open() as stream, decoding(path, encoding):
        pieces = iter(lambda: stream.read(blocks.block_bytes(columns())), b"")
        # pyarrow parses bytes, and a round trip through `str` would add a quarter to its time.
        if codecs.lookup(encoding).name != "utf-8":
            pieces = map(str.encode, codecs.iterdecode(pieces, encoding))
        for piece, following in itertools.pairwise(itertools.chain(pieces, [b""])):
            if b"\r" in piece:
                piece = piece.removesuffix(b"\r") if following.startswith(b"\n") else piece
                piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            open_line = rest.rfind(b"\n") + 1
            if len(rest) - open_line + len(piece) > MAX_LINE_CHARACTERS:
                _check_lengths(rest[open_line:] + piece, path, line + rest.count(b"\n"))
            if not following:
                last = b"".join([rest, piece])
                yield Chunk(last if last.endswith(b"\n") else last + b"\n", line, True)
            elif end := _end(rest, piece):
                content = b"".join([rest, memoryview(piece)[:end]])
                rest = bytearray(piece[end:])
                yield Chunk(content, line, False)
                line += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
            else:
                rest += piece


def _end(rest: bytearray, piece: bytes) -> int:
    """Where to cut `piece`: after a line, and if possible with an even number of quotes above.

    Its last rows wait for the next chunk, so that the last chunk has the table's totals and
    notes, with some rows above them, however many blank rows follow.
    """
    filled = len(piece.rstrip(b"\n ,;|\t"))
    if not (end := piece.rfind(b"\n", 0, max(filled - blocks.BLOCK_BYTES // 64, 0)) + 1):
        return 0
    last = end
    quotes = rest.count(b'"') + (piece.count(b'"', 0, end) if b'"' in piece else 0)
    for _ in range(_LINES_BACK):
        if not (quotes % 2 and end):
            break
        start = piece.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - piece.count(b'"', start, end), start
    return last if quotes % 2 or not end else end


def _check_lengths(content: bytearray, path: paths.File, first: int) -> None:
    for number, line in enumerate(content.split(b"\n"), first):
        if len(line.decode(errors="ignore")) > MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{path}, line {number}: a line may have at most "
                f"{MAX_LINE_CHARACTERS:,} characters."
            )


@contextlib.contextmanager
def decoding(source: object, encoding: str) -> Iterator[None]:
    """Names the file, and the remedy, if its bytes prove not to be text."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{source} is not {encoding} text. If it is text, name its encoding with "
            "`encoding` (--encoding), such as cp1252 or utf-16."
        ) from error
