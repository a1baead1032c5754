"""What a compiler's command line asks for, and where the shipped policy has something to offer."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# Their values can look like flags, as in `-Xlinker -E` or `-Xassembler -O2`.
TAKE_A_VALUE = {"-o", "-MT", "-MQ", "-MF", "-D", "-U", "-I", "-include", "-isystem", "-mllvm", "-x"}
TAKE_A_VALUE |= {"-Xlinker", "-Xassembler", "-Xanalyzer", "-triple", "-target", "-target-cpu"}
TAKE_A_VALUE |= {"-main-file-name", "-dependency-file", "-pic-level", "-iquote", "-imacros"}
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
_CXX_FLAGS = ("-fcxx-exceptions", "-fdeprecated-macro", "-std=c++", "-std=gnu++")
_RUN_NO_PASSES = {"-E", "-Eonly", "-fsyntax-only", "-emit-pch", "-disable-llvm-passes", "-analyze"}
_WRITE_IR = ("-emit-llvm", "-ffat-lto-objects")
# The linkage's options would take the place of these, or change what they do.
_CLASHING = ("print-", "filter-", "ir-dump-", "forceattrs-", "inline-threshold")
_SHIPPED_TARGETS = ("x86_64", "aarch64")


class Build:
    """One `-cc1` command line, or one for the driver whose words hide nothing.

    Attributes:
        level: What follows the last `-O`.
        optimizes: Whether LLVM's passes run.
        lto: "full" or "thin" before the link, "backend" in a ThinLTO back end, or else None.
        before_lto: Whether the output is bitcode, from which the linker makes the code.
        writes_ir: Whether the output holds optimized IR, and so all that was added to it.
        markable: Whether the linkage's options can join it and leave clang's own choices alone.
        shared: Whether the code is for a shared library.
        unwinds: Whether functions get unwind tables. Only a `-cc1` line tells.
        cxx: Whether the source is C++.
        values: The last value of each option in `TAKE_A_VALUE`.
        flags: The words that no other attribute accounts for, sources included.
    """

    def __init__(self, words: Iterable[str]) -> None:
        self.level = "0"
        self.lto: str | None = None
        self.values: dict[str, str] = {}
        self.flags: list[str] = []
        target, clashes = "", False
        remaining = iter(words)
        for word in remaining:
            if word in TAKE_A_VALUE:
                self.values[word] = next(remaining, "")
            elif word == "--":
                break
            elif word.startswith("-O") and not word.startswith("-Obj"):
                self.level = word[2:] or "1"
            elif word == "-fno-lto":
                self.lto = None
            elif word.partition("=")[0] == "-flto":
                self.lto = "thin" if "thin" in word else "full"
            elif word.startswith("--target="):
                target = word.partition("=")[2]
            else:
                self.flags.append(word)
            if word.startswith("-mllvm"):
                option = word.partition("=")[2] or self.values.get(word, "")
                clashes |= option.lstrip("-").startswith(_CLASHING)

        def has(*prefixes: str) -> bool:
            return any(flag.startswith(prefixes) for flag in self.flags)

        if has("-fthinlto-index="):
            self.lto = "backend"
        self.target = self.values.get("-triple") or self.values.get("-target") or target
        self.optimizes = _RUN_NO_PASSES.isdisjoint(self.flags)
        self.before_lto = self.lto in ("full", "thin")
        self.writes_ir = self.before_lto or has(*_WRITE_IR)
        self.markable = self.level == "z" and not clashes and self.lto != "backend"
        self.shared = has("-fPIC") or ("-pic-level" in self.values and not has("-pic-is-pie"))
        self.unwinds = has("-funwind-tables", "-fexceptions")
        name = self.values.get("-main-file-name", "")
        self.cxx = has(*_CXX_FLAGS) or name.endswith(CXX_SUFFIXES)


def shipped_helps(build: Build) -> bool:
    """Whether the shipped policy decides in this build. In the others it gained nothing or lost."""
    if not build.cxx or build.lto == "backend" or not build.target.startswith(_SHIPPED_TARGETS):
        return False
    return build.lto is None or (build.lto == "thin" and build.unwinds)
