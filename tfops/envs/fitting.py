"""Fits a vocabulary to random play."""

import contextlib
from typing import Any

import numpy as np

from tfops import vocab
from tfops.envs import player, spaces
from tfops.formats import arguments


def vocabulary(
    environment: Any, episodes: int = 50, *, num_quantiles: int = 32, seed: int = 0
) -> vocab.Vocabulary:
    """The edges of each element of an environment's observations, for `agents.make_encoder`.

    Actions are random, and categories get no entry.

    >>> list(vocabulary("CartPole-v1", episodes=5))
    ['observation[0]', 'observation[1]', 'observation[2]', 'observation[3]']

    Args:
        environment: A Gymnasium ID, or anything else that `factory` takes.
        episodes: How many to play.
        num_quantiles: As for `vocab.fit`.
        seed: Decides the episodes and the actions.
    """
    arguments.require_count("episodes", episodes)
    starts = [
        (int(each), None) for each in np.random.default_rng(seed).integers(2**31, size=episodes)
    ]
    with contextlib.closing(player.Player(environment, width=8)) as playing:
        seen = player.stack([e.observations for e in playing.play(None, starts) if len(e)])
        declared = playing.spaces()
    values = declared.numbers(seen) if declared.readings else spaces.elements(seen)
    return vocab.fit(values, num_quantiles) if values else vocab.Vocabulary({})
