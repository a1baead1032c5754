"""The user's private folders: for the channel's links, notes on compilers, and scratch files."""

import fcntl
import os
import stat


def folder() -> str:
    """`$XDG_CACHE_HOME/tfops/llvm-1`, or a folder in /tmp for a build that has no home."""
    return _private(_places())


def scratch() -> int:
    """Opens a folder that is ours until it is closed. It may hold a killed process's files.

    The same few folders are used again and again, so nothing piles up. They are in /tmp if
    possible, since a home may be on a network.
    """
    parent, number = _private(_places()[::-1]), 0
    while True:
        os.makedirs(path := f"{parent}/scratch-{number}", 0o700, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            number += 1
        else:
            return descriptor


def empty(scratch: int) -> None:
    for name in os.listdir(scratch):
        os.unlink(name, dir_fd=scratch)


def _places() -> tuple[str, ...]:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return f"{home}/tfops/llvm-1", f"/tmp/tfops-{os.geteuid()}-llvm-1"


def _private(places: tuple[str, ...]) -> str:
    for place in filter(os.path.isabs, places):
        try:
            if not os.path.lexists(place):
                os.makedirs(place, 0o700, exist_ok=True)
            found = os.lstat(place)
        except OSError:
            continue
        # Whoever can replace the links can make the compiler overwrite any file of ours.
        private = found.st_uid == os.geteuid() and not found.st_mode & 0o022
        if private and stat.S_ISDIR(found.st_mode) and os.access(place, os.W_OK):
            return place
    raise PermissionError(
        f"The compiler's channel needs a private folder, and cannot use {' or '.join(places)}. "
        "Set XDG_CACHE_HOME to a folder of your own."
    )
