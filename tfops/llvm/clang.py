"""Finds clang, and refuses one whose channel does not work."""

from __future__ import annotations

import os

from tfops.llvm import cache

__all__ = ["check", "find"]

_NAMES = ("clang-22", "clang")

# Any working inliner wants this call inlined: it is the only call to a tiny private function.
_PROBE = b"static int g(int x) { return x + 1; } int f(int x) { return g(x); }"
_checked: set[str] = set()


def find() -> str:
    """The path of the compiler: `TFOPS_CLANG` if set, else `clang-22` or `clang` on the PATH."""
    chosen = os.environ.get("TFOPS_CLANG")
    # shutil.which would do, but importing it takes longer than the rest of the wrapper.
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    for name in [chosen] if chosen else _NAMES:
        for folder in [""] if os.sep in name else folders:
            path = os.path.join(folder, name)
            if os.access(path, os.X_OK) and os.path.isfile(path) and not _is_wrapper(path):
                return os.path.abspath(path)
    if chosen:
        raise FileNotFoundError(f"TFOPS_CLANG must name a clang. Received {chosen!r}.")
    raise FileNotFoundError(
        "No clang was found. Install it (apt-get install clang-22), or set TFOPS_CLANG."
    )


def _is_wrapper(path: str) -> bool:
    """A link named `clang` is one way to put the wrapper into a build. It must not find itself."""
    return os.path.basename(os.path.realpath(path)) in ("tfops-cc", "tfops-c++")


def check(compiler: str) -> None:
    """Raises unless `compiler` reports its own inlining choice. A pass is remembered on disk."""
    if compiler in _checked:
        return
    file = os.stat(compiler)
    marker = f"{cache.folder()}/checked-{file.st_ino}-{file.st_size}-{file.st_ctime_ns}"
    if not os.path.exists(marker):
        _probe(compiler)
        open(marker, "w").close()
    _checked.add(compiler)


def _probe(compiler: str) -> None:
    # Imported here, since the wrapper needs only `find` for a command that it passes on.
    from tfops.llvm import channel

    advice = "Use clang 22 or later: install clang-22, or set TFOPS_CLANG."
    defaults = []
    command = [compiler, "-Oz", "-S", "-emit-llvm", "-x", "c", "-", "-o", "-"]
    with channel.Channel(command, stdin=_PROBE, name="a test program") as probe:
        for observation in probe:
            defaults.append(probe.header.unpack(observation).get("inlining_default"))
            probe.reply(0)
        try:
            probe.finish()
        except channel.CompileError as error:
            raise RuntimeError(f"{compiler} has no inlining channel. {advice} {error}") from error
    if (1,) not in defaults:
        raise RuntimeError(
            f"{compiler} does not report its own choice in `inlining_default`. LLVM 19 writes it "
            f"over `callee_basic_block_count` instead. {advice}"
        )
