"""Reads a text file a few megabytes at a time, in whole lines."""

import io
from collections.abc import Iterator

from tfops.data import blocks, paths

MAX_LINE_CHARACTERS = 16 << 20


def chunks(path: paths.File, encoding: str) -> Iterator[tuple[int, str]]:
    """Yields the number of a chunk's first line, and its text, which ends with a newline."""
    line = 1
    with path.open() as stream, io.TextIOWrapper(stream, encoding) as file:
        try:
            while text := file.read(blocks.BLOCK_BYTES):
                if not text.endswith("\n"):
                    start = text.rfind("\n") + 1
                    text += file.readline(MAX_LINE_CHARACTERS + 1).removesuffix("\n")
                    if len(text) - start > MAX_LINE_CHARACTERS:
                        number = line + text.count("\n")
                        raise ValueError(
                            f"{path}, line {number}: a line may have at most "
                            f"{MAX_LINE_CHARACTERS:,} characters."
                        )
                    text += "\n"
                yield line, text.removeprefix("\ufeff") if line == 1 else text
                line += text.count("\n")
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding} text. If it is text, name its encoding with "
                "`encoding` (--encoding), such as cp1252 or utf-16."
            ) from error
