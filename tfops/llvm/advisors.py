"""Lets an exported policy answer the compiler, with its features bound by name."""

from collections.abc import Callable

import numpy as np

from tfops import runtime
from tfops.formats import atomic, logformat
from tfops.llvm import compiling, decisions, observations

__all__ = ["decision_of", "from_policy", "load"]


def decision_of(policy: runtime.Policy) -> decisions.Decision:
    """What a policy decides.

    >>> from tfops.llvm.wrapper.driver import SHIPPED
    >>> decision_of(runtime.load(SHIPPED)).name
    'inlining_with_linkage'

    Args:
        policy: An export, as `runtime.load` opens it.
    """
    return decisions.of(policy.description)


def load(directory: atomic.StrPath) -> tuple[compiling.Advisor, decisions.Decision]:
    """The advisor for an exported policy, and what it decides.

    >>> from tfops.llvm.wrapper.driver import SHIPPED
    >>> advisor, decision = load(SHIPPED)
    >>> decision.action
    'inlining_decision'

    Args:
        directory: The export's folder, or a run that holds one.
    """
    policy = runtime.load(directory)
    decision, stored = decision_of(policy), policy.to_bytes()
    # A policy's scratch arrays serve one compile at a time, and bytes can go to any worker.
    return lambda header: from_policy(runtime.from_bytes(stored), decision)(header), decision


def from_policy(
    policy: runtime.Policy, decision: decisions.Decision = decisions.INLINING
) -> compiling.Advisor:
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

    def advisor(header: logformat.Header) -> Callable[[bytes], int]:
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


def _checked(
    choose: Callable[[bytes], object], decision: decisions.Decision
) -> Callable[[bytes], int]:
    def decide(observation: bytes) -> int:
        action = choose(observation)
        if type(action) is not int or not 0 <= action < decision.num_actions:
            replies = " or ".join(map(str, range(decision.num_actions)))
            raise ValueError(
                f"A policy for {decision.name} must answer {replies}. Received {action!r:.60}."
            )
        return action

    return decide
