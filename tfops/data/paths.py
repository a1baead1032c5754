"""Finds the files that paths, folders, archives and globs stand for, and opens them.

A folder is walked as Spark and Arrow walk it: links are followed, a name that starts with "." or
"_" is not data, and a folder called `key=value` gives its files a column.

`pyarrow.dataset` would walk folders too, but it passes over files in silence, merges `zip=01234`
with `zip=1234`, and takes 0.3 s to import, which is ten times as long as reading the demo's traces.
"""

import contextlib
import dataclasses
import glob
import io
import lzma
import os
import re
import urllib.parse
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from tfops.outputs.atomic import StrPath
from tfops.schema.errors import Notice

if TYPE_CHECKING:
    import pyarrow as pa

FORMATS = {
    "tfrecord": ("tfrecord", "tfrecords", "tfrec", "tfr"),
    "log": ("log",),
    "csv": ("csv", "txt"),
    "tsv": ("tsv", "tab"),
    "parquet": ("parquet", "pq"),
    "jsonl": ("jsonl", "ndjson", "json"),
    "xlsx": ("xlsx", "xlsm", "xlsb", "xls", "ods"),
}
_BY_EXTENSION = {extension: name for name, each in FORMATS.items() for extension in each}
# Folders of data often hold a description or notes under these extensions.
_NOT_FROM_FOLDERS = {"json", "txt"}
_CODECS = {
    **{"gz": "gzip", "gzip": "gzip", "zlib": "zlib", "zz": "zlib", "deflate": "zlib"},
    **{"bz2": "bz2", "zst": "zstd", "zstd": "zstd", "lz4": "lz4", "br": "brotli", "xz": "xz"},
}
_ENDING = re.compile(rf"(?:\.(?P<codec>{'|'.join(_CODECS)})|-\d+(?:-of-\d+)?)*$")
_GZIP_MAGIC = b"\x1f\x8b\x08"
_NAMES_SHOWN = 20
# These keep deleted and replaced rows in their files, and a log of which rows still count.
_LOGS_OF_TABLES = {
    "_delta_log": "a Delta Lake table (it has a _delta_log)",
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "snapshot/LATEST": "a Paimon table",
}

# What a folder such as `year=2024` gives its files.
Partition = int | float | str | None


def _name_parts(name: str) -> tuple[str, str]:
    """The extension and the compression in a name such as a.csv.gz or a.tfrecord-0-of-2."""
    ending = _ENDING.search(name := name.lower())
    assert ending
    return PurePath(name[: ending.start()]).suffix[1:], _CODECS.get(ending["codec"], "")


@dataclasses.dataclass(frozen=True)
class File:
    """A file to read, on disk or in a zip archive. Another process may read it too."""

    path: Path
    member: str = ""
    partitions: dict[str, Partition] = dataclasses.field(default_factory=dict, compare=False)
    folder: str = dataclasses.field(default_factory=os.getcwd)
    _opened: set[Path] = dataclasses.field(default_factory=set, compare=False, repr=False)
    # Unlike an iterator, a file can be read again.
    once = False

    def __str__(self) -> str:
        return str(self.path / self.member)

    def format(self, chosen: str | None) -> str:
        """The format that the caller chose, or else the one that the extension names."""
        known = ", ".join(FORMATS)
        if chosen is not None and chosen not in FORMATS:
            raise ValueError(f"`format` must be one of {known}. Received {chosen!r}.")
        if found := chosen or _BY_EXTENSION.get(_name_parts(str(self))[0]):
            return found
        raise ValueError(
            f"The extension of {self} names no format that tfops reads. "
            f"If it is one of {known}, say which with `format` (--format)."
        )

    @contextlib.contextmanager
    def open(self, judge: Callable[[bytes], str | None] = lambda start: None) -> Iterator[Any]:
        """The bytes, decompressed. `judge` may tell the compression from the first of them."""
        # ISA-L inflates 2.5 times as fast as pyarrow, and gzip is what traces are kept in.
        from isal import igzip, isal_zlib

        path = Path(self.folder, self.path)
        if path in self._opened and path.exists() and not path.is_file():
            raise ValueError(
                f"{self} must be read twice here, which a pipe cannot be. Save it to a file first."
            )
        self._opened.add(path)
        faults = OSError, EOFError, NotImplementedError, zipfile.BadZipFile, lzma.LZMAError
        with contextlib.ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            try:
                if self.member:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(archive.open(self.member))
                start, named = stream.peek(16), _name_parts(str(self))[1]
                if (codec := judge(start)) is None:
                    # Programs gzip a file, and browsers unzip one, without renaming it.
                    codec = "gzip" if start.startswith(_GZIP_MAGIC) else named.replace("gzip", "")
                if codec in ("gzip", "xz"):
                    stream = stack.enter_context((igzip if codec == "gzip" else lzma).open(stream))
                elif codec and start:
                    import pyarrow as pa

                    inflated = pa.input_stream(stream, codec.replace("zlib", "gzip"))
                    stream = stack.enter_context(io.BufferedReader(inflated, 1 << 16))
                yield stream
            except (*faults, zlib.error, isal_zlib.error) as error:  # type: ignore[misc]
                raise ValueError(f"{self} is cut off or corrupt: {error}.") from error

    def open_seekable(self) -> "pa.NativeFile":
        """A pyarrow file, for the formats that keep their index at the end."""
        import pyarrow as pa

        path = Path(self.folder, self.path)
        if path.is_file() and not (self.member or _name_parts(str(self))[1]):
            return pa.OSFile(os.fsencode(path))
        with self.open() as stream:
            return pa.BufferReader(stream.read())


def files(paths: StrPath | Iterable[StrPath], format: str | None = None) -> list[Path]:
    """The files that paths, folders and globs stand for, in the order they are read.

    A path that exists is never taken for a pattern, so `a[1].csv` means that file. What a folder
    holds besides its data is named in a warning.

    >>> from pathlib import Path
    >>> Path("sales").mkdir()
    >>> for name in ("b.csv", "a.csv", "_SUCCESS"):
    ...     Path("sales", name).touch()
    >>> [path.name for path in files("sales")]
    ['a.csv', 'b.csv']

    Args:
        paths: A file, folder or glob, or several of them.
        format: The files' format, which lets a folder's files go without an extension.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise ValueError("`paths` must name at least one file. Received none.")
    return [file for each in given for file in _expand(each, format, warnings.warn)[1]]


def find(paths: Sequence[StrPath], format: str | None, notice: Notice) -> list[list[File]]:
    """For each path, the files to read, with archives opened and partitions attached."""
    bases, found = [], []
    for path in paths:
        base, expanded = _expand(path, format, notice)
        bases.append(base.absolute())
        found.append([file for each in expanded for file in _members(each, format, notice)])
    every = [file for each in found for file in each]
    if len(every) > 1 or not all(Path(path).is_file() for path in paths):
        _refuse_logged_tables({file.path for file in every if not file.member}, bases)
    # A folder above those that were asked for tells no rows apart.
    depth = len(Path(os.path.commonpath(bases)).parts) if bases else 0
    keyed = [partitions(Path(str(file)).absolute().parts[depth:-1]) for file in every]
    for key in dict.fromkeys(key for each in keyed for key in each):
        if lacking := [file for file, each in zip(every, keyed, strict=True) if key not in each]:
            notice(f"Took no column from the folders called {key}=...: {lacking[0]} is in none.")
            continue
        for file, value in zip(every, typed([each[key] for each in keyed]), strict=True):
            file.partitions[key] = value
    return found


def _refuse_logged_tables(found: Iterable[Path], bases: Sequence[Path]) -> None:
    """Refuses files that lie in a table such as Delta Lake's, or in a partition of one."""
    folders: set[Path] = set()
    asked_for = set(bases)
    for path in found:
        above = path.absolute().parents
        is_parquet = _name_parts(path.name)[0] in FORMATS["parquet"]
        folders.update(above if is_parquet else asked_for.intersection(above))
    for folder in sorted(folders):
        for log, kind in _LOGS_OF_TABLES.items():
            if glob.glob(log, root_dir=folder):
                raise _logged_table(folder, kind)


def _logged_table(folder: Path, kind: str) -> ValueError:
    return ValueError(
        f"{folder} is {kind}, whose files also hold rows that were deleted or replaced. Read it "
        "with its own library, and pass that frame or save it as plain Parquet."
    )


def partitions(folders: Iterable[str]) -> dict[str, str | None]:
    """The keys and values in folders' names, as Hive writes them."""
    pairs = (map(urllib.parse.unquote, name.split("=", 1)) for name in folders if "=" in name[1:])
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def typed(texts: Sequence[str | None]) -> Sequence[Partition]:
    """A key's values in all the files: as numbers if each spells back as it was, or else text."""
    for kind in np.int64, np.float64:
        with contextlib.suppress(ValueError, OverflowError):
            if all(str(kind(text).item()) == text for text in texts if text):
                return [kind(text).item() if text else None for text in texts]
    return texts


def _expand(given: StrPath, format: str | None, notice: Notice) -> tuple[Path, list[Path]]:
    """The folder that a path starts from, and its files."""
    path = Path(given).expanduser()
    if path.is_dir():
        return path, [path / name for name in _choose(_walk(path, notice), path, format, notice)]
    if path.exists():
        return path.parent, [path]
    # Only the part of the path that does not exist is a pattern.
    root = next(parent for parent in path.parents if parent.exists())
    pattern = path.relative_to(root)
    matches = sorted(map(PurePath, glob.glob(str(pattern), root_dir=root, recursive=True)))
    if not any(map(_is_hidden, pattern.parts)):
        matches = _visible(matches, root, notice)
    # A pattern with ** follows links, and so may come to one folder by several ways.
    ways = {(root / match).parent.resolve(): match.parent for match in reversed(matches)}
    found = [root / m for m in matches if ways[(root / m).parent.resolve()] == m.parent]
    folders = [each for each in found if each.is_dir()]
    if len(folders) == len(found):
        found = [file for folder in folders for file in _expand(folder, format, notice)[1]]
    elif "**" not in pattern.parts:
        _name_skipped([f.relative_to(root) for f in folders], root, "a folder among files", notice)
    if not (found := [each for each in found if not each.is_dir()]):
        raise FileNotFoundError(f"No file matches {path}.")
    return root, found


def _is_hidden(name: str) -> bool:
    # Office keeps a lock file, ~$a.xlsx, beside a workbook that is open.
    is_marked = name.startswith("_") and "=" not in name
    return is_marked or name.startswith((".", "~$")) or name.endswith("._COPYING_")


def _walk(folder: Path, notice: Notice) -> list[PurePath]:
    def fail(error: OSError) -> None:
        raise error

    found: list[PurePath] = []
    seen, tops = set(), [folder]
    # Links come last, so that a folder is read under its own name if it has one here.
    for top in tops:
        for parent, folders, names in os.walk(top, onerror=fail):
            if (real := os.path.realpath(parent)) in seen:
                notice(f"Skipped {parent}: it leads to a folder that is read already.")
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            linked = [Path(parent, name) for name in folders if not _is_hidden(name)]
            tops += [link for link in linked if link.is_symlink()]
            found += [PurePath(parent, name).relative_to(folder) for name in names]
    return found


def _visible(names: Sequence[PurePath], folder: Path, notice: Notice) -> list[PurePath]:
    """Leaves out hidden names, and tells of those that look like data."""
    hidden = {name for name in names if any(map(_is_hidden, name.parts))}
    told = [n for n in sorted(hidden) if _is_data(n) and not n.name.startswith((".", "~$"))]
    _name_skipped(told, folder, 'a name that starts with "_" marks what is not data', notice)
    return [name for name in names if name not in hidden]


def _is_data(name: PurePath) -> bool:
    extension = _name_parts(name.name)[0]
    return extension == "zip" or (extension in _BY_EXTENSION and extension not in _NOT_FROM_FOLDERS)


def _choose(
    names: Sequence[PurePath], folder: Path, format: str | None, notice: Notice
) -> list[PurePath]:
    """The data among the files of a folder or an archive."""
    names = _visible(sorted(names), folder, notice)
    chosen = [name for name in names if _is_data(name)]
    if format:
        # Parts are numbered, as in part-00000, and a README beside them is not.
        numbered = [name for name in names if re.search(r"\d", name.name)]
        extensions = "", *FORMATS.get(format, ())
        parts = [name for name in numbered if _name_parts(name.name)[0] in extensions]
        chosen = sorted({*chosen, *parts}) or names
    elif len(names) == 1 and folder.is_file():
        chosen = names
    if not chosen:
        hint = ""
        if names:
            hint = f" If files such as {names[0]} are data, give their `format` (--format)."
        raise FileNotFoundError(f"The folder {folder} holds no data files.{hint}")
    reason = "its extension is not that of a data file (see `format`, --format)"
    _name_skipped(sorted(set(names) - set(chosen)), folder, reason, notice)
    return chosen


def _name_skipped(names: Sequence[PurePath], folder: Path, reason: str, notice: Notice) -> None:
    if names:
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        notice(f"Skipped {', '.join(map(str, names[:_NAMES_SHOWN]))}{more} in {folder}: {reason}.")


def _members(path: Path, format: str | None, notice: Notice) -> list[File]:
    if path.suffix.lower() != ".zip":
        return [File(path)]
    try:
        with zipfile.ZipFile(path) as archive:
            entries = {PurePath(e.filename): e for e in archive.infolist() if not e.is_dir()}
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is cut off, corrupt or not a zip archive.") from error
    if any(entry.flag_bits & 1 for entry in entries.values()):
        raise ValueError(f"{path} is encrypted. Unpack it first.")
    for log, kind in _LOGS_OF_TABLES.items():
        if any(name.match(log) or name.parent.match(log) for name in entries):
            raise _logged_table(path, kind)
    chosen = _choose(list(entries), path, format, notice)
    return [File(path, entries[name].filename) for name in chosen]
