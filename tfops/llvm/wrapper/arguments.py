"""What a clang command would do: read from its words if they are certain, else asked of clang."""

import os

from tfops.llvm import builds, clang

_MAKE_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "-###", "--version", "--help", "-cc1"}
# As the driver spells them, and then as `-cc1` does.
_RECORD_THE_COMMAND = ("-frecord-", "-grecord-", "-fembed-bitcode")
_JOB_RECORDS_IT = {"-record-command-line", "-dwarf-debug-flags", "-fembed-bitcode=all"}
# These can set the level in ways that only the driver knows.
_HIDING = (
    *("@", "--config", "--optimize", "--driver-mode", "--rsp-quoting"),
    *("-Xarch", "-Xclang", "-Xpreprocessor", "-Xoffload", "-Xopenmp"),
)
# These change the language, the target or the kind of output.
_SPECIAL = (
    *("-x", "--lang", "-ObjC", "-target", "--target", "-m32", "-m16", "-mx32", "-mllvm"),
    *("-flto", "-ffat-lto", "-fthinlto", "-emit-", "-fembed-", "-save-temps", "--save-temps"),
)
_SOURCES = (".c", *builds.CXX_SUFFIXES)
_WHOLE = {"-c", "-S", "-w", "-v", "-MD", "-MMD", "-MP", "-pipe", "-pthread", "-shared", "-pedantic"}
_WHOLE_PREFIXES = ("-f", "-W", "-O", "-g", "-m", "-Q", "-no")


class Request:
    """One run of clang's driver. `levels` are the only ones that the caller needs to know about.

    Attributes:
        command: What to run. A response file that was a pipe is now a file in memory.
        output: The value of `-o`.
        jobs: The driver's jobs, if it had to be asked.
        compiles: Those in which LLVM's passes run.
        at_level: Whether there are compiles, and all are at one of the `levels`.
        links_thinly: Whether lld then runs ThinLTO's back ends, at one of the `levels`.
        records_command: Whether the command line itself ends up in an object.
    """

    def __init__(
        self, compiler: str, driver: list[str], arguments: list[str], levels: list[str]
    ) -> None:
        self.command, words = list(driver), []
        for argument in arguments:
            pipes: list[str] = []
            expanded = expand([argument], "", pipes)
            words += expanded
            self.command.append(_response_file(expanded) if pipes else argument)
        build = builds.Build(words)
        self.output = build.values.get("-o")
        level = build.level if _MAKE_NO_CODE.isdisjoint(build.flags) else None
        sources = [word for word in build.flags if word[:1] != "-" and word.endswith(_SOURCES)]
        special = any(word.startswith(_SPECIAL) for word in words)
        certain = is_certain(words)
        target = certain and level and clang.usual_target(compiler)

        self.jobs: list[list[str]] = []
        self.compiles: list[builds.Build] = []
        if target and sources and not special:
            build.target = target
            build.cxx |= driver != [compiler] or not all(name.endswith(".c") for name in sources)
            self.compiles = [build]
        elif not certain or level in levels or (level and not target):
            self._ask(words)
        self.at_level = bool(self.compiles) and all(b.level in levels for b in self.compiles)
        last = self.jobs[-1] if self.jobs else [""]
        self.links_thinly = level in levels and "lld" in last[0] and "-plugin-opt=thinlto" in last
        self.records_command = any(word.startswith(_RECORD_THE_COMMAND) for word in words) or any(
            _JOB_RECORDS_IT.intersection(job) for job in self.jobs
        )

    def _ask(self, words: list[str]) -> None:
        """This costs a start of clang, about as much as a small C file does."""
        from tfops.llvm import jobs

        if words[:1] != ["-cc1"] and "-###" not in words:
            self.jobs = jobs.ask(self.command)
        found = (builds.Build(job) for job in self.jobs if job[1:2] == ["-cc1"])
        self.compiles = [build for build in found if build.optimizes]


def is_certain(words: list[str]) -> bool:
    """Whether the driver is sure to read the same level from these words as `builds.Build` does."""
    remaining, after_whole = iter(words), True
    for word in remaining:
        passes_level = word.startswith("-Wp,") and ",-O" in word
        if word.startswith(_HIDING) or word == "--" or passes_level or "\0" in word:
            return False
        takes_value = word in builds.TAKE_A_VALUE
        takes_option = takes_value and next(remaining, "").startswith("-")
        # After an option that we do not know, this word may be that option's value.
        if not after_whole and (takes_option or word.startswith("-O") or word in _MAKE_NO_CODE):
            return False
        after_whole = takes_value or _is_whole(word)
    return True


def _is_whole(word: str) -> bool:
    """Whether the next word is surely not this one's value."""
    joined = "=" in word or (word[:2] in ("-D", "-U", "-I", "-L", "-l") and len(word) > 2)
    return word[:1] != "-" or joined or word in _WHOLE or word.startswith(_WHOLE_PREFIXES)


def expand(
    arguments: list[str],
    folder: str = "",
    pipes: list[str] | None = None,
    parents: tuple[str, ...] = (),
) -> list[str]:
    """Reads response files from `folder`, and notes the `pipes`. A faulty one stays as a word."""
    expanded = []
    for argument in arguments:
        path = os.path.join(folder, argument[1:])
        is_file = argument[:1] == "@" and os.access(path, os.R_OK) and not os.path.isdir(path)
        if not is_file or argument in parents:
            expanded.append(argument)
            continue
        if pipes is not None and not os.path.isfile(path):
            pipes.append(path)
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            expanded += expand(_split(file.read()), folder, pipes, (*parents, argument))
    return expanded


def _response_file(words: list[str]) -> str:
    """A pipe gives its content once, so clang gets the words in a file that it inherits."""
    quoted = (word.replace("\\", "\\\\").replace('"', '\\"') for word in words)
    with open(os.memfd_create("arguments", 0), "wb", closefd=False) as file:
        file.write(os.fsencode("".join(f'"{word}"\n' for word in quoted)))
        return f"@/proc/self/fd/{file.fileno()}"


def _split(text: str) -> list[str]:
    if not any(character in text for character in "\"'\\"):
        return text.split()
    import shlex

    lexer = shlex.shlex(text, posix=True)
    # Unlike a shell, clang has no comments and lets a backslash escape within single quotes.
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escapedquotes = "\"'"
    words = []
    try:
        for word in lexer:
            words.append(word)
    except ValueError:
        words.append(lexer.token)
    return words
