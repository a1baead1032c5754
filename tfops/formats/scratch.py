"""Hidden folders in which an output is prepared, each held by one writer at a time."""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

PREFIX = ".tfops-"
PATIENCE_SECONDS = 10.0
_LOCK = "lock"
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_held: set[int] = set()


class BusyError(RuntimeError):
    """Another process or thread is writing the same output."""


@contextlib.contextmanager
def held(folder: Path, destination: object, *, wait: bool = True) -> Iterator[None]:
    """Makes `folder` and locks it. What a killed writer left in it is still there."""
    deadline = time.monotonic() + PATIENCE_SECONDS * wait
    while (lock := _try_lock(folder)) is None:
        if time.monotonic() >= deadline:
            raise BusyError(f"Another run is using {destination}. Wait, or write elsewhere.")
        time.sleep(0.02)
    _held.add(lock)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (folder / _LOCK).unlink()
            folder.rmdir()
        _held.discard(lock)
        os.close(lock)


def _try_lock(folder: Path) -> int | None:
    import fcntl

    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
    if folder.is_symlink():
        raise NotADirectoryError(f"tfops needs the name {folder}. Received a link by that name.")
    # The last holder removes the file, so a lock counts only if the file is still in place.
    with contextlib.suppress(FileNotFoundError, BlockingIOError), contextlib.ExitStack() as undo:
        lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        undo.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some cluster file systems have no locks, and must still be writable.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
        if os.path.samestat(os.fstat(lock), (folder / _LOCK).stat()):
            undo.pop_all()
            return lock
    return None


def _let_go_in_child() -> None:
    """A forked worker that outlives a killed run must not keep its folder locked."""
    while _held:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), _held.pop(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)


def clear(folder: Path) -> None:
    """Empties a held folder."""
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry, ignore_errors=True)
        elif entry.name != _LOCK:
            entry.unlink()


@contextlib.contextmanager
def naming(destination: str | os.PathLike[str]) -> Iterator[None]:
    """Makes a full disk, or any fault with a scratch file, an error about `destination`."""
    try:
        yield
    except Exception as error:
        # TensorFlow and Arrow report a full disk in words, and not by its number.
        code = next((code for code in _FULL if os.strerror(code) in str(error)), None)
        named = getattr(error, "filename", None)
        if isinstance(error, OSError) and PREFIX in str(named):
            code = error.errno
        elif named:
            raise
        if code is None:
            raise
        raise OSError(code, os.strerror(code), os.fspath(destination)) from error
