"""Writes files and folders so that a failure leaves the earlier output in place."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

StrPath = str | os.PathLike[str]


def _hidden(folder: Path, suffix: str) -> Path:
    return folder / f".tfops-{secrets.token_hex(6)}{suffix}"


@contextlib.contextmanager
def new_file(path: StrPath) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` if the block ends without an error."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"The output must be a file. Received the folder {path}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept because some writers choose their format by it.
    staged = _hidden(target.parent, target.suffix)
    try:
        yield staged
        with staged.open("rb") as written:
            os.fsync(written.fileno())
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


def write_bytes(path: StrPath, content: bytes) -> None:
    """Replaces `path` with `content` in one step."""
    with new_file(path) as staged:
        staged.write_bytes(content)


def write_text(path: StrPath, content: str) -> None:
    """Replaces `path` with UTF-8 `content` in one step."""
    write_bytes(path, content.encode())


@contextlib.contextmanager
def new_directory(
    path: StrPath, *, stale: Callable[[Path], bool] = lambda entry: False
) -> Iterator[Path]:
    """Yields a scratch folder whose entries move into `path` if the block succeeds.

    An entry already in `path` stays, unless a new one has its name or `stale` says
    that it belongs to the output being replaced. Users' other files are never lost.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"The output must be a folder. Received the file {path}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point, or the only place that is writable.
    staged = _hidden(target if target.exists() else target.parent, ".new")
    staged.mkdir()
    try:
        yield staged
        if target.exists():
            _swap_entries(staged, target, stale)
        else:
            staged.rename(target)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _swap_entries(staged: Path, target: Path, stale: Callable[[Path], bool]) -> None:
    """Moves the old entries aside and the new ones in, and undoes both on any error."""
    new = {entry.name for entry in staged.iterdir()}
    old = [e for e in target.iterdir() if e != staged and (e.name in new or stale(e))]
    aside = _hidden(target, ".old")
    aside.mkdir()
    moves = [(entry, aside / entry.name) for entry in old]
    moves += [(staged / name, target / name) for name in sorted(new)]
    done = []
    try:
        for source, destination in moves:
            done.append((source, destination))
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(done):
            if not os.path.lexists(source):
                destination.rename(source)
        aside.rmdir()
        raise
    shutil.rmtree(aside)
