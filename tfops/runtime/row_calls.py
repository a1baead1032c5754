"""The ways into a `RowGraph` from a dict: of arrays, and of Python values."""

import functools
import math
import struct
from collections.abc import Mapping, Sequence

import numpy as np

from tfops.runtime import buffers
from tfops.runtime.masks import Mask
from tfops.runtime.observations import Features, Input
from tfops.runtime.one_row import RowGraph
from tfops.runtime.storage import Description

# A masked array is not among them, since stacking would drop its mask.
_PLAIN_TYPES = {np.ndarray, list, tuple, int, float, bool, *np.sctypeDict.values()}


class RowCalls:
    """Runs one row at a time. Each call gives None for what it cannot take."""

    def __init__(
        self, description: Description, needed: Mapping[str, Input], masks: Sequence[Mask]
    ) -> None:
        self._description = description
        self._masks = masks
        # Features of one shape and type lie side by side, so that one call checks and writes them.
        self._alike: dict[Input, list[str]] = {}
        for name, spec in needed.items():
            self._alike.setdefault(spec, []).append(name)
        names = [name for alike in self._alike.values() for name in alike]
        self._numbers = [name for name in names if needed[name].dtype != object]
        self._record = buffers.record_type(self._numbers, needed, {})
        fields = [self._record[name] for name in self._numbers]
        codes = (f"{field.shape[0]}{buffers.struct_code(field.base)}" for field in fields)
        self._pack = struct.Struct("=" + "".join(codes)).pack_into
        self._vectors = [
            (at, each.shape[0]) for at, each in enumerate(fields) if each.shape != (1,)
        ]

    def from_arrays(self, features: Features) -> list[np.ndarray] | None:
        """The outputs for one observation, or a batch of one, whose values need no conversion."""
        batch, stacks = None, []
        for (shape, dtype), names in self._alike.items():
            try:
                if np.size(features[names[0]]) != math.prod(shape):
                    return None
                values = [features[name] for name in names]
                if not _PLAIN_TYPES.issuperset(map(type, values)):
                    return None
                stack = np.array(values)
            except (KeyError, ValueError):
                return None
            own = {(1, *shape): (1,), shape: (), (): ()}.get(stack.shape[1:])
            if own is None or batch not in (None, own) or dtype.kind == "O":
                return None
            if stack.dtype != dtype:
                if dtype.kind != "f" or stack.dtype.kind not in "fiu":
                    return None
                with np.errstate(over="ignore"):
                    stack = stack.astype(dtype)
            batch = own
            stacks.append(stack.tobytes())
        if batch is None:
            return None
        self._graph.given[:] = b"".join(stacks)
        self._graph.run()
        return [result.reshape(batch + result.shape).copy()[()] for result in self._graph.outputs]

    def from_values(self, values: Features) -> list[np.ndarray] | None:
        """The outputs for a Python value of each feature."""
        graph = self._graph
        numbers = [values[name] for name in self._numbers]
        # The last comes first, so that spreading one out does not move the others.
        for at, size in reversed(self._vectors):
            if type(numbers[at]) is not list or len(numbers[at]) != size:
                return None
            numbers[at : at + 1] = numbers[at]
        try:
            self._pack(graph.given, 0, *numbers)
        except (struct.error, OverflowError):
            return None
        for name, cell in graph.words.items():
            if type(word := values[name]) is not str or len(cell) != 1:
                return None
            cell[0] = word
        graph.run()
        return [result.copy()[()] for result in graph.outputs]

    @functools.cached_property
    def _graph(self) -> RowGraph:
        """Made on first use, so that a policy that only takes batches never pays for it."""
        return RowGraph(self._description, self._record, self._masks)
