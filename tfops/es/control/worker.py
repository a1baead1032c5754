"""The worker that plays a few policies side by side, and sketches what they see."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfops import runtime
from tfops.envs import player, spaces
from tfops.es.control import network as networks
from tfops.training import Reservoir

DEFAULT_MAX_STEPS = 10_000
_SIDE_BY_SIDE = 16
_RANDOM_STEPS = 2000
_RANDOM_EPISODES = 64
_TRIES = 5

# An empty reservoir, a seed, and the place of the first episode among all that share that seed.
Sketch = tuple[Reservoir, int, int]


class Played(NamedTuple):
    """Each episode's return and length, and a sample of their observations."""

    returns: list[float]
    lengths: list[int]
    seen: Reservoir


class Worker(player.Player):
    def __init__(self, environment: Any, mask: str | None, max_steps: int | None) -> None:
        if max_steps is None:
            with contextlib.closing(player.Player(environment)) as first:
                max_steps = first.spaces().max_steps or DEFAULT_MAX_STEPS
        super().__init__(environment, mask, max_steps, _SIDE_BY_SIDE)
        self._encoded: tuple[Any, networks.Encode] | None = None

    def explore(self, seed: int) -> tuple[spaces.Spaces, Played]:
        """Plays at random, for the first statistics and for readings that no space declares."""
        random, episodes = np.random.default_rng([seed, 0, 1]), list[player.Episode]()
        for tried, start in enumerate(random.integers(2**30, size=_RANDOM_EPISODES).tolist(), 1):
            try:
                episodes += self.play(None, [(start, None)])
            except Exception:
                if not episodes and tried == _TRIES:
                    raise
            if sum(map(len, episodes)) >= _RANDOM_STEPS:
                break
        if not any(episodes):
            raise RuntimeError(f"{len(episodes)} episodes in a row ended before any decision.")
        played, found = _summary(episodes, (Reservoir(), seed, 0)), self.spaces()
        readings = found.readings or {
            name: spaces.Reading(rows.shape[1:], _read_as(rows.dtype))
            for name, rows in sorted(played.seen.rows.items())
        }
        played.seen.rows = {n: played.seen.rows[n].astype(r.dtype) for n, r in readings.items()}
        return dataclasses.replace(found, readings=readings), played

    def compare(
        self,
        policy: tuple[networks.Network, networks.Quantiles, dict[str, spaces.Reading]] | bytes,
        weights: np.ndarray,
        episodes: Sequence[tuple[int, int]],
        sketch: Sketch | None,
    ) -> Played:
        """Each episode is a row of `weights` and a seed. Without `sketch`, nothing is sampled."""
        owners = np.array([owner for owner, _ in episodes])
        inputs: Any
        if isinstance(policy, bytes):
            given = _from_bytes(policy)
            decide, inputs = networks.given_decider(given, weights, owners), given.inputs
        else:
            network, quantiles, inputs = policy
            key = network, [each.tobytes() for each in quantiles.values()]
            if not self._encoded or self._encoded[0] != key:
                self._encoded = key, network.encoder(quantiles)
            decide = network.decider(weights, owners, self._encoded[1])
        starts = [(seed, None) for _, seed in episodes]
        return _summary(self.run(decide, starts, inputs=inputs), sketch)


_from_bytes = functools.lru_cache(1)(runtime.from_bytes)


def _read_as(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtype, np.float32) if dtype.kind == "f" else np.dtype(np.int64)


def _summary(episodes: list[player.Episode], sketch: Sketch | None) -> Played:
    """Each episode is sampled with a seed of its own, so it does not matter who plays it."""
    like, seed, first = sketch or (Reservoir(), 0, 0)
    samples = [
        like.blank().update({name: x[:-1] for name, x in each.observations.items()}, [seed, at, 2])
        for at, each in enumerate(episodes, first)
        if sketch
    ]
    seen = like.blank().merge(*samples)
    return Played([each.total for each in episodes], [*map(len, episodes)], seen)
