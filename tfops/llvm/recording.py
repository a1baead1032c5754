"""Records the decisions of one compile as an episode, for `tfops fit` and `tfops train`."""

import dataclasses
import pkgutil

import numpy as np

from tfops.llvm import channel, compiling, corpus, observations, sizes

__all__ = ["Recording", "record_module", "size_reward"]

_DELTA = 0.01


@dataclasses.dataclass(frozen=True)
class Recording:
    """One compile's decisions, and what came of them.

    >>> Recording({"reward": np.zeros(3)}, policy_bytes=90, baseline_bytes=100).steps
    3

    Args:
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
    """The share of the baseline's size that was saved, as MLGO defines it.

    >>> round(size_reward(90, 100), 3)
    0.1

    Args:
        policy_bytes: The size with the policy.
        baseline_bytes: The size without it.
    """
    return 1 - (policy_bytes + _DELTA) / (baseline_bytes + _DELTA)


def record_module(
    module: corpus.LoadedModuleSpec,
    advisor: compiling.Advisor | None = None,
    decision: channel.Decision = channel.INLINING,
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
    advisor = advisor or pkgutil.resolve_name(decision.teacher)
    seen: list[bytes] = []
    actions = []
    flags = channel.REPLAY_FLAGS if replay else ()
    with compiling.start(module, decision, flags=flags, timeout=timeout) as compiler:
        for observation in compiler:
            if not seen:
                decide = advisor(compiler.header)
            seen.append(observation)
            actions.append(decide(observation))
            compiler.reply(actions[-1])
        size = baseline = sizes.object_bytes(compiler.finish())
    if not seen:
        return Recording({}, size, baseline)
    if not replay:
        baseline = sizes.object_bytes(compiling.compile_module(module, timeout=timeout))
    episode = observations.stacked(seen, observations.layout(compiler.header))
    episode[decision.action] = np.array(actions, np.int64)
    episode["reward"] = np.full(len(seen), size_reward(size, baseline), np.float32)
    return Recording(episode, size, baseline)
