"""Runs one compiler command: through the channel if a policy applies, else as plain clang."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found, unused-ignore]
import gc
import os
import sys

from tfops.llvm import builds, clang
from tfops.llvm.wrapper import arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from tfops.llvm import decisions
    from tfops.llvm.advisor_types import Advisor

SHIPPED = os.path.join(os.path.dirname(os.path.dirname(__file__)), "shipped")


def main(program: str) -> NoReturn:
    """Runs `sys.argv` as `program`, and ends as clang did."""
    gc.disable()
    try:
        compiler = clang.find()
        status = _run(compiler, _for_cxx(compiler) if "++" in program else [compiler], sys.argv[1:])
    except KeyboardInterrupt:
        status = -_signal.SIGINT
    except (ValueError, OSError, RuntimeError) as error:
        if os.environ.get("TFOPS_DEBUG"):
            raise
        print(f"{program}: error: {' '.join(str(error).split())}", file=sys.stderr, flush=True)
        status = 1
    if status < 0:
        # Make and shells treat death by a signal differently from an exit code.
        if -status != _signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    # Python's own shutdown has nothing to save, and takes milliseconds.
    os._exit(status if status >= 0 else 128 - status)


def _for_cxx(compiler: str) -> list[str]:
    folder, name = os.path.split(compiler)
    sibling = os.path.join(folder, name.replace("clang", "clang++", 1))
    if sibling != compiler and os.access(sibling, os.X_OK):
        return [sibling]
    return [compiler, "--driver-mode=g++"]


def _run(compiler: str, driver: list[str], given: list[str]) -> int:
    request = arguments.Request(compiler, driver, given, _levels())
    policy = os.environ.get("TFOPS_POLICY") or SHIPPED
    if not _may_apply(policy, request):
        _become(request.command)

    from tfops.llvm import channel, decisions
    from tfops.llvm.wrapper import policy_file

    advisor: Advisor = channel.default_advisor
    decision = decisions.REPLAY
    if policy != "default":
        advisor, decision = policy_file.load(policy)
    in_link = decision.backends and request.links_thinly
    compiles = [b for b in request.compiles if b.lto == "backend" or not decision.backends]
    if not (in_link or (compiles and request.at_level)):
        _become(request.command)
    clang.check(compiler, decision)

    flags = decision.flags()
    if decision.linkage and not in_link and all(build.markable for build in compiles):
        if any(build.writes_ir for build in compiles):
            advisor, decision = _rehearse(request.jobs, advisor, decision)
        else:
            flags = decision.flags(["-Oz"])
    ours = [word for flag in flags for word in ("-Xlinker" if in_link else "-Xclang", flag)]
    # Marked so that a command that only links or assembles gives no warning about them.
    ours = ["--start-no-unused-arguments", *ours, "--end-no-unused-arguments"]
    command = [*driver, *ours, *request.command[len(driver) :]]
    if in_link:
        command.append("-Wl,--thinlto-jobs=1")  # The channel serves one module at a time.
    with channel.Channel(
        command, decision, add_flags=False, timeout=None, capture=False
    ) as running:
        running.answer(advisor)
        status = running.wait()
    if status == -_signal.SIGKILL and request.output:
        _remove_unfinished(request.output)
    return status


def is_shipped(policy: str) -> bool:
    return policy == SHIPPED or os.path.realpath(policy) == os.path.realpath(SHIPPED)


def _may_apply(policy: str, request: arguments.Request) -> bool:
    """Whether the policy is worth loading."""
    if policy == "default":
        # A replay would not give clang's own object if that records the channel's flags. Nor does
        # it always at -O2, where a function marked `flatten` can come out in another order.
        for_size = all(build.level == "z" for build in request.compiles)
        return request.at_level and for_size and not request.records_command
    if is_shipped(policy):
        return request.at_level and any(map(builds.shipped_helps, request.compiles))
    return request.at_level or request.links_thinly


def _become(command: list[str]) -> NoReturn:
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    os.execv(command[0], command)


def _rehearse(
    found: list[list[str]], advisor: Advisor, decision: decisions.Decision
) -> tuple[Advisor, decisions.Decision]:
    """Lets the policy decide in compiles that leave nothing, and returns what repeats it."""
    from tfops.llvm import cache, channel, decisions, jobs, process

    rehearsal = channel.Transcript(advisor)
    scratch = cache.scratch()
    try:
        compiles = (job for job in found if job[1:2] == ["-cc1"])
        diverted = jobs.diverted(compiles, f"/proc/{os.getpid()}/fd/{scratch}")
        sources = [job[-3] for job in diverted]
        if any(os.path.exists(source) and not os.path.isfile(source) for source in sources):
            return advisor, decision  # A pipe gives its source once, so the linkage stays unknown.
        typed = b""
        if "-" in sources:
            typed = sys.stdin.buffer.read()
            os.dup2(process.memory_file(typed), 0)  # The real compile reads it again.
        for job in diverted:
            with channel.Channel(job, decision, stdin=typed, timeout=None) as running:
                running.answer(rehearsal.record)
                running.wait()
    finally:
        cache.empty(scratch)
        os.close(scratch)
    return rehearsal.replay, decisions.INLINING


def _levels() -> list[str]:
    text = os.environ.get("TFOPS_LEVELS") or "z"
    levels = [word.removeprefix("-").removeprefix("O") for word in text.replace(",", " ").split()]
    if not set(levels) <= {"1", "2", "3", "s", "z"}:
        raise ValueError(f"TFOPS_LEVELS must list some of 1, 2, 3, s and z. Received {text!r}.")
    return levels


def _remove_unfinished(output: str) -> None:
    """Clang deletes its own scratch copy of the output after any signal but SIGKILL."""
    import glob

    stem, suffix = map(glob.escape, os.path.splitext(output))
    for path in glob.glob(f"{stem}-{'[0-9a-f]' * 8}{suffix}.tmp"):
        os.unlink(path)
