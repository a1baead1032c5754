"""A user's link command, taken apart so that it can run again without touching their build."""

import dataclasses
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfops.llvm import jobs
from tfops.llvm.wrapper import arguments

_LINKER = re.compile(r"(.+-)?ld(\.\w+)?(-\d+)?")
# The linkers' options that write something beside the output. Each may have one dash or two.
_WRITING_WITH_VALUE = {
    *("o", "output", "Map", "dependency-file", "reproduce", "why-extract", "out-implib"),
    *("print-symbol-order", "thinlto-cache-dir", "opt-remarks-filename"),
}
_WRITING = (
    *(f"{name}=" for name in _WRITING_WITH_VALUE),
    *("print-archive-stats", "print-gc-sections", "save-temps", "time-trace", "thinlto-emit-"),
    *("lto-obj-path", "obj-path=", "dwo_dir=", "stats-file=", "cache-dir="),
)
# The one option in the form of LLVM's that is the linker's own, as in "-lto-O=1".
LEVEL = "-lto-O"
# Stands where the driver puts inputs, for a command that names none.
INPUTS = "<inputs>"


@dataclasses.dataclass(frozen=True)
class LinkCommand:
    """The linker's own command line, with no output.

    Attributes:
        words: The linker and its arguments.
        folder: Where it runs.
        output: The file that the user's command writes.
        by_driver: Whether the user runs clang, rather than the linker itself.
    """

    words: tuple[str, ...]
    folder: Path
    output: Path
    by_driver: bool

    @classmethod
    def read(cls, command: Sequence[str] | str, scratch: Path | None = None) -> "LinkCommand":
        """Asks the driver what it would run. Sources are compiled into `scratch`, or refused."""
        *compiles, words = jobs_of(command)
        if compiles and scratch is None:
            raise ValueError(f"The link command must take objects. Received {compiles[0][-1]}.")
        moved = _compile(compiles, str(scratch))
        words = arguments.expand([moved.get(word, word) for word in words])
        by_driver = not _LINKER.fullmatch(os.path.basename(_words(command)[0]))
        kept, output, remaining = [], "a.out", iter(words)
        for word in remaining:
            option = re.sub("^--?(plugin-opt=)?", "", word) if word[:1] == "-" else ""
            name, _, value = option.partition("=")
            if name == "thinlto-index-only":
                raise ValueError(f"The link command makes no code, because of {word}.")
            if option in _WRITING_WITH_VALUE:
                value = next(remaining, "")
            elif not option.startswith(_WRITING):
                kept.append(word)
            if name in ("o", "output"):
                output = value
        return cls(tuple(kept), Path.cwd(), Path.cwd() / output, by_driver)

    def to(self, output: Path, options: Iterable[str] = ()) -> list[str]:
        """The command that writes `output`, with more of LLVM's options."""
        words = [word for word in self.words if word != INPUTS]
        return ["env", f"--chdir={self.folder}", *words, *self.spell(options), "-o", str(output)]

    def spell(self, options: Iterable[str]) -> list[str]:
        """LLVM's options as this linker takes them. GNU's linkers pass them to a plugin."""
        plugin = any(word.lstrip("-").partition("=")[0] == "plugin" for word in self.words)
        words = []
        for option in options:
            if option.startswith(f"{LEVEL}="):
                words.append(f"-plugin-opt=O{option[-1]}")
            else:
                words += [f"-plugin-opt={option}"] if plugin else ["-mllvm", option]
        return words


def _words(command: Sequence[str] | str) -> list[str]:
    given = shlex.split(command) if isinstance(command, str) else list(command)
    if not given:
        raise ValueError("The link command is empty.")
    return arguments.expand(jobs.without_launchers(given))


def jobs_of(command: Sequence[str] | str) -> list[list[str]]:
    """The compiles that a link command would run, and then the linker's line. It runs none."""
    words = _words(command)
    if not shutil.which(words[0]):
        raise FileNotFoundError(f"The link command runs {words[0]!r}, which was not found.")
    if _LINKER.fullmatch(os.path.basename(words[0])):
        return [[*words, INPUTS]]
    end = words.index("--") if "--" in words else len(words)
    # `--serialize-diagnostics` is the one option that writes a file under `-###`.
    options = jobs.without(words[1:end], with_value={"--serialize-diagnostics"})
    status, printed = jobs.run([words[0], "-###", *options, "-Xlinker", INPUTS, *words[end:]])
    if "clang version" not in printed:
        raise ValueError(f"The link command must run clang or a linker. Received {words[0]!r}.")
    found = jobs.parse(printed)
    if status or not found or INPUTS not in found[-1]:
        reason = jobs.first_error(printed) if status else "It stops before linking."
        raise ValueError(f"`{shlex.join(words)[:200]}` is not a link that can run. {reason}")
    return found


def _compile(compiles: list[list[str]], scratch: str) -> dict[str, str]:
    """Returns the objects in `scratch`, by the names that the driver gave them."""
    moved = {}
    for job, diverted in zip(compiles, jobs.diverted(compiles, scratch), strict=False):
        status, printed = jobs.run(diverted)
        if status:
            raise ValueError(f"A source of the link does not compile: {jobs.first_error(printed)}")
        moved[job[job.index("-o") + 1]] = diverted[-1]
    return moved
