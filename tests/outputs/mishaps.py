"""What can befall a command while it writes: a kill, a second writer and a full disk."""

import builtins
import contextlib
import errno
import fcntl
import io
import os
import shutil
from pathlib import Path

import pytest


def files(folder, *, hidden=False):
    """The content of each file under `folder`, by its relative path."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (name for name in names if hidden or not any(p[0] == "." for p in name.parts))
    return {name.as_posix(): (folder / name).read_bytes() for name in shown}


def litter(folder):
    return [path for path in folder.rglob(".tfops-*") if path.is_dir()]


def _try_lock(file):
    with contextlib.suppress(BlockingIOError):
        return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) or True
    return False


@contextlib.contextmanager
def kills(folder, store):
    """Yields a list that gains a pair before each rename under `folder`.

    The pair is a copy of `folder`, which is all that SIGKILL would leave, and the locks held then.
    """
    moments = []

    def watched(rename):
        def copy_first(source, destination, **options):
            if Path(destination).is_relative_to(folder):
                held = []
                for lock in folder.rglob(".tfops-*/lock"):
                    with lock.open() as file:
                        held += [] if _try_lock(file) else [lock.relative_to(folder)]
                moments.append((shutil.copytree(folder, store / str(len(moments))), held))
            return rename(source, destination, **options)

        return copy_first

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "rename", watched(os.rename))
        patch.setattr(os, "replace", watched(os.replace))
        yield moments


@contextlib.contextmanager
def still_running(copy, held):
    """Takes the locks in a copy, so that it looks as it did to others while its writer lived."""
    with contextlib.ExitStack() as stack:
        assert held and all(_try_lock(stack.enter_context((copy / at).open())) for at in held)
        yield


@contextlib.contextmanager
def full_disk(folder, fails):
    """Leaves no room for a new file or folder under `folder` if `fails(path)`. Yields those."""
    real_open, real_mkdir, failed = io.open, os.mkdir, []

    def has_room(path):
        if isinstance(path, int) or not Path(os.fsdecode(path)).is_relative_to(folder):
            return True
        return not fails(Path(path)) or failed.append(path)

    def open_(path, mode="r", *arguments, **options):
        file = real_open(path, mode, *arguments, **options)
        if "r" not in mode and not has_room(path):
            with real_open("/dev/full", "wb") as full:
                os.dup2(full.fileno(), file.fileno(), inheritable=False)
        return file

    def mkdir(path, *arguments, **options):
        if not (os.path.exists(path) or has_room(path)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        real_mkdir(path, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(io, "open", open_)
        patch.setattr(builtins, "open", open_)
        patch.setattr(os, "mkdir", mkdir)
        yield failed
