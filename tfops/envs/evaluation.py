"""Plays a policy and its rivals on the same fresh episodes, and compares their returns."""

import dataclasses
import math
import os
from collections.abc import Callable, Sequence

import numpy as np

from tfops import arguments, runtime
from tfops.envs import actors, collector, making, masks, statistics
from tfops.outputs import atomic
from tfops.runtime.spaces import IS_PRESENT, Nest

RANDOM = "random"
_EPISODES_AT_ONCE = 256

Contestant = atomic.StrPath | runtime.Policy | Callable[..., Nest]


@dataclasses.dataclass(frozen=True)
class Standing:
    """How one policy did. Intervals are of 95% confidence.

    Attributes:
        mean: The mean return of the episodes that finished, or NaN if none did.
        failures: How many episodes failed. `error` is the cause of the first.
        forbidden_actions: How many of its actions the mask forbade.
        difference: For a rival, how much more the evaluated policy earns in an episode. An episode
            that only one of them fails counts as the worst return that either got.
        returns: Each episode's, with NaN for a failure.
    """

    name: str
    mean: float
    interval: tuple[float, float]
    failures: int
    error: str | None
    forbidden_actions: int
    returns: np.ndarray = dataclasses.field(repr=False)
    difference: float | None = None
    difference_interval: tuple[float, float] | None = None


def evaluate(
    policy: Contestant,
    environment: making.Source,
    against: Contestant | Sequence[Contestant] = (),
    *,
    episodes: int = 100,
    mask: masks.Wanted = None,
    max_steps: int | None = None,
    seed: int = 0,
    num_workers: int = 0,
    scheduler: str | None = None,
    timeout: float | None = 600.0,
    progress: Callable[[int], object] = lambda episodes: None,
) -> list[Standing]:
    """Plays episodes that no training has met. Returns the policy's `Standing`, then each rival's.

    >>> ours, theirs = evaluate(lambda seen: int(seen[3] > 0), "CartPole-v1", "random", episodes=20)
    >>> ours.mean > 100, theirs.difference_interval[0] > 0
    (True, True)

    Args:
        policy: An export's folder, a `runtime.Policy`, "random", or a function as `record` takes.
        environment: A Gymnasium ID, or anything else that `factory` takes.
        against: Its rivals, of the same kinds. Each plays the same seeds.
        episodes: How many each plays.
        mask: The mask's name, or False for none. By default it is the policy's, or else is found
            by the usual conventions. Random play keeps to it.
        max_steps: An episode is cut short here. By default, at the registered limit or 10,000.
        seed: Decides the episodes.
        num_workers: Local processes that play episodes. With 0, this process does.
        scheduler: The address of a Dask scheduler, whose cluster then plays them.
        timeout: The seconds that one step may take, or with workers one batch of episodes.
        progress: Called with the number of episodes played so far, by all.
    """
    arguments.require_count("episodes", episodes)
    given = [policy, *(against if isinstance(against, list | tuple) else [against])]
    playing = [_actor(each) for each in given]
    exports = [each.policy for each in playing if isinstance(each, actors.Exported)]
    if mask is None:
        mask = next((each.mask for each in exports if each.mask), None)
    factory = making.of(environment)
    if factory.max_length is None:
        factory = dataclasses.replace(factory, max_length=_room_for_sequences(exports))
    standings: list[Standing] = []
    with collector.open_pool(
        factory, num_workers=num_workers, scheduler=scheduler, timeout=timeout
    ) as pool:
        players = collector.Collector(pool, seed, mask=mask, max_steps=max_steps)
        starts = players.starts(collector.EVALUATION, episodes)
        for contestant, actor in zip(given, playing, strict=True):
            returns, errors, forbidden = list[float](), list[str](), 0
            for at in range(0, episodes, _EPISODES_AT_ONCE):
                played = players.score(actor, starts[at : at + _EPISODES_AT_ONCE], width=8, every=0)
                returns += [episode.total for episode in played]
                errors += [episode.error for episode in played if episode.error]
                forbidden += sum(episode.forbidden for episode in played)
                progress(len(standings) * episodes + len(returns))
            ours = standings[0] if standings else None
            standings.append(_standing(contestant, np.array(returns), errors, forbidden, ours))
    return standings


def _actor(contestant: Contestant) -> actors.Actor:
    if isinstance(contestant, runtime.Policy):
        return actors.Exported(contestant)
    if not isinstance(contestant, str | os.PathLike):
        return actors.Rule(contestant)
    if contestant == RANDOM:
        return actors.of(None)
    text = os.fspath(contestant)
    is_folder = os.path.exists(text) or ":" not in text
    return actors.Exported(runtime.load(contestant)) if is_folder else actors.Rule(text)


def _room_for_sequences(exports: Sequence[runtime.Policy]) -> int | None:
    inputs = [pair for each in exports for pair in each.inputs.items()]
    lengths = [math.prod(spec.shape) for name, spec in inputs if name.endswith(IS_PRESENT)]
    return max(lengths, default=None)


def _standing(
    who: Contestant, returns: np.ndarray, errors: list[str], forbidden: int, ours: Standing | None
) -> Standing:
    """`ours` is the evaluated policy's standing, if this is a rival's."""
    is_path = isinstance(who, str | os.PathLike)
    name = str(who if is_path else getattr(who, "__name__", type(who).__name__))
    own = statistics.mean_of(returns)
    first_error = errors[0] if errors else None
    if ours is None and not own.episodes:
        raise ValueError(f"{name} failed in every episode. {first_error}")
    found = Standing(name, own.mean, own.interval(), len(errors), first_error, forbidden, returns)
    if ours is None or not own.episodes:
        return found
    lead = statistics.difference(ours.returns, returns)
    return dataclasses.replace(found, difference=lead.mean, difference_interval=lead.interval())
