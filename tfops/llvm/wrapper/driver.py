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

    from tfops.llvm import channel, decisions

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
    request, policy = arguments.Request(given), os.environ.get("TFOPS_POLICY") or SHIPPED
    command, levels = [*driver, *request.arguments], _levels()
    jobs, compiles = _understand(request, command, compiler, driver != [compiler], levels)
    wanted = bool(compiles) and all(build.level in levels for build in compiles)
    if policy == "default":
        # A replay would not give clang's own object if that records the channel's flags. Nor does
        # it always at -O2, where a function marked `flatten` can come out in another order.
        records = request.records_command or any(map(_records_command, jobs))
        wanted &= not records and all(build.level == "z" for build in compiles)
    elif is_shipped(policy):
        wanted &= any(map(builds.shipped_helps, compiles))
    elif _links_thinly(jobs) and request.level in levels:
        wanted = True
    if not wanted:
        _become(command)

    from tfops.llvm import channel, decisions
    from tfops.llvm.wrapper import policy_file

    advisor: channel.Advisor
    if policy == "default":
        advisor, decision = channel.default_advisor, decisions.INLINING
    else:
        advisor, decision = policy_file.load(policy)
        decision = decision if policy == SHIPPED else _named_in(policy) or decision
    if not (_links_thinly(jobs) if decision.backends else compiles) and not any(
        build.lto == "backend" for build in compiles
    ):
        _become(command)
    clang.check(compiler, decision)
    flags = decision.flags()
    if policy == "default":
        flags += decisions.REPLAY_FLAGS
    elif decision.linkage and not decision.backends and all(b.markable for b in compiles):
        if any(build.writes_ir for build in compiles):
            advisor, decision = _rehearse(jobs, advisor, decision)
        else:
            flags = decision.flags(["-Oz"])
    ours = [word for flag in flags for word in ("-Xclang", flag)]
    if decision.backends and _links_thinly(jobs):
        # The channel serves one module at a time.
        ours = [f"-Wl,{','.join(flags)}"]
        command.append("-Wl,--thinlto-jobs=1")
    # Marked so that a command that only links or assembles gives no warning about them.
    command[len(driver) : len(driver)] = [
        *("--start-no-unused-arguments", *ours, "--end-no-unused-arguments")
    ]
    with channel.Channel(
        command, decision, add_flags=False, timeout=None, capture=False
    ) as running:
        running.answer(advisor)
        status = running.wait()
    if status == -_signal.SIGKILL and request.output:
        _remove_unfinished(request.output)
    return status


def _named_in(folder: str) -> decisions.Decision | None:
    from tfops.formats import quickjson
    from tfops.llvm import decisions

    files = (f"{folder}/policy.tfops", f"{folder}/policy/policy.tfops")
    with open(next(filter(os.path.exists, files)), "rb") as file:
        name = quickjson.loads(file.read().split(b"\n", 2)[1].decode()).get("decision")
    return name and decisions.named(name)


def is_shipped(policy: str) -> bool:
    return policy == SHIPPED or os.path.realpath(policy) == os.path.realpath(SHIPPED)


def _understand(
    request: arguments.Request, command: list[str], compiler: str, cxx: bool, levels: list[str]
) -> tuple[list[list[str]], list[builds.Build]]:
    """The driver's jobs, if it had to be asked, and the compiles in which LLVM's passes run."""
    if request.sure and request.level is None:
        return [], []
    if request.sure and (target := clang.usual_target(compiler)):
        if request.level not in levels:
            return [], []
        if request.plain:
            cxx = cxx or any(name.endswith(builds.CXX_SUFFIXES) for name in request.sources)
            return [], [builds.Build(request.words, target=target, cxx=cxx)]
    from tfops.llvm import jobs

    # Asking costs a start of clang, about as much as a small C file does.
    found = [] if request.words[:1] == ["-cc1"] or "-###" in request.words else jobs.ask(command)
    compiles = [builds.Build(job) for job in found if job[1:2] == ["-cc1"]]
    return found, [build for build in compiles if build.optimizes]


def _records_command(job: list[str]) -> bool:
    return not {"-record-command-line", "-dwarf-debug-flags", "-fembed-bitcode=all"}.isdisjoint(job)


def _links_thinly(jobs: list[list[str]]) -> bool:
    """Whether the last job is lld, running ThinLTO's back ends itself."""
    return bool(jobs) and "lld" in jobs[-1][0] and "-plugin-opt=thinlto" in jobs[-1]


def _become(command: list[str]) -> NoReturn:
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    os.execv(command[0], command)


def _rehearse(
    found: list[list[str]], advisor: channel.Advisor, decision: decisions.Decision
) -> tuple[channel.Advisor, decisions.Decision]:
    """Lets the policy decide in compiles that leave nothing, and returns what repeats it."""
    from tfops.llvm import cache, channel, decisions, jobs

    rehearsal, scratch = channel.Rehearsal(advisor), cache.scratch()
    try:
        compiles = (job for job in found if job[1:2] == ["-cc1"])
        diverted = jobs.diverted(compiles, f"/proc/{os.getpid()}/fd/{scratch}")
        sources = [job[-3] for job in diverted]
        if any(os.path.exists(source) and not os.path.isfile(source) for source in sources):
            return advisor, decision  # A pipe gives its source once, so the linkage stays unknown.
        typed = _keep_standard_input() if "-" in sources else b""
        for job in diverted:
            with channel.Channel(job, decision, stdin=typed, timeout=None) as running:
                running.answer(rehearsal.record)
                running.wait()
    finally:
        for name in os.listdir(scratch):
            os.unlink(name, dir_fd=scratch)
        os.close(scratch)
    return rehearsal.replay, decisions.INLINING


def _keep_standard_input() -> bytes:
    """Reads it, and leaves a copy in its place."""
    content = sys.stdin.buffer.read()
    with open(os.memfd_create("source"), "wb") as copy:
        copy.write(content)
        copy.seek(0)
        os.dup2(copy.fileno(), 0)
    return content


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
