"""The jobs that clang's driver would run for a command, as `-###` lists them.

Only the driver knows what a command means, once configuration files, `CCC_OVERRIDE_OPTIONS` and
its own name have had their say.
"""

from __future__ import annotations

import os

from tfops.llvm import builds, process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Sequence

# The `-cc1` options that write a file beside the output, or that serve only those.
_SIDE_OUTPUTS = {"-sys-header-deps", "-MP", "-MG", "-MV", "-module-file-deps"}
_SIDE_OUTPUTS_WITH_VALUE = {
    *("-MT", "-dependency-file", "-dependency-dot", "-header-include-file", "-opt-record-file"),
    *("-split-dwarf-file", "-split-dwarf-output", "-serialize-diagnostic-file"),
    *("-stack-usage-file", "-diagnostic-log-file", "-module-dependency-dir"),
}
_SIDE_OUTPUT_PREFIXES = (
    *("-ftime-trace", "-stats-file=", "-coverage-notes-file=", "-save-temps"),
    *("-fthin-link-bitcode=", "-fmodule-output=", "-fdiagnostics-add-output="),
)
_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc"}


def run(command: Sequence[str], timeout: float | None = None) -> tuple[int, str]:
    """A command's status, and what it printed on both streams. It is killed after `timeout`."""
    with open(process.memory_file(), "rb") as nothing, open(process.memory_file(), "rb") as printed:
        streams = {0: nothing.fileno(), 1: printed.fileno(), 2: printed.fileno()}
        child = process.Child(command, streams)
        try:
            status = child.wait(timeout)
        finally:
            child.stop()
        printed.seek(0)
        return status, os.fsdecode(printed.read())


def first_error(printed: str) -> str:
    """The line that best tells why a tool failed."""
    lines = printed.strip().splitlines()
    return ([line for line in lines if "error" in line.lower()] or lines or ["no message"])[0][:500]


def without_launchers(command: Sequence[str]) -> list[str]:
    """The command from its compiler on, past ccache and its like."""
    start = 0
    while command[start + 1 :] and os.path.basename(command[start]) in _LAUNCHERS:
        start += 1
    return list(command[start:])


def ask(command: Sequence[str]) -> list[list[str]]:
    """The jobs of a driver's command, in order. A command that the driver refuses has none."""
    return parse(run([command[0], "-###", *command[1:]])[1])


def parse(printed: str) -> list[list[str]]:
    """The jobs in the output of `-###`: a line each, with every word in double quotes."""
    # No argument can hold a NUL, so it stands in for the escapes while the quotes are split.
    text = f"\n{printed}".partition('\n "')[2]
    pieces = text.replace("\\\\", "\0b").replace('\\"', "\0q").replace("\\$", "$").split('"')
    jobs: list[list[str]] = [[]]
    for word, gap in zip(pieces[::2], pieces[1::2], strict=False):
        jobs[-1].append(word.replace("\0q", '"').replace("\0b", "\\"))
        if "\n" in gap:
            jobs.append([])
    return list(filter(None, jobs))


def without(
    words: Iterable[str],
    flags: Container[str] = (),
    with_value: Container[str] = (),
    prefixes: tuple[str, ...] = (),
) -> list[str]:
    """A `-cc1` line less these options. The value of another option is never taken for one."""
    remaining, kept = iter(words), []
    for word in remaining:
        if word in with_value:
            next(remaining, None)
        elif word in builds.TAKE_A_VALUE:
            kept += [word, next(remaining, "")]
        elif word not in flags and not word.startswith(prefixes):
            kept.append(word)
    return kept


def without_side_outputs(words: Iterable[str]) -> list[str]:
    """A `-cc1` line that writes only what `-o` names."""
    return without(words, _SIDE_OUTPUTS, _SIDE_OUTPUTS_WITH_VALUE, _SIDE_OUTPUT_PREFIXES)


def diverted(jobs: Iterable[Sequence[str]], folder: str) -> list[list[str]]:
    """The `-cc1` and `-cc1as` jobs, changed to write into `folder` only, and to read there."""
    moved: dict[str, str] = {}
    changed: list[list[str]] = []
    for job in jobs:
        if job[1:2] in (["-cc1"], ["-cc1as"]):
            *options, source = without(without_side_outputs(job), with_value={"-o"})
            output = f"{folder}/{len(changed)}"
            changed.append([*options, moved.get(source, source), "-o", output])
            moved[builds.Build(job).values.get("-o", "")] = output
            moved.pop("-", None)
    return changed
