"""The policy that ES builds for an environment, evaluated for many sets of weights at once."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np

from tfops import encodings, runtime
from tfops.encodings import category
from tfops.envs.player import Decide, Features, scorer
from tfops.envs.spaces import Reading
from tfops.training import reservoir

# For each feature that is not a category, [elements, count] quantiles from least to greatest.
Quantiles = Mapping[str, np.ndarray]
Encode = Callable[[Features], np.ndarray]

_HIDDEN = 16
_MOST_WEIGHTS_WITH_HIDDEN = 200
_MOST_WEIGHTS = 1_000_000


@dataclasses.dataclass(frozen=True)
class Network:
    """A centred rank for each number and a column for each category, then tanh layers.

    Its weights are in the order of `agents.make_policy`, which builds the export.
    """

    readings: dict[str, Reading]
    outputs: int
    hidden: tuple[int, ...]

    @classmethod
    def of(
        cls, readings: dict[str, Reading], outputs: int, hidden: tuple[int, ...] | None
    ) -> "Network":
        """Without `hidden`, it has a hidden layer if that leaves few weights to search."""
        if hidden is None:
            small = cls(readings, outputs, (_HIDDEN,)).size <= _MOST_WEIGHTS_WITH_HIDDEN
            hidden = (_HIDDEN,) * small
        network = cls(readings, outputs, hidden)
        if network.size > _MOST_WEIGHTS:
            raise ValueError(
                f"ES searches up to {_MOST_WEIGHTS:,} weights of an environment's policy. Received "
                f"layers of {list(network.widths)}, which have {network.size:,}. Use `tfops train`."
            )
        return network

    @functools.cached_property
    def widths(self) -> tuple[int, ...]:
        return (len(self._is_rank), *self.hidden, self.outputs)

    @property
    def size(self) -> int:
        return sum((fan_in + 1) * units for fan_in, units in itertools.pairwise(self.widths))

    @property
    def fan_in(self) -> int:
        """How many values, with the bias, the output layer reads. A category counts once."""
        elements = sum(math.prod(each.shape) for each in self.readings.values())
        return (elements, *self.hidden)[-1] + 1

    @property
    def numbers(self) -> list[str]:
        """The features that have quantiles."""
        return [name for name, each in self.readings.items() if not each.categories]

    @functools.cached_property
    def _is_rank(self) -> np.ndarray:
        counts = [math.prod(each.shape) * _width(each) for each in self.readings.values()]
        return np.repeat([not each.categories for each in self.readings.values()], counts)

    def layers(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of [..., size] weights: each kernel, and its bias."""
        found, at = [], 0
        for fan_in, units in itertools.pairwise(self.widths):
            end = at + (fan_in + 1) * units
            block = weights[..., at:end].reshape(*weights.shape[:-1], fan_in + 1, units)
            found.append((block[..., :-1, :], block[..., -1, :]))
            at = end
        return found

    def exported(self, weights: np.ndarray) -> np.ndarray:
        """The weights with zeros for `layers.Category`'s missing and other values."""
        used: list[bool] = []
        for each in self.readings.values():
            unused = category.FIRST if each.categories not in (None, range(2)) else 0
            used += ([False] * unused + [True] * _width(each)) * math.prod(each.shape)
        kernel = self.layers(weights)[0][0]
        wider = np.zeros((len(used), kernel.shape[1]), np.float32)
        wider[used] = kernel
        return np.r_[wider.ravel(), weights[kernel.size :]]

    def first_weights(self, seed: int) -> np.ndarray:
        """Random hidden layers, under an output layer of zeros."""
        weights, random = np.zeros(self.size, np.float32), np.random.default_rng([seed, 0, 0])
        for kernel, bias in self.layers(weights)[:-1]:
            # With a bias of 0, tanh units could only make policies that are odd functions.
            for part in kernel, bias:
                part[:] = random.standard_normal(part.shape) / math.sqrt(len(kernel) + 1)
        return weights

    def encoder(self, quantiles: Quantiles) -> Encode:
        """A function from a batch of observations to float32 columns."""
        parts = {name: _encoder(each, quantiles.get(name)) for name, each in self.readings.items()}

        def encode(features: Features) -> np.ndarray:
            columns = [part(_rows(features[name])) for name, part in parts.items()]
            return np.concatenate(columns, axis=1) if columns[1:] else columns[0]

        return encode

    def decider(self, weights: np.ndarray, owners: np.ndarray, encode: Encode) -> Decide:
        """Episode i is played by `weights[owners[i]]`."""
        playing: list[int] = []
        layers: list[tuple[np.ndarray, np.ndarray]] = []

        def decide(features: Features, which: list[int]) -> np.ndarray:
            if which != playing:
                playing[:], layers[:] = which, self.layers(weights[owners[which]])
            values = encode(features)
            for depth, (kernel, bias) in enumerate(layers):
                # BLAS may round differently with other neighbours, or on another worker's machine.
                terms = (np.tanh(values) if depth else values)[:, :, None] * kernel
                values = np.add.reduce(terms, axis=1) + bias
            return values

        return decide

    def carried(self, weights: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Weights that act on the columns `after` a refit much as `weights` did `before`."""
        slope, shift = reservoir.lines(before[:, self._is_rank], after[:, self._is_rank])
        kernel, bias = self.layers(result := weights.copy())[0]
        bias += (shift[:, None] * kernel[self._is_rank]).sum(axis=0)
        kernel[self._is_rank] *= slope[:, None]
        return result


def given_decider(policy: runtime.Policy, weights: np.ndarray, owners: np.ndarray) -> Decide:
    """`Network.decider` for any policy that ends in a dense layer, one episode at a time."""
    copies = [policy.copy() for _ in weights]
    for copy, each in zip(copies, weights, strict=True):
        copy.set_parameters(each)
    scorers = [*map(scorer, copies)]

    def decide(features: Features, which: list[int]) -> np.ndarray:
        rows = ({n: x[at : at + 1] for n, x in features.items()} for at in range(len(which)))
        scores = (scorers[owners[i]](row, [i]) for i, row in zip(which, rows, strict=True))
        return np.concatenate([each.copy() for each in scores])

    return decide


def _rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _width(reading: Reading) -> int:
    """Columns for each element. A bit is its own column."""
    return 1 if reading.categories in (None, range(2)) else len(reading.categories or ())


def _encoder(reading: Reading, quantiles: np.ndarray | None) -> Callable[[np.ndarray], np.ndarray]:
    if quantiles is not None:
        return encodings.fused(
            [encodings.Transform.of(q, "centred") for q in quantiles], reading.dtype
        )
    if reading.categories == range(2):
        return lambda x: x.astype(np.float32)
    values = np.array(reading.categories)
    return lambda x: _rows(x[..., None] == values).astype(np.float32)
