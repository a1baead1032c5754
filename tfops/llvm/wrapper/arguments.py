"""What a clang command line asks for, as far as the wrapper needs to know."""

import os

# Their values can look like flags, as in `-Xlinker -E` or `-Xassembler -O2`.
_TAKE_A_VALUE = {"-o", "-MT", "-MQ", "-MF", "-D", "-I", "-include", "-mllvm"}
_TAKE_A_VALUE |= {"-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-Xanalyzer"}
_MAKE_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "-###", "--version", "--help", "-cc1"}
_RECORD_THE_COMMAND = ("-frecord-", "-grecord-", "-fembed-bitcode")


class Request:
    """One command line, with its response files.

    Attributes:
        words: the arguments, with each response file's in its place.
        level: what follows the last `-O`, or None if the command generates no code.
        output: the value of `-o`.
        records_command: whether the command line itself ends up in the object.
    """

    def __init__(self, arguments: list[str]) -> None:
        self.level: str | None = "0"
        self.output: str | None = None
        self.words = _expand(arguments, ())
        self.records_command = any(each.startswith(_RECORD_THE_COMMAND) for each in self.words)
        remaining = iter(self.words)
        for argument in remaining:
            if argument in _TAKE_A_VALUE:
                value = next(remaining, None)
                self.output = value if argument == "-o" else self.output
            elif argument in _MAKE_NO_CODE:
                self.level = None
                return
            elif argument.startswith("-O") and not argument.startswith("-Obj"):
                self.level = argument[2:] or "1"
            elif argument.startswith("--optimize"):
                self.level = argument.partition("=")[2] or "1"
            elif argument == "--":
                return


def _expand(arguments: list[str], parents: tuple[str, ...]) -> list[str]:
    """Reads response files. Clang reads them again, and reports any that is faulty."""
    expanded = []
    for argument in arguments:
        # Reading a pipe would take its content away from clang.
        if argument[:1] == "@" and argument not in parents and os.path.isfile(argument[1:]):
            with open(argument[1:], encoding="utf-8-sig", errors="surrogateescape") as file:
                expanded += _expand(_split(file.read()), (*parents, argument))
        else:
            expanded.append(argument)
    return expanded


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
