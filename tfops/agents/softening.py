"""Makes a teacher's clone less sure of itself, since it would never try another action."""

import numpy as np

from tfops import runtime
from tfops.envs import actions as kinds
from tfops.envs import rows
from tfops.envs.policies import nodes
from tfops.envs.spaces import Spaces
from tfops.runtime import operations

# The scores are scaled down until the choices have this share of the entropy of random ones.
_ENTROPY = 0.75


def soften(policy: runtime.Policy, spaces: Spaces, seen: rows.Features, is_all_relu: bool) -> None:
    """Scales down the scores of discrete choices, which leaves the best action as it is."""
    choices, continuous = _places(spaces.actions)
    if not choices:
        return
    wanted = {"node": nodes.scores_node(policy), "shape": [spaces.actions.outputs]}
    (scores,) = policy.evaluate(seen, [wanted])
    allowed = np.ones(scores.shape, bool)
    if spaces.mask:
        allowed = spaces.actions.allowed(seen[spaces.mask])
    scale = _scale([(scores[:, places], allowed[:, places]) for places in choices])
    dense = [node for node in policy.description["nodes"] if node["op"] == "dense"]
    if continuous or not is_all_relu:
        dense = dense[-1:]
    # ReLU passes a factor on, so each layer can take a share. With the whole of it in the last
    # one, the others' steps would hardly move the scores. A pool has its layer's depth.
    depths = np.cumsum([node["bias"] is not None for node in dense])
    for node, depth in zip(dense, depths, strict=True):
        units = node["shape"][-1]
        shares = np.full(units, scale ** (1 / depths[-1]))
        shares[continuous] = 1
        operations.view(policy.parameters, node["kernel"], [node["fan_in"], units])[:] *= shares
        if node["bias"] is not None:
            operations.view(policy.parameters, node["bias"], [units])[:] *= shares**depth


def _places(actions: kinds.AnyActions) -> tuple[list[np.ndarray], list[int]]:
    """Where among the scores each discrete choice has its values, and where the numbers lie."""
    everywhere = np.arange(actions.outputs)
    if isinstance(actions, kinds.NestedActions):
        parts = [(actions.parts[path], x) for path, x in actions.split_scores(everywhere).items()]
    else:
        parts = [(actions, everywhere)]
    choices, continuous = [], list[int]()
    for part, places in parts:
        if isinstance(part, kinds.BoxActions):
            continuous += places.tolist()
        else:
            padded = places.reshape(part.padding.shape)
            choices += [row[:count] for row, count in zip(padded, part.counts, strict=True)]
    return choices, continuous


def _scale(choices: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """The largest factor that gives enough entropy. Each choice has rows of scores and of flags."""
    gaps, random_entropy = [], 0.0
    for scores, allowed in choices:
        counts = allowed.sum(axis=1)
        random_entropy += np.log(counts[counts > 1]).sum()
        masked = np.where(allowed, scores, kinds.FORBIDDEN)[counts > 1].astype(np.float64)
        gaps.append(masked - masked.max(axis=1, keepdims=True))
    for scale in np.geomspace(1, 1e-3, 32):
        if sum(_entropy(scale * each) for each in gaps) >= _ENTROPY * random_entropy:
            break
    return float(scale)


def _entropy(logits: np.ndarray) -> float:
    """The sum of the rows' entropies."""
    weights = np.exp(logits)
    totals = weights.sum(axis=1)
    return float((np.log(totals) - (weights * logits).sum(axis=1) / totals).sum())
