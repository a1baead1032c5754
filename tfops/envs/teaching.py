"""Records the decisions of a user's rule, for cloning."""

import dataclasses
from collections.abc import Callable, Sequence

import gin
import numpy as np

from tfops import arguments
from tfops.envs import actions, actors, collector, making, masks, rows
from tfops.envs.spaces import Spaces
from tfops.runtime.spaces import Nest


@dataclasses.dataclass(frozen=True)
class Recording:
    """A teacher's decisions, with a row for each.

    Attributes:
        actions: In the environment's units. A Tuple or Dict action has an array for each path.
        episodes: The number of each row's episode.
        spaces: The environment's, with its mask.
    """

    features: rows.Features
    actions: np.ndarray | dict[str, np.ndarray]
    episodes: np.ndarray
    spaces: Spaces


@gin.configurable(module="tfops.envs")
def record(
    environment: making.Source,
    teacher: Callable[..., Nest] | str,
    steps: int = 10_000,
    *,
    mask: masks.Wanted = None,
    tasks: Sequence[object] | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    timeout: float | None = 600.0,
) -> Recording:
    """Plays a rule, and returns its decisions as traces for `agents.clone`.

    >>> recording = record("CartPole-v1", lambda seen: int(seen[2] > 0), steps=100)
    >>> recording.features["observation"].shape, recording.actions.shape
    ((100, 4), (100,))

    Args:
        environment: A Gymnasium ID, or anything else that `factory` takes.
        teacher: A function from an observation to an action, or its name as `module:function`.
            It also gets `info`, `mask` and `env` if it has parameters with those names.
        steps: How many decisions to record.
        mask: The mask's name. None finds it by the usual conventions, and False uses none.
        tasks: Each `reset` gets one of them, drawn at random, as `options["task"]`.
        max_steps: An episode is cut short here. By default, at the registered limit or 10,000.
        seed: Decides the episodes.
        timeout: The seconds that one step may take.
    """
    arguments.require_count("steps", steps)
    rule = actors.Rule(teacher)
    with collector.open_pool(environment, timeout=timeout) as pool:
        players = collector.Collector(pool, seed, tasks, mask=mask, max_steps=max_steps)
        played = players.collect(rule, iteration=0, episodes=4, min_steps=steps).episodes
    seen = {n: x[:steps] for n, x in rows.stack([each.decided_on for each in played]).items()}
    choices = np.concatenate([each.choices for each in played])[:steps]
    numbers = np.repeat(np.arange(len(played)), [len(each) for each in played])[:steps]
    offered = players.spaces.actions
    if isinstance(offered, actions.NestedActions):
        return Recording(seen, offered.flat_from_choices(choices), numbers, players.spaces)
    return Recording(seen, np.asarray(offered.from_choices(choices)), numbers, players.spaces)
