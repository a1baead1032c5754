"""Reads compile_commands.json, and runs its commands again so that they embed their bitcode."""

import dataclasses
import functools
import logging
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tfops.llvm import builds, channel, clang, corpus, embedded, jobs, replay
from tfops.llvm.wrapper import arguments

NAME = "compile_commands.json"

# With these the driver itself writes a file, or splits a compile into several jobs.
_DROPPED_WITH_VALUE = {"--serialize-diagnostics", "-serialize-diagnostics"}
_DROPPED_PREFIXES = ("-save-temps", "--save-temps", "-fembed-bitcode", "-no-integrated-")
_REFUSED = re.compile(
    r"error: (?:unknown argument:?|unsupported option) '([^']+)'"
    r"|error: unsupported argument '([^']*)' to option '([^']+)'"
)


@dataclasses.dataclass(frozen=True)
class Entry:
    """One compile. `output` is the object that the build made, or would make."""

    directory: Path
    arguments: tuple[str, ...]
    source: Path
    output: Path


def read(path: Path) -> list[Entry]:
    entries = []
    for number, item in enumerate(corpus.read_json(path, list), 1):
        try:
            entries.append(_entry(item, path.parent))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ValueError(
                f"Entry {number} of {path} must have `directory`, `file`, and `command` or "
                f"`arguments`. Received {item!r:.100}."
            ) from error
    return entries


def _entry(item: dict[str, str], folder: Path) -> Entry:
    directory = folder / item["directory"]
    words = list(map(os.fspath, item.get("arguments") or shlex.split(item["command"])))
    words = arguments.expand(jobs.without_launchers(words), str(directory))
    source = directory / item["file"]
    # CMake's `output` is relative to the top of the build, so the command is the better witness.
    output = builds.Build(words).values.get("-o") or item.get("output") or f"{source.stem}.o"
    return Entry(directory, tuple(words), source.resolve(), (directory / output).resolve())


def module(entry: Entry, extra_flags: Sequence[str]) -> corpus.LoadedModuleSpec:
    """The entry's module from our clang, whichever compiler the build used."""
    found = [job for job in _jobs(entry, extra_flags) if builds.Build(job).optimizes]
    found = [job for job in found if job[1:2] == ["-cc1"] and job[-2] != "ir"]
    if found[1:]:
        found = [job for job in found if (entry.directory / job[-1]).resolve() == entry.source]
    if not found:
        raise ValueError("its command makes no object from C or C++")
    words = jobs.without_side_outputs(found[0][1:])
    *options, _, language, source = jobs.without(words, (), {"-o"}, ("-fmodules-cache-path=",))
    with tempfile.TemporaryDirectory() as scratch:
        command = ["env", f"--chdir={entry.directory}", clang.find()]
        command += jobs.without(options, {"-emit-obj", "-emit-llvm-bc", "-S"})
        command += ["-fembed-bitcode=all", "-disable-llvm-passes", "-emit-llvm"]
        command += [f"-fmodules-cache-path={scratch}", "-o", "-", "-x", language, source]
        printed = channel.Channel(command, None, name=str(entry.source)).run(None)
    bitcode, _ = embedded.in_ir(printed)
    return corpus.LoadedModuleSpec("", bitcode, None, replay.anchored(options, [entry.directory]))


def _jobs(entry: Entry, extra_flags: Sequence[str]) -> list[list[str]]:
    """Asks our driver under the entry's name for it, which tells the target and the language."""
    program, *theirs = entry.arguments
    theirs = jobs.without(theirs, with_value=_DROPPED_WITH_VALUE, prefixes=_DROPPED_PREFIXES)
    end = theirs.index("--") if "--" in theirs else len(theirs)
    theirs[end:end] = [*extra_flags, "-c", "-w", "-canonical-prefixes"]
    if os.sep in program:
        theirs.insert(0, f"--config-system-dir={(entry.directory / program).parent}")
    if "++" in Path(program).name:
        theirs.insert(0, "--driver-mode=g++")
    while True:
        printed = subprocess.run(
            [Path(program).name, "-###", *theirs],
            executable=clang.find(),
            cwd=entry.directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        text = os.fsdecode(printed.stderr)
        refused = {whole or option + value for whole, value, option in _REFUSED.findall(text)}
        if unknown := set(theirs) & refused - set(extra_flags):
            theirs = [word for word in theirs if word not in unknown]
            for word in sorted(unknown):
                _notice(word)
        elif printed.returncode:
            raise ValueError(f"clang refuses its command: {jobs.first_error(text)}")
        else:
            return jobs.parse(text)


@functools.cache
def _notice(flag: str) -> None:
    logging.getLogger(__name__).warning("Clang does not take %r, so it is left out.", flag)
