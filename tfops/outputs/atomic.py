"""Writes outputs by one rule: we replace only what we wrote, and all of it at once.

A file, or a folder that is new, appears by one rename. In a folder that exists, the old files
move aside and then the new ones move in, so the two are never mixed. The list of those moves is
stored first. While it exists `reading` refuses the folder, and if the writer was killed, the next
one uses it to put the old files back.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfops.outputs import ownership, scratch
from tfops.outputs.ownership import RECORD, Output
from tfops.outputs.scratch import BusyError, naming

StrPath = str | os.PathLike[str]

_INSIDE = f"{scratch.PREFIX}writing"
_MOVES = "moves.json"


def check_file(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuses, before any work, a `path` that cannot be written or is one of the `inputs`."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"The output must be a file. Received the folder {path}.")
    if target.exists() and not target.is_file():
        raise OSError(f"The output must be a plain file. Received the pipe or device {path}.")
    if target.exists() and any(Path(each).exists() and target.samefile(each) for each in inputs):
        raise FileExistsError(f"The output must not be one of the inputs. Received {path}.")
    _check_writable(target.resolve().parent, path)


def check_directory(path: StrPath, output: Output) -> None:
    """Refuses, before any work, a folder that holds a user's file under the output's names."""
    target = _folder(path)
    if target.exists():
        with naming(path), _holding(target, path):
            _replaceable(target, output, (), path)


def mend(path: StrPath) -> None:
    """Puts the old files back if a writer was killed, for a writer that must read them first."""
    target = Path(path).resolve()
    if (target / _INSIDE).is_dir():
        with naming(path), _holding(target, path):
            pass


def _folder(path: StrPath) -> Path:
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"The output must be a folder. Received the file {path}.")
    _check_writable(target, path)
    return target


def _check_writable(folder: Path, shown: StrPath) -> None:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{shown} cannot be written, because {nearest} is a file.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(shown))


@contextlib.contextmanager
def new_file(path: StrPath) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` if the block ends without an error."""
    check_file(path)
    target = Path(path).resolve()
    with naming(path), _beside(target, path) as work:
        # The name is kept because some writers choose their format by it.
        staged = work / "new" / target.name
        staged.parent.mkdir()
        yield staged
        with staged.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, staged)
        staged.replace(target)


def write_bytes(path: StrPath, content: bytes) -> None:
    """Replaces `path` with `content` in one step."""
    with new_file(path) as staged:
        staged.write_bytes(content)


def write_text(path: StrPath, content: str) -> None:
    """Replaces `path` with UTF-8 `content` in one step."""
    write_bytes(path, content.encode())


@contextlib.contextmanager
def new_directory(path: StrPath, output: Output) -> Iterator[Path]:
    """Yields a scratch folder whose files replace the earlier `output` if the block succeeds.

    Other files in `path` and its subfolders stay. One that has a name of the output is refused
    on entry, and one that has the name of a new file is refused at the end. A second writer
    waits ten seconds for the first, and is then refused.
    """
    target = _folder(path)
    with naming(path), contextlib.ExitStack() as stack:
        outside = None if target.exists() else stack.enter_context(_beside(target, path))
        if outside is None or target.exists():
            # An existing folder may be a mount point, or the only place that is writable.
            work = stack.enter_context(_holding(target, path))
            _replaceable(target, output, (), path)
        else:
            work = outside
        staged = work / "new"
        staged.mkdir()
        yield staged

        files = (each for each in staged.rglob("*") if not each.is_dir())
        new = {file.relative_to(staged).as_posix() for file in files}
        if work == outside and target.exists():
            work = stack.enter_context(_holding(target, path))
            staged = Path(shutil.move(staged, work / "new"))
        old = _replaceable(target, output, new, path)
        marks = {name: ownership.mark(staged / name) for name in new}
        (staged / RECORD).write_text(ownership.updated(target, output.kind, marks))
        new.add(RECORD)
        if work == outside:
            staged.rename(target)
        else:
            _swap(target, old | {name for name in new if (target / name).is_file()}, new)


@contextlib.contextmanager
def claim(path: StrPath, output: Output) -> Iterator[Path]:
    """Holds a folder for a long run, which writes the files in `output.names` as it goes.

    A second run is refused at once, and so is a user's file under one of those names, which
    must not be patterns. Write each file with `new_file`, or append to it. A subfolder that is
    an output of its own needs its own `check_directory`.
    """
    target = _folder(path)

    def record(marks: dict[str, str]) -> None:
        write_text(target / RECORD, ownership.updated(target, output.kind, marks))

    with naming(path), scratch.held(target / f"{scratch.PREFIX}running", path, wait=False):
        with _holding(target, path):
            ours = ownership.ours(target, output)
            # Where there is a record, a name that it lacks was never written by us.
            ours.intersection_update(ownership.read(target).get(output.kind, ours))
            ownership.refuse_others(target, output.names, ours, output.kind, path)
            names = {*ours, *output.names}
            record(dict.fromkeys(names, ""))
        try:
            yield Path(path)
        finally:
            # If the disk is full the open record stays, as it does after a kill.
            with contextlib.suppress(OSError, BusyError), _holding(target, path):
                record({n: ownership.mark(target / n) for n in names if (target / n).is_file()})


@contextlib.contextmanager
def reading(path: StrPath) -> Iterator[None]:
    """Wraps the loading of a folder's files, and refuses if they are not one whole output."""
    target = Path(path).resolve()

    def stamp() -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            status = (target / RECORD).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def check() -> None:
        for folder in (target, *target.parents):
            if any((folder / name).is_relative_to(target) for _, name in _moves(folder)):
                raise ValueError(
                    f"{path} is incomplete: a command is writing it, or was stopped while it did. "
                    "Wait for that command, or run it again."
                )
        if stamp() != before:
            raise ValueError(f"{path} was replaced while it was being read. Try again.")

    before = stamp()
    check()
    try:
        yield
    finally:
        check()


def _replaceable(target: Path, output: Output, new: Iterable[str], shown: StrPath) -> set[str]:
    """The files of the earlier output. Refuses if any other file is in the way."""
    ours = ownership.ours(target, output)
    wanted = {*new, *ownership.matching(target, output)}
    ownership.refuse_others(target, wanted, ours, output.kind, shown)
    return ours


@contextlib.contextmanager
def _beside(target: Path, shown: StrPath) -> Iterator[Path]:
    """A scratch folder next to `target`. Its name is fixed, so a kill's litter is found again."""
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    work = target.parent / (scratch.PREFIX + digest)
    with scratch.held(work, shown):
        try:
            scratch.clear(work)
            yield work
        finally:
            scratch.clear(work)


@contextlib.contextmanager
def _holding(target: Path, shown: StrPath) -> Iterator[Path]:
    """A scratch folder inside `target`. An unfinished swap is undone on entry and on exit."""
    with scratch.held(target / _INSIDE, shown):
        try:
            _undo(target)
            yield target / _INSIDE
        finally:
            _undo(target)


def _swap(target: Path, old: set[str], new: set[str]) -> None:
    work = target / _INSIDE
    moves = [("old", name) for name in sorted(old)] + [("new", name) for name in sorted(new)]
    (work / "planned").write_text(json.dumps(moves))
    (work / "planned").rename(work / _MOVES)
    for source, destination in _ends(target, moves):
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.rename(destination)
    (work / _MOVES).unlink()
    _prune(target, old - new)


def _moves(target: Path) -> list[tuple[str, str]]:
    """The moves of a swap in `target` that has not finished."""
    try:
        moves = json.loads((target / _INSIDE / _MOVES).read_bytes())
        return [
            (side, name)
            for side, name in moves
            if side in ("old", "new")
            and ownership.lies_in(target, name)
            and ownership.lies_in(target, f"{_INSIDE}/{side}/{name}")
        ]
    except (OSError, ValueError, TypeError):
        return []


def _ends(target: Path, moves: list[tuple[str, str]]) -> list[tuple[Path, Path]]:
    pairs = [(side, target / name, target / _INSIDE / side / name) for side, name in moves]
    return [(at, kept) if side == "old" else (kept, at) for side, at, kept in pairs]


def _undo(target: Path) -> None:
    """Takes back the moves that were made. It can itself be killed and run again."""
    work, moves = target / _INSIDE, _moves(target)
    for side in ("new", "old"):
        for source, destination in _ends(target, [move for move in moves if move[0] == side]):
            if os.path.lexists(destination) and not os.path.lexists(source):
                source.parent.mkdir(parents=True, exist_ok=True)
                destination.rename(source)
        if side == "new":
            _prune(target, [name for each, name in moves if each == side])
    (work / _MOVES).unlink(missing_ok=True)
    scratch.clear(work)


def _prune(target: Path, names: Iterable[str]) -> None:
    """Removes the subfolders that held these files, if they are now empty."""
    for folder in sorted({p for name in names for p in Path(name).parents[:-1]}, reverse=True):
        with contextlib.suppress(OSError):
            (target / folder).rmdir()
