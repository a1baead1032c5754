"""Reads a clang command line, and knows when its words alone do not tell what it means."""

import os

from tfops.llvm import builds

_MAKE_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "-###", "--version", "--help", "-cc1"}
_RECORD_THE_COMMAND = ("-frecord-", "-grecord-", "-fembed-bitcode")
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
_WHOLE = {"-c", "-S", "-w", "-v", "-MD", "-MMD", "-MP", "-pipe", "-pthread", "-shared", "-pedantic"}
_WHOLE_PREFIXES = ("-f", "-W", "-O", "-g", "-m", "-Q", "-no")


class Request:
    """One command line, with its response files.

    Attributes:
        arguments: What to give clang. A response file that was a pipe is now a file in memory.
        words: The arguments, with each response file's in its place.
        level: What follows the last `-O`, or None if the command generates no code.
        sure: Whether the driver is certain to read the same level.
        sources: The C and C++ files.
        plain: Whether it also compiles those as their names say, to machine code for the
            compiler's usual target.
        output: The value of `-o`.
        records_command: Whether the command line itself ends up in the object.
    """

    def __init__(self, arguments: list[str]) -> None:
        self.arguments: list[str] = []
        self.words: list[str] = []
        for argument in arguments:
            pipes: list[str] = []
            self.words += (words := expand([argument], "", pipes))
            self.arguments.append(_response_file(words) if pipes else argument)
        self.level: str | None = "0"
        self.output: str | None = None
        self.sources: list[str] = []
        self.sure = plain = True
        self.records_command = any(each.startswith(_RECORD_THE_COMMAND) for each in self.words)
        remaining, after_whole = iter(self.words), True
        for word in remaining:
            takes_value = word in builds.TAKE_A_VALUE
            level = word.startswith("-O") and not word.startswith("-Obj")
            # After an option that we do not know, this word may be its value.
            self.sure &= after_whole or not (level or word in _MAKE_NO_CODE)
            self.sure &= not (word.startswith(_HIDING) or word == "--" or ",-O" in _passed(word))
            self.sure &= "\0" not in word
            plain &= not word.startswith(_SPECIAL)
            if takes_value:
                value = next(remaining, None)
                if word == "-o":
                    self.output = value
                self.sure &= after_whole or not (value or "").startswith("-")
            elif word in _MAKE_NO_CODE:
                self.level = None
            elif level and self.level is not None:
                self.level = word[2:] or "1"
            elif word[:1] != "-" and word.endswith((".c", *builds.CXX_SUFFIXES)):
                self.sources.append(word)
            after_whole = takes_value or _is_whole(word)
        self.plain = self.sure and plain and bool(self.sources)


def _passed(word: str) -> str:
    """What `-Wp,` hands to the compiler itself."""
    return word if word.startswith("-Wp,") else ""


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
    lexer.whitespace_split, lexer.commenters, lexer.escapedquotes = True, "", "\"'"
    words = []
    try:
        for word in lexer:
            words.append(word)
    except ValueError:
        words.append(lexer.token)
    return words
