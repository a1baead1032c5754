"""Which of a folder's files tfops wrote, and may therefore replace.

The folder's hidden record lists them for each kind of output, with a mark of their content:

    {"version": 1, "outputs": {"vocabulary": {"x.buckets": "SIZE-CRC32 of the first 64 KiB"}}}

An empty mark stands for any content. A run's files have it while the run goes on.
"""

import dataclasses
import json
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath

from tfops.formats import versions

RECORD = ".tfops-files.json"
VERSION = 1


@dataclasses.dataclass(frozen=True)
class Output:
    """A kind of output that fills a folder, or shares one with other files.

    Attributes:
        kind: Its name in the record and in messages, such as "vocabulary".
        names: Glob patterns, relative to the folder, of the files that it may write or that
            would be loaded as a part of it. A user's file that matches is refused before any work.
        recognise: Lists the files of an earlier output by looking at them, such as by reading its
            manifest. This finds a folder that has no record. An error counts as no files.
    """

    kind: str
    names: tuple[str, ...] = ()
    recognise: Callable[[Path], Iterable[str]] = lambda folder: ()

    @classmethod
    def with_report(cls, kind: str, names: tuple[str, ...], key: str) -> "Output":
        """An output that is recognised by `key` in its first file, which is JSON."""

        def recognise(folder: Path) -> tuple[str, ...]:
            return names if key in json.loads((folder / names[0]).read_bytes()) else ()

        return cls(kind, names, recognise)


def read(folder: Path) -> dict[str, dict[str, str]]:
    """The record's marks by kind and file. A damaged record vouches for nothing."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        versions.check(record["version"], VERSION, folder / RECORD)
        return {kind: dict(marks) for kind, marks in record["outputs"].items()}
    except versions.NewerFormatError:
        raise
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def updated(folder: Path, kind: str, marks: Mapping[str, str]) -> str:
    """The text of the folder's record, once `kind` has these files."""
    record = {"version": VERSION, "outputs": {**read(folder), kind: marks}}
    return json.dumps(record, indent=0, sort_keys=True) + "\n"


def mark(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.stat().st_size}-{zlib.crc32(file.read(1 << 16)):08x}"


def lies_in(folder: Path, name: object) -> bool:
    """Whether `name` stays inside `folder`, by no link. Names in stored files are not trusted."""
    if not isinstance(name, str) or "\0" in name:
        return False
    path = PurePosixPath(name)
    if not path.parts or path.is_absolute() or ".." in path.parts:
        return False
    return not any((folder / parent).is_symlink() for parent in path.parents[:-1])


def ours(folder: Path, output: Output) -> set[str]:
    """The files of an earlier `output` that `folder` holds."""
    marks = read(folder).get(output.kind, {})
    try:
        recognised = set(output.recognise(folder))
    except versions.NewerFormatError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        recognised = set()
    return {
        name
        for name in {*marks, *recognised}
        if lies_in(folder, name)
        and (folder / name).is_file()
        and (name in recognised or marks[name] in ("", mark(folder / name)))
    }


def matching(folder: Path, output: Output) -> set[str]:
    """What `folder` holds under the output's names. A `*` passes over hidden files and folders."""
    return {
        path.relative_to(folder).as_posix()
        for pattern in output.names
        for path in (folder.glob(pattern) if "*" in pattern else [folder / pattern])
        if "*" not in pattern or not (path.name.startswith(".") or path.is_dir())
    }


def refuse_others(
    folder: Path, wanted: Iterable[str], replaceable: Collection[str], what: str, shown: object
) -> None:
    """Refuses if a user's file has one of the `wanted` names, or stands in for its folder."""
    parents = {str(parent) for name in wanted for parent in PurePosixPath(name).parents[:-1]}
    folders = {name for name in parents if (folder / name).is_dir()}
    folders -= {name for name in folders if (folder / name).is_symlink()}
    taken = {*wanted, *parents} - folders - set(replaceable)
    if others := sorted(name for name in taken if os.path.lexists(folder / name)):
        more = f" and {len(others) - 3:,} more" if len(others) > 3 else ""
        them = "them" if len(others) > 1 else "it"
        raise FileExistsError(
            f"{shown} holds {', '.join(others[:3])}{more}, which tfops did not write as a part "
            f"of this {what}. Nothing was changed. Move {them} away, or choose another folder."
        )
