"""Runs one compiler command: through the channel if a policy applies, else as plain clang."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found, unused-ignore]
import gc
import os
import sys

from tfops.llvm import clang
from tfops.llvm.wrapper import arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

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
    # A replay would not give clang's own object if that records the channel's flags. Nor does it
    # always at -O2, where a function marked `flatten` can come out in another order.
    inexact = policy == "default" and (request.records_command or request.level != "z")
    if request.level not in _levels() or inexact:
        for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(ignored_by_python, _signal.SIG_DFL)
        os.execv(driver[0], [*driver, *given])

    from tfops.llvm import channel
    from tfops.llvm.wrapper import policy_file

    advisor: channel.Advisor
    if policy == "default":
        advisor, decision = channel.default_advisor, channel.INLINING
        flags = [*decision.flags(request.words), *channel.REPLAY_FLAGS]
    else:
        advisor, decision = policy_file.load(policy)
        flags = decision.flags(request.words)
    if decision is not channel.EVICTION:
        clang.check(compiler)
    # Marked so that a command that only links or assembles gives no warning about them.
    ours = [word for flag in flags for word in ("-Xclang", flag)]
    command = [*driver, "--start-no-unused-arguments", *ours, "--end-no-unused-arguments", *given]
    with channel.Channel(
        command, decision, add_flags=False, timeout=None, capture=False
    ) as running:
        running.answer(advisor)
        status = running.wait()
    if status == -_signal.SIGKILL and request.output:
        _remove_unfinished(request.output)
    return status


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
