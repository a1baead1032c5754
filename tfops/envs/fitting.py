"""Fits a vocabulary to random play."""

from tfops import arguments, vocab
from tfops.envs import collector, making, rows, spaces


def vocabulary(
    environment: making.Source, episodes: int = 50, *, num_quantiles: int = 32, seed: int = 0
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
    with collector.open_pool(environment) as pool:
        players = collector.Collector(pool, seed)
        played = players.collect(None, 0, episodes, min_steps=1, side_by_side=8).episodes
    seen = rows.stack([episode.observations for episode in played])
    readings = players.spaces.with_readings_of(seen).readings
    values = spaces.elements({n: seen[n] for n, each in readings.items() if not each.categories})
    return vocab.fit(values, num_quantiles) if values else vocab.Vocabulary({})
