"""Reads compile_commands.json, and runs its commands again so that they embed their bitcode."""

import dataclasses
import json
import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tfops.llvm import channel, clang

NAME = "compile_commands.json"

_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc"}
# What would write into the finished build, or put something other than code in the object.
_DROPPED_WITH_VALUE = {"-o", "--output", "-MF", "-MT", "-MQ", "-MJ", "--serialize-diagnostics"}
_DROPPED_PREFIXES = ("-M", "-Wp,-M", "-flto", "-save-temps", "-fembed-bitcode", "-ftime-trace")


@dataclasses.dataclass(frozen=True)
class Entry:
    """One compile. `output` is the object that the build made, or would make."""

    directory: Path
    arguments: tuple[str, ...]
    source: Path
    output: Path


def read(path: Path) -> list[Entry]:
    """The entries, in order."""
    try:
        items = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(items, list):
        raise ValueError(f"{path} must hold a JSON list. Received {items!r:.60}.")
    entries = []
    for number, item in enumerate(items, 1):
        try:
            entries.append(_entry(item, path.parent))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ValueError(
                f"Entry {number} of {path} must have `directory`, `file`, and `command` or "
                f"`arguments`. Received {item!r:.100}."
            ) from error
    return entries


def _entry(item: dict, folder: Path) -> Entry:
    directory = folder / item["directory"]
    arguments = list(map(os.fspath, item.get("arguments") or shlex.split(item["command"])))
    while Path(arguments[0]).name in _LAUNCHERS:
        del arguments[0]
    source = directory / item["file"]
    output = item.get("output") or source.with_suffix(".o").name
    # CMake's `output` is relative to the top of the build, so the command is the better witness.
    if "-o" in arguments[:-1]:
        output = arguments[arguments.index("-o") + 1]
    return Entry(directory, tuple(arguments), source.resolve(), (directory / output).resolve())


def compile_with_bitcode(entry: Entry, extra_flags: Sequence[str] = ()) -> bytes:
    """The entry's object from our clang, whichever compiler the build used."""
    arguments, kept = iter(entry.arguments[1:]), []
    for argument in arguments:
        if argument in _DROPPED_WITH_VALUE:
            next(arguments, None)
        elif argument in ("-Xclang", "-mllvm"):
            kept += [argument, next(arguments, "")]
        elif not argument.startswith(_DROPPED_PREFIXES):
            kept.append(argument)
    mode = ["--driver-mode=g++"] if "++" in Path(entry.arguments[0]).name else []
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "module.o")
        command = ["env", f"--chdir={entry.directory}", clang.find(), *mode, *kept, *extra_flags]
        command += ["-w", "-Xclang", "-fembed-bitcode=all", "-c", "-o", str(output)]
        with channel.Channel(command, None, name=str(entry.source)) as compiler:
            compiler.finish()
        if not output.exists():
            raise ValueError("its command makes no object")
        return output.read_bytes()
