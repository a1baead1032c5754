"""Lets an exported policy answer the compiler, with its features bound by name."""

from collections.abc import Callable

import numpy as np

from tfops import runtime
from tfops.formats import logformat
from tfops.llvm import decisions, observations
from tfops.llvm.advisor_types import Advisor, Decide
from tfops.outputs import atomic

__all__ = ["from_policy"]


def load(directory: atomic.StrPath) -> tuple[Advisor, decisions.Decision]:
    """The advisor for an export's folder, or for a run that holds one, and what it decides."""
    policy = runtime.load(directory)
    decision, stored = decisions.of(policy.description), policy.to_bytes()
    # A policy's scratch arrays serve one compile at a time, and bytes can go to any worker.
    return lambda header: from_policy(runtime.from_bytes(stored), decision)(header), decision


def from_policy(
    policy: runtime.Policy, decision: decisions.Decision = decisions.INLINING
) -> Advisor:
    """An advisor that follows `policy`, also after its `set_parameters`.

    The compiler may add or reorder features. One that the policy needs and the compiler lacks is
    an error that names it. The compiler's mask is obeyed even by a policy that has none.

    >>> from tfops.llvm.wrapper.driver import SHIPPED
    >>> policy = runtime.load(SHIPPED)
    >>> header = logformat.Header([logformat.TensorSpec(n, "int64_t", (1,)) for n in policy.inputs])
    >>> from_policy(policy)(header)(bytes(header.nbytes)) in (0, 1)
    True

    Args:
        policy: An export, as `runtime.load` opens it.
        decision: What it decides.
    """

    def advisor(header: logformat.Header) -> Decide:
        layout = [(name, spec.dtype, spec.shape) for name, spec in header.features.items()]
        if decision.mask is None:
            return _checked(policy.bind(layout), decision)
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


def _checked(choose: Callable[[bytes], object], decision: decisions.Decision) -> Decide:
    def decide(observation: bytes) -> int:
        action = choose(observation)
        if type(action) is not int or not 0 <= action < decision.num_actions:
            raise ValueError(
                f"A policy for {decision.name} must answer {decision.replies}. "
                f"Received {action!r:.60}."
            )
        return action

    return decide
