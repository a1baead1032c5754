"""The user's folder for the channel's links, and for notes of which compilers work."""

import os
import stat


def folder() -> str:
    """`$XDG_CACHE_HOME/tfops/llvm-1`, or a folder in /tmp for a build that has no home."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    places = (f"{home}/tfops/llvm-1", f"/tmp/tfops-{os.geteuid()}-llvm-1")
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
