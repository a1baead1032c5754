"""One decision from one buffer of features, in as few NumPy calls as possible.

A call costs about as much as the arithmetic on a whole observation, so the usual policy
(an encoder of int64 features, dense layers, the largest score) gets a path of its own.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfops.runtime import chain, features, observations, operations
from tfops.runtime.elementwise import ELEMENTWISE
from tfops.runtime.observations import Input
from tfops.runtime.windows import Windows

Decide = Callable[[Any], Any]


class Field(NamedTuple):
    """One feature in a buffer."""

    name: str
    dtype: np.dtype
    size: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.size * self.dtype.itemsize


def fields(
    layout: Iterable[str | tuple[str, Any, Any]],
    inputs: Mapping[str, Input],
    needed: Mapping[str, Input],
) -> list[Field]:
    """Places each entry of `layout` in the buffer, and checks it against the policy."""
    placed: dict[str, Field] = {}
    offset = 0
    for entry in layout:
        if isinstance(entry, str):
            name, (shape, dtype) = entry, inputs.get(entry, Input((), np.dtype(np.int64)))
        else:
            name, dtype, shape = entry
        if name in placed:
            raise ValueError(f"A buffer holds each feature once. Received {name!r} twice.")
        field = placed[name] = Field(name, np.dtype(dtype), int(np.prod(shape)), offset)
        offset = field.end
        if name in needed and field.size != math.prod(needed[name].shape):
            raise ValueError(
                f"Feature {name!r} must have shape {list(needed[name].shape)}. Received {shape}."
            )
    for name in needed:
        if name not in placed:
            raise observations.missing_feature(name, placed.keys() - inputs.keys())
    return list(placed.values())


def _as_bytes(buffer: Any, layout: Sequence[Field]) -> bytes:
    """Checks a buffer. An array's values are converted if all fields have one type."""
    dtypes, size = {field.dtype for field in layout}, layout[-1].end if layout else 0
    if isinstance(buffer, np.ndarray | list | tuple) and len(dtypes) == 1:
        buffer = observations.exactly(buffer, layout[0].dtype, "of the buffer")
    content = memoryview(buffer).tobytes()
    if len(content) != size:
        raise ValueError(
            f"The {len(layout)} bound features take {size} bytes. Received {len(content)}."
        )
    return content


def bind_any(layout: Sequence[Field], needed: Mapping[str, Input], policy: Decide) -> Decide:
    """Cuts the buffer into features, for any policy."""
    read = [(field, needed[field.name].shape) for field in layout if field.name in needed]

    def decide(buffer: Any) -> Any:
        content = _as_bytes(buffer, layout)
        action = policy(
            {
                f.name: np.frombuffer(content, f.dtype, f.size, f.offset).reshape(shape)
                for f, shape in read
            }
        )
        single = isinstance(action, np.ndarray | np.generic) and action.size == 1
        return action.item() if single and action.dtype.kind in "iu" else action

    return decide


class Chain(chain.Chain):
    """The usual policy, with its fast way to decide."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        super().__init__(description)
        self.parameters: np.ndarray = description["parameters"]

    @classmethod
    def find(cls, description: Mapping[str, Any]) -> "Chain | None":
        """The chain that a description amounts to, if it does."""
        try:
            return cls(description)
        except NotImplementedError:
            return None

    @functools.cached_property
    def _windows(self) -> Windows:
        return Windows(features.Encoder(self.features))

    def bind(self, layout: Sequence[Field], *, logits: bool) -> Decide | None:
        """Returns None unless every field is int64."""
        if any(field.dtype != np.int64 for field in layout):
            return None
        raw = memoryview(bytearray(layout[-1].end))
        values = np.frombuffer(raw, np.int64)
        places = {f.name: range(f.offset // 8, f.end // 8) for f in layout}
        encode, x = self._windows.bind(values, [places[name] for name in self.names])
        steps = []
        for layer in self.layers:
            calls, x = _dense_calls(layer, self.parameters, x)
            steps += calls
        scores = x[:-1]
        largest, int64 = scores.argmax, values.dtype
        first_action = None if logits else self.first_action
        shape = self.shape if self.first_action is None else scores.shape

        def decide(buffer: Any) -> Any:
            if type(buffer) is bytes and len(buffer) == len(raw):
                raw[:] = buffer
            elif (
                type(buffer) is np.ndarray
                and buffer.dtype is int64
                and buffer.shape == values.shape
            ):
                values[:] = buffer
            else:
                raw[:] = _as_bytes(buffer, layout)
            encode()
            for step in steps:
                step()
            if first_action is None:
                return scores.reshape(shape).copy()
            return int(largest()) + first_action

        return decide


def _dense_calls(
    layer: operations.Node, parameters: np.ndarray, x: np.ndarray
) -> tuple[list[Callable[[], object]], np.ndarray]:
    """The calls that compute a layer from `x`, and its output. Both end in an extra 1."""
    fan_in, units = layer["fan_in"], layer["shape"][-1]
    output = np.ones(units + 1, np.float32)
    y = output[:-1]
    calls: list[Callable[[], object]]
    if layer["bias"] == layer["kernel"] + fan_in * units:
        # A bias that follows its kernel is the row that the extra 1 multiplies.
        weights = operations.view(parameters, layer["kernel"], [fan_in + 1, units])
        calls = [functools.partial(x.dot, weights, y)]
    else:
        kernel = operations.view(parameters, layer["kernel"], [fan_in, units])
        calls = [functools.partial(x[:-1].dot, kernel, y)]
        if layer["bias"] is not None:
            bias = operations.view(parameters, layer["bias"], [units])
            calls.append(functools.partial(np.add, y, bias, y))
    if layer["activation"] == "Relu":
        calls.append(functools.partial(np.maximum, y, np.zeros_like(y), out=y))
    elif layer["activation"]:
        activation = np.errstate(all="ignore")(lambda: ELEMENTWISE[layer["activation"]](y))
        calls.append(lambda: np.copyto(y, activation()))
    return calls, output
