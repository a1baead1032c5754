"""One compile in detail: each decision with its caller and callee, and each function's size."""

import dataclasses
import os
import re

import numpy as np

from tfops.llvm import channel, compiling, decisions, sizes
from tfops.llvm.advisor_types import Advisor
from tfops.llvm.corpus import LoadedModuleSpec

# The channel does not name the functions. The inliner's remarks do, after the event.
_REMARK = re.compile(
    r"Name: +(\w+)\n(?:.*\n){0,2}?Function: +(.*)\n(?:.*\n){1,2}?  - Callee: +(.*)\n"
)
_SHOULD_INLINE = re.compile(r"  - ShouldInline: +'(\w)")
_FEATURE = re.compile(r"  - \w+: +'(-?\d+)'")


@dataclasses.dataclass(frozen=True)
class Trace:
    """A module's decisions, in the order that clang asked.

    Attributes:
        names: The features, in the order of the columns of `observations`.
        calls: The caller and callee of each decision.
        inlined: The caller and callee of each call that was inlined, by choice or by force.
    """

    names: tuple[str, ...]
    observations: np.ndarray
    actions: np.ndarray
    calls: list[tuple[str, str]]
    inlined: list[tuple[str, str]]
    functions: sizes.Functions


def trace(module: LoadedModuleSpec, advisor: Advisor, timeout: float | None) -> Trace:
    """Compiles `module` with each function in a section of its own."""
    transcript = channel.Transcript(advisor)
    # A file in memory leaves nothing behind when a worker is killed.
    with open(os.memfd_create("remarks"), errors="replace") as file:
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        # Many flips at once may double a small module, and the inliner must go on asking.
        flags = [*decisions.REPLAY_FLAGS, "-ffunction-sections", "-opt-record-file", path]
        flags += ["-opt-record-passes", "inline-ml", "-opt-record-format", "yaml"]
        content = compiling.compile_module(module, transcript.record, flags=flags, timeout=timeout)
        remarks = file.read().split("\n...\n")[:-1]
    rows, actions = transcript.observations, transcript.replies
    names = list(transcript.header.features) if transcript.header else []
    if rows and len(rows[0]) != 8 * len(names):
        raise ValueError("Learning from flips needs inlining features of one int64 each.")
    observations = np.frombuffer(b"".join(rows), np.int64).reshape(len(rows), len(names))
    calls, inlined = _read_remarks(remarks, names, observations, actions, module.name)
    functions = sizes.functions(content)
    return Trace(tuple(names), observations, np.array(actions, bool), calls, inlined, functions)


def _read_remarks(
    remarks: list[str], names: list[str], observations: np.ndarray, actions: list[int], name: str
) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    calls: list[tuple[str, str]] = []
    inlined = []
    for remark in remarks:
        if not (found := _REMARK.search(remark)):
            continue
        call = (found[2].strip("'\""), found[3].strip("'\""))
        if found[1].startswith("InliningSuccess"):
            inlined.append(call)
        at = len(calls)
        # An always_inline call has a remark but no decision. It repeats the last features.
        if len(remarks) == len(actions) or (
            at < len(actions) and _describes(remark, names, observations[at], actions[at])
        ):
            calls.append(call)
    if len(calls) != len(actions):
        raise RuntimeError(
            f"Clang's remarks on {name} name {len(calls)} of its {len(actions)} decisions."
        )
    return calls, inlined


def _describes(remark: str, names: list[str], observation: np.ndarray, action: int) -> bool:
    values = zip(names, map(int, _FEATURE.findall(remark)), observation.tolist(), strict=False)
    same_action = _SHOULD_INLINE.findall(remark) == ["t" if action else "f"]
    # A remark has `cost_estimate` as clang sent it, with the callee's linkage in it.
    return same_action and all(a == b for name, a, b in values if name != "cost_estimate")
