"""Hidden folders in which an output is prepared, each held by one writer at a time."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

PREFIX = ".tfops-"
PATIENCE_SECONDS = 10.0
_LOCK = "lock"
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class BusyError(RuntimeError):
    """Another process or thread is writing the same output."""


@contextlib.contextmanager
def held(folder: Path, destination: object, *, wait: bool = True) -> Iterator[None]:
    """Makes `folder` and locks it. What a killed writer left in it is still there."""
    import filelock  # It takes 50 ms to import, which a command that only reads need not pay.

    if folder.is_symlink() or folder.is_file():
        raise NotADirectoryError(f"tfops needs the name {folder}. Received a link or a file.")
    lock = filelock.FileLock(folder / _LOCK, thread_local=False)
    try:
        while not lock.is_locked:
            # The last holder removes the folder, perhaps just as we come.
            with contextlib.suppress(FileNotFoundError):
                lock.acquire(PATIENCE_SECONDS if wait else 0, poll_interval=0.02)
    except filelock.Timeout:
        raise BusyError(f"Another run is using {destination}. Wait, or write elsewhere.") from None
    except OSError as error:
        # Some cluster file systems have no locks, and must still be writable.
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (folder / _LOCK).unlink()
            folder.rmdir()
        lock.release()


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
