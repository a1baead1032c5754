"""Records the decisions of one compile as an episode, for `tfops fit` and `tfops train`."""

import dataclasses

import numpy as np

from tfops.llvm import channel, compiling, corpus, eviction, observations, sizes

__all__ = ["Recording", "record_module", "size_reward"]

_DELTA = 0.01


@dataclasses.dataclass(frozen=True)
class Recording:
    """`episode` holds each feature, the action and `reward` as `[steps, ...]`, or is empty."""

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
    advisor: compiling.Advisor | None = None,
    decision: channel.Decision = channel.INLINING,
    *,
    timeout: float | None = channel.DEFAULT_TIMEOUT,
) -> Recording:
    """Compiles `module` with `advisor` deciding.

    Without one, inlining replays clang's own choices and eviction follows `weight_advisor`.
    """
    replay = advisor is None and decision is not channel.EVICTION
    advisor = advisor or (channel.default_advisor if replay else eviction.weight_advisor)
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
