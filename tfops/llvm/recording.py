"""Records the decisions of one compile as an episode, for `tfops fit` and `tfops train`."""

import dataclasses
import pkgutil

import numpy as np

from tfops.llvm import channel, compiling, corpus, decisions, observations, sizes
from tfops.llvm.advisor_types import Advisor

__all__ = ["record_module"]

_DELTA = 0.01


@dataclasses.dataclass(frozen=True)
class Recording:
    """One compile's decisions, and what came of them.

    Attributes:
        episode: Each feature, the action and `reward` as `[steps, ...]`, or nothing.
        policy_bytes: The object's code and data.
        baseline_bytes: The same when clang decides alone.
    """

    episode: dict[str, np.ndarray]
    policy_bytes: int
    baseline_bytes: int

    @property
    def steps(self) -> int:
        return len(self.episode.get("reward", ()))


def size_reward(policy_bytes: float, baseline_bytes: float) -> float:
    """The share of the baseline's size that was saved, as MLGO defines it."""
    return 1 - (policy_bytes + _DELTA) / (baseline_bytes + _DELTA)


def record_module(
    module: corpus.LoadedModuleSpec,
    advisor: Advisor | None = None,
    decision: decisions.Decision = decisions.INLINING,
    *,
    timeout: float | None = channel.DEFAULT_TIMEOUT,
) -> Recording:
    """Compiles `module` with `advisor` deciding.

    >>> ir = b"define internal void @g() { fence seq_cst ret void }"
    >>> ir += b"define void @f() { call void @g() ret void }"
    >>> record_module(corpus.LoadedModuleSpec("a", ir)).episode["inlining_decision"]
    array([1])

    Args:
        module: What to compile.
        advisor: Who decides. The default is the decision's teacher: clang's own choices for
            inlining, and `eviction.weight_advisor` for eviction.
        decision: What it decides.
        timeout: The seconds that clang may take, not counting those spent on replies.
    """
    replay = advisor is None and decision.default is not None
    transcript = channel.Transcript(advisor or pkgutil.resolve_name(decision.teacher))
    flags = decisions.REPLAY_FLAGS if replay else ()
    made = compiling.compile_module(
        module, transcript.record, decision, flags=flags, timeout=timeout
    )
    size = baseline = sizes.object_bytes(made)
    if transcript.header is None:
        return Recording({}, size, baseline)
    if not replay:
        baseline = sizes.object_bytes(compiling.compile_module(module, timeout=timeout))
    episode = observations.stacked(transcript.observations, transcript.header)
    episode[decision.action] = np.array(transcript.replies, np.int64)
    episode["reward"] = np.full(len(transcript.replies), size_reward(size, baseline), np.float32)
    return Recording(episode, size, baseline)
