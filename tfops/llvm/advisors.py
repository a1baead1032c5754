"""Lets an exported policy answer the compiler, with its features bound by name."""

from collections.abc import Callable

import numpy as np

from tfops import runtime
from tfops.formats import atomic, logformat
from tfops.llvm import channel, compiling, linkage, observations

__all__ = ["decision_of", "from_policy", "load"]


def decision_of(policy: runtime.Policy) -> channel.Decision:
    """What `policy` decides. Only eviction has features that are vectors."""
    if any(np.prod(spec.shape) > 1 for spec in policy.inputs.values()):
        return channel.EVICTION
    plain = set(policy.inputs).isdisjoint(linkage.FEATURES)
    return channel.INLINING if plain else channel.INLINING_WITH_LINKAGE


def load(directory: atomic.StrPath) -> tuple[compiling.Advisor, channel.Decision]:
    """The advisor for an export's folder, and what it decides."""
    policy = runtime.load(directory)
    decision = decision_of(policy)
    # A policy's scratch arrays serve one compile at a time.
    return lambda header: from_policy(policy.copy(), decision)(header), decision


def from_policy(
    policy: runtime.Policy, decision: channel.Decision = channel.INLINING
) -> compiling.Advisor:
    """An advisor that follows `policy`, also after its `set_parameters`.

    The compiler may add or reorder features. One that the policy needs and the compiler lacks is
    an error that names it. The compiler's mask is obeyed even by a policy that has none.
    """

    def advisor(header: logformat.Header) -> Callable[[bytes], int]:
        layout = [(name, spec.dtype, spec.shape) for name, spec in header.features.items()]
        if decision.mask is None:
            return _checked(policy.bind(layout))
        scores_of, record = policy.bind(layout, logits=True), observations.layout(header)

        def decide(observation: bytes) -> int:
            mask = np.frombuffer(observation, record)[decision.mask][0]
            scores, allowed = np.ravel(scores_of(observation)), mask.nonzero()[0]
            if scores.shape != mask.shape:
                raise ValueError(
                    f"A policy for {decision.name} must score {mask.size} actions. "
                    f"Received {scores.size} scores."
                )
            return int(allowed[scores[allowed].argmax()])

        return decide

    return advisor


def _checked(choose: Callable[[bytes], object]) -> Callable[[bytes], int]:
    def decide(observation: bytes) -> int:
        action = choose(observation)
        if type(action) is not int or action not in (0, 1):
            raise ValueError(f"A policy for inlining must answer 0 or 1. Received {action!r:.60}.")
        return action

    return decide
