"""Random problems, a batch at a time, as the arguments of the algorithms.

The distributions are CLRS-30's. Numbers are drawn in the order in which dm-clrs 2.0.3 draws
them, sample after sample, so one seed gives the same problems in both.
"""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from tfops.clrs.geometry import turn
from tfops.clrs.strings import ALPHABET

Batch = tuple[np.ndarray, ...]

DENSE, SPARSE = 0.5, 0.2
COMMUNITIES = 4
_REWIRING = 0.01


@dataclasses.dataclass(frozen=True)
class Source:
    """A random stream, and the size and options of the problems to draw from it."""

    # Unlike a Generator, a RandomState gives the same numbers in every NumPy release.
    rng: np.random.RandomState
    length: int
    p: tuple[float, ...] = ()
    length_needle: int | None = None

    def edge_chance(self, default: float) -> float:
        return self.p[self.rng.randint(len(self.p))] if self.p else default


Draw = Callable[[Source, int], Batch]


def _each(count: int, draw_one: Callable[[], tuple]) -> Batch:
    return tuple(map(np.array, zip(*(draw_one() for _ in range(count)), strict=True)))


def keys(source: Source, count: int) -> Batch:
    return (source.rng.random_sample((count, source.length)),)


def signed_keys(source: Source, count: int) -> Batch:
    return (source.rng.uniform(-1, 1, (count, source.length)),)


def sorted_keys_and_target(source: Source, count: int) -> Batch:
    values = source.rng.random_sample((count, source.length + 1))
    return np.sort(values[:, :-1]), values[:, -1]


def intervals(source: Source, count: int) -> Batch:
    ends = source.rng.random_sample((count, 2, source.length))
    return ends.min(axis=1), ends.max(axis=1)


def deadlines_and_weights(source: Source, count: int) -> Batch:
    rng, n = source.rng, source.length
    return _each(count, lambda: (rng.randint(1, n + 1, n), rng.random_sample(n)))


def search_frequencies(source: Source, count: int) -> Batch:
    """The chances of `length` keys, and of the gaps around them."""
    chances = source.rng.random_sample((count, 2 * source.length + 1))
    chances /= chances.sum(axis=1, keepdims=True)
    return chances[:, : source.length], chances[:, source.length :]


def two_strings(source: Source, count: int) -> Batch:
    n = source.length
    return source.rng.randint(ALPHABET, size=(count, n)), np.full(count, n - n // 2)


def text_and_pattern(source: Source, count: int) -> Batch:
    """The pattern is always written into the text, though it may also occur earlier."""
    rng, n = source.rng, source.length
    wanted = source.length_needle or max(n // 5, 1)

    def draw_one() -> tuple[np.ndarray, int]:
        size = wanted if wanted > 0 else rng.randint(1, 1 - wanted)
        letters = rng.randint(ALPHABET, size=n)
        pattern, text = letters[:size], letters[size:]
        start = rng.randint(len(text) - size)
        text[start : start + size] = pattern
        return np.concatenate([text, pattern]), len(text)

    return _each(count, draw_one)


def two_segments(source: Source, count: int) -> Batch:
    """Ends in the unit square, drawn again until half of the pairs cross on average."""
    rng = source.rng

    def draw_one() -> tuple[list[float], list[float]]:
        wanted = rng.binomial(1, 0.5)
        while True:
            x, y = rng.random_sample((2, 4)).tolist()
            cross = (
                turn(x, y, 0, 1, 2) * turn(x, y, 0, 1, 3) < 0
                and turn(x, y, 2, 3, 0) * turn(x, y, 2, 3, 1) < 0
            )
            if cross == wanted:
                return x, y

    return _each(count, draw_one)


def points_in_disc(source: Source, count: int) -> Batch:
    """Uniform in a disc of radius 2."""
    values = source.rng.random_sample((count, 2, source.length))
    angle = 2 * np.pi * values[:, 0]
    radius = 2 * np.sqrt(values[:, 1])
    return radius * np.cos(angle), radius * np.sin(angle)


def _coins(rng: np.random.RandomState, chance: float, n: int) -> np.ndarray:
    return rng.binomial(1, chance, (n, n)).astype(bool)


def _renumbered(rng: np.random.RandomState, edges: np.ndarray) -> np.ndarray:
    order = rng.permutation(len(edges))
    return edges.take(order, axis=0).take(order, axis=1)


@dataclasses.dataclass(frozen=True)
class Graphs:
    """Erdős-Rényi graphs. An undirected edge needs the coins of both directions to come up."""

    chance: float
    directed: bool = False
    acyclic: bool = False
    weighted: bool = False
    rooted: bool = False

    def __call__(self, source: Source, count: int) -> Batch:
        rng, n = source.rng, source.length
        forward = ~np.tri(n, dtype=bool)

        def draw_one() -> tuple:
            edges = _coins(rng, source.edge_chance(self.chance), n)
            if self.acyclic:
                edges = _renumbered(rng, edges & forward)
            weights = rng.random_sample((n, n)) if self.weighted else 1.0
            return edges, weights, rng.randint(n) if self.rooted else 0

        edges, weights, roots = _each(count, draw_one)
        if not self.directed:
            edges = edges & edges.mT
            weights = np.sqrt(weights * weights.mT + 1e-3) if self.weighted else weights
        graphs = edges * weights if self.weighted else edges
        return (graphs, roots) if self.rooted else (graphs,)


def communities(source: Source, count: int) -> Batch:
    """Four directed graphs, with a few edges flipped, but none back to an earlier community."""
    rng, n = source.rng, source.length
    bounds = [part * (n // COMMUNITIES) for part in range(COMMUNITIES)] + [n]
    community = np.repeat(range(COMMUNITIES), np.diff(bounds))
    may_flip = community[:, None] <= community

    def draw_one() -> tuple[np.ndarray]:
        chance = source.edge_chance(DENSE)
        edges = np.zeros((n, n), bool)
        for low, high in itertools.pairwise(bounds):
            edges[low:high, low:high] = _coins(rng, chance, high - low)
        return (_renumbered(rng, edges ^ (_coins(rng, _REWIRING, n) & may_flip)),)

    return _each(count, draw_one)
