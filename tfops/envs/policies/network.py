"""The one description of a policy's network.

`nodes.build` makes its runtime form, `population.Population` plays that under many sets of
weights for ES, and `agents.networks.build` makes its Keras and TF-Agents form. All three hold
the weights in the order of `Network.layers`.
"""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfops import arguments, encodings
from tfops.encodings import category
from tfops.envs import spaces
from tfops.envs.actions import Actions, AnyActions
from tfops.envs.policies import columns

Features = Mapping[str, np.ndarray]

ACTIVATIONS = ("relu", "tanh")


class Layer(NamedTuple):
    """A dense layer. One that `pools` has a second kernel, for the mean of the candidates."""

    fan_in: int
    units: int
    activation: str | None
    pools: bool = False

    @property
    def size(self) -> int:
        return (self.fan_in * (1 + self.pools) + 1) * self.units


class Weights(NamedTuple):
    """A layer's part of the flat weights, in the order in which they lie there."""

    kernel: np.ndarray
    bias: np.ndarray
    pool_kernel: np.ndarray


@dataclasses.dataclass(frozen=True)
class Network:
    """Encoded features, then dense layers that give a score for each of the actions' outputs.

    A flat network reads all the columns at once. One with `candidates` is a scorer that they all
    share, as in `layers.CandidateScorer`: it reads one candidate's columns and those that belong
    to no candidate, and its last hidden layer also reads the mean over the allowed candidates.

    Attributes:
        readings: The policy's inputs, in name order. The mask is one of them, and has no columns.
        encoding: One of `columns.ENCODINGS`, for each feature that is not a category.
        pooled: The features whose elements share their edges.
        candidates: The features with an element, or a row, for each action.
    """

    readings: Mapping[str, spaces.Reading]
    actions: AnyActions
    hidden: tuple[int, ...]
    activation: str = "tanh"
    encoding: str = "centred"
    mask: str | None = None
    pooled: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "readings", dict(sorted(self.readings.items())))
        object.__setattr__(self, "hidden", arguments.widths(self.hidden))
        arguments.require_choice("activation", self.activation, ACTIVATIONS)
        arguments.require_choice("encoding", self.encoding, columns.ENCODINGS)

    @classmethod
    def of(
        cls,
        readings: Mapping[str, spaces.Reading],
        actions: AnyActions,
        hidden: Sequence[int] = (),
        *,
        activation: str = "tanh",
        encoding: str | None = None,
        mask: str | None = None,
        pooled: bool | Sequence[str] | None = None,
        shared: bool | None = None,
    ) -> "Network":
        """Finds the candidates.

        Args:
            encoding: By default "magnitude" for a shared scorer, and otherwise "centred".
            pooled: By default, the features with an element for each action of the mask. If it
                is given, no other feature is a candidate's.
            shared: Whether candidates share a scorer. By default they do if there is a mask.
        """
        if mask is not None:
            arguments.require_known("`mask`", [mask], readings)
        count = actions.count if isinstance(actions, Actions) else 0
        like_mask = [name for name, each in readings.items() if math.prod(each.shape) == count]
        eligible = [name for name, each in readings.items() if _has_rows(each.shape, count)]
        if pooled is None:
            sharing = like_mask if mask is not None or shared else []
        else:
            sharing = _names(pooled, readings)
            eligible = [name for name in eligible if name in sharing]
        candidates = [name for name in eligible if name != mask]
        if shared and not candidates:
            raise ValueError(
                "A shared scorer needs one discrete action, and a feature with an element or a "
                f"row for each choice. Received {actions}, and features of the shapes "
                f"{ {name: list(each.shape) for name, each in readings.items()} }."
            )
        if shared is False or (shared is None and mask is None):
            candidates = []
        encoding = encoding or ("magnitude" if candidates else "centred")
        groups = tuple(sorted(sharing)), tuple(sorted(candidates))
        return cls(readings, actions, arguments.widths(hidden), activation, encoding, mask, *groups)

    @property
    def numbers(self) -> list[str]:
        """The features that are encoded by their edges."""
        return [n for n, each in self.readings.items() if not each.categories and n != self.mask]

    @property
    def kind(self) -> str:
        return "shared" if self.candidates else "flat"

    def fitted_beside(self, ops: Collection[str]) -> list[str]:
        """The features to fit edges to, where those in `ops` have layers that may need some."""
        return [name for name in self.readings if name in self.numbers or name in ops]

    def entries(
        self, rows: Features, names: Collection[str] | None = None
    ) -> dict[str, np.ndarray]:
        """The values to fit each entry of a vocabulary to, for `names` or else all `numbers`.

        A scorer reads only the allowed candidates, so the others, often padding, are left out.
        """
        found: dict[str, np.ndarray] = {}
        for name in self.numbers if names is None else names:
            if name not in self.candidates:
                found |= spaces.elements({name: rows[name]}, {name} & {*self.pooled})
                continue
            by_candidate = rows[name].reshape(len(rows[name]), self.actions.outputs, -1)
            values = _allowed_rows(by_candidate, rows, self.mask)
            if name in self.pooled or values.shape[1] == 1:
                found[name] = values.ravel()
            else:
                found |= {columns.column_entry(name, at): x for at, x in enumerate(values.T)}
        return found

    def encodings(self, edges: columns.Edges) -> dict[str, list[encodings.Encoding]]:
        """For each feature, one encoding for all its elements, or one for each."""
        return {
            name: [encodings.Zeros()]
            if name == self.mask
            else columns.default_encodings(name, reading, edges, self.encoding)
            for name, reading in self.readings.items()
        }

    @functools.cached_property
    def widths(self) -> dict[str, int]:
        """Each feature's columns, for an encoding whose number does not depend on the edges."""
        defined = self.encodings(dict.fromkeys(self.numbers, [0.0]))
        return {
            name: math.prod(self.readings[name].shape) * len(each.outputs)
            for name, (each,) in defined.items()
        }

    def selection(self, widths: Mapping[str, int] | None = None) -> np.ndarray:
        """Which columns the first layer reads: [candidates, fan-in], or all of them if flat.

        A candidate's own columns come first. `widths` stands in for those of `encoding`.
        """
        widths = self.widths if widths is None else widths
        if not self.candidates:
            return np.arange(sum(widths.values()))
        own, common, start, count = [], [], 0, self.actions.outputs
        for name, width in widths.items():
            positions = np.arange(start, start + width)
            start += width
            if name not in (*self.candidates, self.mask):
                common.append(np.tile(positions, (count, 1)))
            elif width % count:
                raise ValueError(
                    f"Feature {name!r} must have as many columns for each of {count} candidates. "
                    f'Its layer gives {width} in all. Change the layer, or pass network="flat".'
                )
            else:
                own.append(positions.reshape(count, width // count))
        return np.hstack([*own, *common])

    def first_inputs(
        self, encoded: np.ndarray, rows: Features, widths: Mapping[str, int] | None = None
    ) -> np.ndarray:
        """What the first layer reads of the `encoded` rows: a row for each allowed candidate."""
        if not self.candidates:
            return encoded
        return _allowed_rows(encoded[:, self.selection(widths)], rows, self.mask)

    @functools.cached_property
    def layers(self) -> list[Layer]:
        """The dense layers, in the order of their weights."""
        fan_ins = self.selection().shape[-1], *self.hidden
        found = [
            Layer(fan_ins[depth], units, self.activation) for depth, units in enumerate(self.hidden)
        ]
        if not self.candidates:
            return [*found, Layer(fan_ins[-1], self.actions.outputs, None)]
        if found:
            found[-1] = found[-1]._replace(pools=True)
        return [*found, Layer(fan_ins[-1], 1, None)]

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(layer.size for layer in self.layers)

    def split(self, weights: np.ndarray) -> list[Weights]:
        """Views of the flat `weights`, for each layer. Without a pool, its kernel has no rows."""
        found, start = [], 0
        for layer in self.layers:
            block = weights[start : start + layer.size].reshape(-1, layer.units)
            found.append(
                Weights(block[: layer.fan_in], block[layer.fan_in], block[layer.fan_in + 1 :])
            )
            start += layer.size
        return found

    def first_weights(self, seed: int) -> np.ndarray:
        """Random weights whose scores start near 0, so that a new policy tries every action."""
        weights = np.zeros(self.size, np.float32)
        random = np.random.default_rng([seed, 0])
        for layer, (kernel, _, _) in zip(self.layers, self.split(weights), strict=True):
            variance = (1.0 if layer.activation else 1e-3) / max(layer.fan_in, 1)
            kernel[:] = random.normal(0, math.sqrt(variance), kernel.shape)
        return weights

    @functools.cached_property
    def live_weights(self) -> np.ndarray:
        """Marks all weights but those for a category's missing and unknown values.

        No observation within an environment's space has such a value, so ES need not search them.
        """
        live_columns = []
        for name, reading in self.readings.items():
            own = np.ones(self.widths[name], bool).reshape(math.prod(reading.shape), -1)
            if reading.categories and own.shape[1] > 1:
                own[:, : category.FIRST] = False
            live_columns.append(own.ravel())
        read = np.concatenate(live_columns)[np.atleast_2d(self.selection())[0]]
        live = np.ones(self.size, bool)
        kernel, _, pool_kernel = self.split(live)[0]
        kernel[~read] = False
        pool_kernel[~read[: len(pool_kernel)]] = False
        return live

    def absorbed(self, weights: np.ndarray, slopes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Weights that act alike when each of `first_inputs`, x, becomes (x - shift) / slope."""
        result = weights.copy()
        kernel, bias, pool_kernel = self.split(result)[0]
        absorb([kernel, pool_kernel] if len(pool_kernel) else [kernel], bias, slopes, shifts)
        return result


def readings_of(rows: Features) -> dict[str, spaces.Reading]:
    """The shapes and types of one row of a batch."""
    return {name: spaces.Reading(x.shape[1:], x.dtype) for name, x in sorted(rows.items())}


def is_shared(network: object) -> bool | None:
    """Reads the trainers' argument `network` as `Network.of` takes it. None leaves it open."""
    if hasattr(network, "layers"):
        raise ValueError(
            "`network` must be a function that builds new layers, as in "
            f"`lambda x: Sequential([...])(x)`. Received a {type(network).__name__} model."
        )
    if network is None or callable(network):
        return None
    arguments.require_choice("network", network, ("flat", "shared"))
    return network == "shared"


def _allowed_rows(values: np.ndarray, rows: Features, mask: str | None) -> np.ndarray:
    """Of [rows, candidates, width] values, a row for each candidate that the mask allows."""
    if mask is None:
        return values.reshape(-1, values.shape[-1])
    return values[rows[mask].reshape(len(values), -1) != 0]


def absorb(
    kernels: Sequence[np.ndarray], bias: np.ndarray, slopes: np.ndarray, shifts: np.ndarray
) -> None:
    """Changes a layer in place, so that it acts alike when an input x is (x - shift) / slope."""
    for kernel in kernels:
        bias += (shifts[:, None] * kernel).sum(axis=0)
        kernel *= slopes[:, None]


def _has_rows(shape: tuple[int, ...], count: int) -> bool:
    """Whether an array has `count` elements, or is a matrix of `count` rows."""
    return math.prod(shape) == count or (shape[-2:-1] == (count,) and math.prod(shape[:-2]) == 1)


def _names(pooled: bool | Sequence[str], readings: Collection[str]) -> list[str]:
    if isinstance(pooled, bool):
        return list(readings) if pooled else []
    names = [pooled] if isinstance(pooled, str) else list(pooled)
    arguments.require_known("`pooled`", names, readings)
    return names
