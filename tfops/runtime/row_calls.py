"""The ways into a `RowGraph`: from a buffer, from a dict of arrays, and from Python values."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tfops.runtime import buffers
from tfops.runtime.masks import Mask
from tfops.runtime.observations import Features, Input
from tfops.runtime.one_row import RowGraph
from tfops.runtime.operations import Node
from tfops.runtime.storage import Description

# A masked array is not among them, since stacking would drop its mask.
_PLAIN_TYPES = {np.ndarray, list, tuple, int, float, bool, *np.sctypeDict.values()}


def bound(
    description: Description,
    layout: Sequence[buffers.Field],
    masks: Sequence[Mask],
    *,
    logits: bool,
) -> Callable[[buffers.Buffer], np.ndarray | int]:
    """The function from a buffer, whose fields have the inputs' types, to the one output."""
    graph = RowGraph(description["nodes"], description["parameters"], layout)
    wanted = (logits and description["logits"]) or description["outputs"][0]
    result, masks = _result(graph, wanted), () if logits else masks
    finish = result.item if result.size == 1 and result.dtype.kind in "iu" else result.copy
    given, run = graph.memory[: layout[-1].end if layout else 0], graph.run
    size = len(given)

    def decide(buffer: buffers.Buffer) -> np.ndarray | int:
        is_ready = type(buffer) is bytes and len(buffer) == size
        given[:] = buffer if is_ready else buffers.as_bytes(buffer, layout)  # type: ignore[assignment]
        run()
        for mask in masks:
            mask.require_an_action(graph.values[mask.node])
        return finish()

    return decide


class RowCalls:
    """Runs one row at a time. Each call gives None for what it cannot take."""

    def __init__(
        self, description: Description, needed: Mapping[str, Input], masks: Sequence[Mask]
    ) -> None:
        self._description, self._needed, self._masks = description, needed, masks
        # Features of one shape and type lie side by side, so that one call checks and writes them.
        self._alike: dict[Input, list[str]] = {}
        for name, spec in needed.items():
            self._alike.setdefault(spec, []).append(name)
        self._graph: RowGraph | None = None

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
            rounds = dtype.kind == "f" and stack.dtype.kind in "fiu"
            own = {(1, *shape): (1,), shape: (), (): ()}.get(stack.shape[1:])
            if own is None or batch not in (None, own) or dtype.kind == "O":
                return None
            if stack.dtype != dtype:
                if not rounds:
                    return None
                with np.errstate(over="ignore"):
                    stack = stack.astype(dtype)
            batch = own
            stacks.append(stack.tobytes())
        if batch is None:
            return None
        self._prepare()
        self._given[:] = b"".join(stacks)
        return [result.reshape(batch + result.shape).copy()[()] for result in self._run()]

    def from_values(self, values: Mapping[str, Any]) -> list[np.ndarray] | None:
        """The outputs for a Python value of each feature."""
        self._prepare()
        numbers = [values[name] for name in self._numbers]
        for at, size in self._vectors:
            if type(numbers[at]) is not list or len(numbers[at]) != size:
                return None
            numbers[at : at + 1] = numbers[at]
        try:
            self._pack(self._given, 0, *numbers)
        except (struct.error, OverflowError):
            return None
        for name, cell in self._words:
            if type(word := values[name]) is not str or len(cell) != 1:
                return None
            cell[0] = word
        return [result.copy()[()] for result in self._run()]

    def _prepare(self) -> None:
        """Makes the graph on first use, which a policy that only takes batches never pays for."""
        if self._graph:
            return
        description, needed = self._description, self._needed
        names = [name for alike in self._alike.values() for name in alike]
        self._numbers = [name for name in names if needed[name].dtype != object]
        layout = buffers.fields(self._numbers, needed, {})
        graph = RowGraph(description["nodes"], description["parameters"], layout)
        self._given = graph.memory[: layout[-1].end if layout else 0]
        codes = (f"{field.size}{buffers.struct_code(field.dtype)}" for field in layout)
        # The last comes first, so that spreading one out does not move the others.
        self._vectors = [(at, field.size) for at, field in enumerate(layout) if field.size != 1][
            ::-1
        ]
        self._pack = struct.Struct("=" + "".join(codes)).pack_into
        self._words = [(n, x.reshape(-1)) for n, x in graph.inputs.items() if x.dtype == object]
        self._results = [_result(graph, output) for output in description["outputs"]]
        self._graph = graph

    def _run(self) -> list[np.ndarray]:
        assert self._graph
        self._graph.run()
        for mask in self._masks:
            mask.require_an_action(self._graph.values[mask.node])
        return self._results


def _result(graph: RowGraph, wanted: Node) -> np.ndarray:
    return graph.values[wanted["node"]].reshape(wanted["shape"])
