"""Lets an exported policy answer the compiler, with its features bound by name."""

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
    decision = decisions.of(policy.description)
    stored = policy.to_bytes()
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
        evaluate = policy.bind(layout, logits=decision.mask is not None)

        def checked_action(observation: bytes) -> int:
            action = evaluate(observation)
            if type(action) is not int or not 0 <= action < decision.num_actions:
                raise ValueError(
                    f"A policy for {decision.name} must answer {decision.replies}. "
                    f"Received {action!r:.60}."
                )
            return action

        def best_allowed(observation: bytes) -> int:
            mask = observations.one(observation, header)[decision.mask or ""]
            scores = np.ravel(evaluate(observation))
            allowed = mask.nonzero()[0]
            if scores.shape != mask.shape:
                raise ValueError(
                    f"A policy for {decision.name} must score {mask.size} actions. "
                    f"Received {scores.size} scores."
                )
            return int(allowed[scores[allowed].argmax()])

        return best_allowed if decision.mask else checked_action

    return advisor
