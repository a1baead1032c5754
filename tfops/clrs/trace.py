"""A solved batch in compact form, and its expansion to the arrays that models read.

Algorithms give a MASK_ONE probe as a node number, a CATEGORICAL one as `Coded`, and the rest
in any dtype and any shape that broadcasts. A hint may hold anything past its sample's length.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from tfops.clrs.probing import DataPoint, Features, Feedback
from tfops.clrs.specs import POINTER_TYPES, Location, Spec, Stage, Type

_NODE_AXES = {Location.GRAPH: 0, Location.NODE: 1, Location.EDGE: 2}


class Coded(NamedTuple):
    """Class numbers, and the row of values that each number stands for."""

    classes: np.ndarray
    rows: np.ndarray


def one_of(count: int, classes: np.ndarray) -> Coded:
    """Class numbers that expand to one-hot rows."""
    return Coded(classes, np.eye(count))


def in_order(nodes: int) -> np.ndarray:
    """Predecessor pointers for nodes that stand in their own order."""
    return np.maximum(np.arange(nodes) - 1, 0)


@dataclasses.dataclass(frozen=True)
class Trace:
    """Every probe of a batch, by name. `pos` and `pred_h` default to the nodes' own order."""

    nodes: int
    lengths: np.ndarray
    probes: dict[str, Any]

    def expand(self, spec: Spec, rows: np.ndarray | None = None, min_steps: int = 0) -> Feedback:
        """New dense arrays for the samples in `rows`, or for all of them."""
        probes = {"pos": np.arange(self.nodes) / self.nodes, "pred_h": in_order(self.nodes)}
        probes |= self.probes
        batch, steps = len(self.lengths), int(self.lengths.max())
        lengths = self.lengths.astype(np.int64) if rows is None else self.lengths[rows]
        live = np.arange(steps)[:, None] < lengths
        stages: dict[Stage, list[DataPoint]] = {stage: [] for stage in Stage}
        for name, (stage, location, type_) in spec.items():
            value = probes[name]
            compact, codes = value if isinstance(value, Coded) else (value, None)
            lead = (steps, batch) if stage is Stage.HINT else (batch,)
            shape = lead + (self.nodes,) * (_NODE_AXES[location] - (type_ is Type.MASK_ONE))
            if np.shape(compact) != shape:
                compact = np.broadcast_to(compact, shape)
            if rows is not None:
                compact = compact[:, rows] if stage is Stage.HINT else compact[rows]
            if stage is Stage.HINT:
                data = self._dense(compact, type_, codes, np.float64, max(steps, min_steps), live)
            else:
                dtype = np.int64 if type_ in POINTER_TYPES else np.float64
                data = self._dense(compact, type_, codes, dtype, len(compact), None)
            stages[stage].append(DataPoint(name, location, type_, data))
        features = Features(stages[Stage.INPUT], stages[Stage.HINT], lengths)
        return Feedback(features, stages[Stage.OUTPUT])

    def _dense(
        self,
        compact: np.ndarray,
        type_: Type,
        codes: np.ndarray | None,
        dtype: type,
        size: int,
        live: np.ndarray | None,
    ) -> np.ndarray:
        """The dense form, `size` long on its first axis, and zero where `live` is false."""
        shape = (size, *compact.shape[1:])
        if type_ is Type.MASK_ONE:
            dense = np.zeros((*shape, self.nodes))
            cells = np.arange(compact.size).reshape(compact.shape) * self.nodes + compact
            dense.put(cells if live is None else cells[live], 1.0)
            return dense
        if codes is None:
            dense = np.zeros(shape, dtype)
            dense[: len(compact)] = compact
        else:
            dense = np.zeros((*shape, codes.shape[1]))
            # With the default mode, `take` would fill a buffer first and then copy it.
            codes.take(compact, axis=0, out=dense[: len(compact)], mode="clip")
        if live is not None and not live.all():
            dense[: len(compact)][~live] = 0
        return dense
