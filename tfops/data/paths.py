"""Finds the files that paths, folders and globs stand for, and opens them."""

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, cast

from tfops.formats.atomic import StrPath

FORMATS = {
    "tfrecord": ("tfrecord", "tfrecords", "tfrec", "tfr"),
    "log": ("log",),
    "csv": ("csv", "txt"),
    "tsv": ("tsv", "tab"),
    "parquet": ("parquet", "pq"),
    "jsonl": ("jsonl", "ndjson", "json"),
}
_BY_EXTENSION = {extension: name for name, each in FORMATS.items() for extension in each}
# Folders of data often hold a description or notes under these extensions.
_NOT_FROM_FOLDERS = {"json", "txt"}
_EXTENSION = re.compile(r"\.([a-z]+)(?:\.gz|-\d+(?:-of-\d+)?)*$")
GZIP_MAGIC = b"\x1f\x8b\x08"


def _extension(path: Path) -> str:
    match = _EXTENSION.search(path.name.lower())
    return match[1] if match else ""


def format_of(path: Path, chosen: str | None = None) -> str:
    """The format that the caller chose, or else the one that the extension names."""
    known = ", ".join(FORMATS)
    if chosen is not None:
        if chosen not in FORMATS:
            raise ValueError(f"`format` must be one of {known}. Received {chosen!r}.")
        return chosen
    if _extension(path) not in _BY_EXTENSION:
        raise ValueError(
            f"The extension of {path} names no format that tfops reads. "
            f"If it is one of {known}, say which with `format` (--format)."
        )
    return _BY_EXTENSION[_extension(path)]


def files(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """The files that paths, folders and globs stand for, in the order they are read.

    A path that exists is never taken for a pattern, so `a[1].csv` means that file.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise ValueError("`paths` must name at least one file. Received none.")
    return [file for each in given for file in _expand(Path(each).expanduser())]


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        found = sorted(file for file in path.rglob("*") if _is_data(file, path))
        if not found:
            raise FileNotFoundError(f"The folder {path} holds no data files.")
        return found
    if path.exists():
        return [path]
    # Only the part of the path that does not exist is a pattern.
    root = next(parent for parent in path.parents if parent.exists())
    matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
    found = sorted(root / match for match in matches if not (root / match).is_dir())
    if not found:
        raise FileNotFoundError(f"No file matches {path}.")
    return found


def _is_data(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    known = _extension(file) in _BY_EXTENSION.keys() - _NOT_FROM_FOLDERS
    return known and not hidden and file.is_file()


@contextlib.contextmanager
def open_bytes(path: Path, *, gzipped: bool | None = None) -> Iterator[IO[bytes]]:
    """Opens a file, plain or gzipped. An empty file or a broken stream is a `ValueError`."""
    # ISA-L inflates several times as fast as zlib.
    from isal import igzip, isal_zlib

    with path.open("rb") as file:
        if gzipped is None:
            gzipped = file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
        try:
            with igzip.GzipFile(fileobj=file) if gzipped else file as stream:
                if not stream.peek(1):
                    raise ValueError(f"{path} is empty.")
                yield cast(IO[bytes], stream)
        except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
            raise ValueError(f"{path} is cut off or corrupt: {error}.") from error
