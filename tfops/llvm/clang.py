"""Finds clang, and refuses one whose channel does not work."""

from __future__ import annotations

import os

from tfops.llvm import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfops.llvm.decisions import Decision

_NAMES = ("clang-22", "clang")

# Any working inliner wants the first call inlined: it is the only call to a tiny private function.
_PROBE = b"""
static int g(int x) { return x + 1; }
inline int h(int x) { return x * x; }
int f(int x) { int y = g(x); return h(y); }
"""
_ADVICE = "Use clang 22: install clang-22, or set TFOPS_CLANG."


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


def tool(name: str) -> str:
    """The path of one of LLVM's tools, of the compiler's own version."""
    from tfops.llvm import jobs

    path = jobs.run([find(), f"-print-prog-name={name}"])[1].strip()
    if not os.path.isabs(path):
        raise FileNotFoundError(f"This needs {name}. Install it: apt-get install llvm-22 lld-22.")
    return path


def _note(compiler: str, subject: str) -> str:
    file = os.stat(compiler)
    return f"{cache.folder()}/{subject}-{file.st_ino}-{file.st_size}-{file.st_ctime_ns}"


def usual_target(compiler: str) -> str | None:
    """The compiler's own target, or None if it may add flags to those on its command line."""
    name = os.path.basename(compiler)
    try:
        with open(compiler, "rb") as file:
            if file.read(2) == b"#!" or os.environ.get("CCC_OVERRIDE_OPTIONS"):
                return None
        if not os.path.exists(path := _note(compiler, f"about-{name}")):
            from tfops.llvm import jobs

            with open(staged := f"{path}.{os.getpid()}", "wb") as note:
                note.write(os.fsencode(jobs.run([compiler, "-v"])[1]))
            os.replace(staged, path)
        with open(path, "rb") as file:
            lines = [line.partition(": ") for line in os.fsdecode(file.read()).splitlines()]
    except OSError:
        return None
    for key, _, folder in lines:
        searched = key == "InstalledDir" or key.endswith("configuration file directory")
        entries = os.listdir(folder) if searched and os.access(folder, os.R_OK) else []
        if any(entry.endswith(".cfg") for entry in entries):
            return None
    return next((value for key, _, value in lines if key == "Target"), None)


def check(compiler: str, decision: Decision) -> None:
    """Raises unless `compiler` sends what `decision` needs. A pass is remembered on disk.

    For inlining it must report its own choice. With linkage, it must also hand back the marks
    that carry a callee's linkage.
    """
    if decision.default is None:
        return
    marker = _note(compiler, "checked-linkage" if decision.linkage else "checked")
    if not os.path.exists(marker):
        _probe(compiler, decision)
        open(marker, "w").close()


def _probe(compiler: str, decision: Decision) -> None:
    # Imported here, since the wrapper needs only `find` for a command that it passes on.
    from tfops.llvm import channel

    seen = []
    command = [compiler, "-Oz", "-S", "-emit-llvm", "-x", "c++", "-", "-o", "-"]
    # The test is of the compiler, and not of what the user's environment makes of its commands.
    command = ["env", "-u", "CCC_OVERRIDE_OPTIONS", *command]
    with channel.Channel(command, decision, stdin=_PROBE, name="a test program") as probe:
        for observation in probe:
            seen.append(probe.header.unpack(observation))
            probe.reply(0)
        try:
            probe.finish()
        except channel.CompileError as error:
            raise RuntimeError(f"{compiler} has no inlining channel. {_ADVICE} {error}") from error
    if (1,) not in (each.get(decision.default or "") for each in seen):
        raise RuntimeError(
            f"{compiler} does not report its own choice in `inlining_default`. LLVM 19 writes it "
            f"over `callee_basic_block_count` instead. {_ADVICE}"
        )
    marks = [(each.get("callee_is_local"), each.get("callee_is_linkonce")) for each in seen]
    if decision.linkage and sorted(marks) != [((0,), (1,)), ((1,), (0,))]:
        raise RuntimeError(
            f"{compiler} does not hand back the cost multipliers that tell a callee's linkage, so "
            f"a policy would take every callee to be exported. {_ADVICE}"
        )
