"""The worker that plays episodes, for every trainer and for evaluation."""

import bdb
import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tfops.envs import actors, environments, making, masks, watchdog
from tfops.envs.actions import Actions, MultiActions
from tfops.envs.actors import Start
from tfops.envs.environments import Environment, UnusableError
from tfops.envs.rows import Features, Layout, Row
from tfops.envs.spaces import Reading, Spaces
from tfops.runtime.spaces import Nest, TooLongError
from tfops.workers.pool import describe

_NONE = np.zeros(0)


@dataclasses.dataclass(frozen=True)
class Episode:
    """An episode of n steps.

    Attributes:
        total: Its return, or NaN if it failed.
        observations: n + 1 rows. The last is where the episode was cut short, and counts
            only if the last discount is not 0. Empty for n = 0.
        choices: Each action in the network's units, as `envs.actions` defines them.
        nans: For each feature that held NaN, the number of observations in which it did.
        error: Why it failed. A failed episode has no steps.
        is_refusal: Whether the failure is of a kind that must end the run.
    """

    length: int = 0
    total: float = 0.0
    observations: Features = dataclasses.field(default_factory=dict)
    choices: np.ndarray = dataclasses.field(default_factory=lambda: _NONE)
    rewards: np.ndarray = dataclasses.field(default_factory=lambda: _NONE)
    discounts: np.ndarray = dataclasses.field(default_factory=lambda: _NONE)
    nans: dict[str, int] = dataclasses.field(default_factory=dict)
    error: str | None = None
    is_refusal: bool = False

    def __len__(self) -> int:
        return self.length

    def thinned(self, every: int, seed: int) -> "Episode":
        """Its totals, with one observation in `every`, or with none for 0."""
        kept = slice(seed % every, self.length, every) if every else slice(0)
        sample = {name: rows[kept].copy() for name, rows in self.observations.items()}
        return Episode(self.length, self.total, sample, nans=self.nans)


def failed(error: Exception) -> Episode:
    if isinstance(error, bdb.BdbQuit):
        raise error
    if isinstance(error, UnusableError | TooLongError):
        return Episode(total=math.nan, error=str(error), is_refusal=True)
    return Episode(total=math.nan, error=describe(error, __file__))


class Seat:
    """One copy of the environment, and the episode that is under way in it."""

    def __init__(self, environment: Environment, spaces: Spaces, layout: Layout) -> None:
        self.environment, self._spaces, self._layout = environment, spaces, layout

    def begin(self, index: int, start: Start) -> bool:
        """Starts the episode at `index` among the starts, and says if it has a decision."""
        self.index = index
        self.rows: list[Row] = []
        self.choices: list[Nest] = []
        self.rewards: list[float] = []
        self.discounts: list[float] = []
        observation = self.environment.start(start.seed, start.task)
        if observation is not None:
            self._observe(observation)
        return observation is not None

    def step(self, choice: Nest, action: Nest) -> bool:
        """Takes an action, and says if the episode is over."""
        observation, reward, discount, last = self.environment.advance(action)
        if not math.isfinite(reward):
            raise ValueError(f"A reward must be finite. Received {reward}.")
        self.choices.append(choice)
        self.rewards.append(reward)
        self.discounts.append(discount)
        if last and not discount:
            self.rows.append(self.rows[-1])
        else:
            self._observe(observation, is_last=last)
        return last or len(self.rewards) == self._spaces.max_steps

    def _observe(self, observation: Nest, is_last: bool = False) -> None:
        self.observation, given = observation, self._layout.named(observation)
        if self._spaces.mask and (place := self._spaces.mask_place):
            try:
                mask = masks.read(self.environment, observation, place)
            except UnusableError:
                if not is_last:
                    raise
                mask = np.ones(self._spaces.actions.mask_size, np.int64)  # No action follows.
            given = given | {self._spaces.mask: mask}
        self.rows.append(self._layout.pack(given))

    def episode(self) -> Episode:
        seen, rewards, nans = self._layout.batch(self.rows), np.array(self.rewards), {}
        for name, values in seen.items():
            if values.dtype.kind == "f" and np.isnan(values).any():
                nans[name] = int(np.isnan(values[:-1]).reshape(len(rewards), -1).any(axis=1).sum())
        choices, discounts = np.array(self.choices), np.array(self.discounts)
        return Episode(len(rewards), float(rewards.sum()), seen, choices, rewards, discounts, nans)


class Player:
    """Plays the episodes of a call side by side, so that one batch through a policy serves all.

    Each has a copy of the environment to itself. An episode that fails is lost alone, and its
    copy is replaced.

    Args:
        environment: Anything that `factory` takes.
        timeout: The seconds that one `reset` or `step` may take.
        in_trainer: Whether it plays in the trainer's own process, where no pool can end it.
    """

    def __init__(
        self, environment: making.Source, timeout: float | None = None, in_trainer: bool = False
    ) -> None:
        self._factory = making.of(environment)
        self._watchdog = watchdog.Watchdog(timeout, from_outside=in_trainer and timeout is not None)
        self._copies: list[Environment] = []

    def name(self) -> str:
        return self._factory.name

    def describe(self, mask: masks.Wanted, start: Start) -> Spaces | Episode:
        """The spaces, checked by one random step. Or an episode that failed or had no step."""
        with self._watchdog.watching():
            try:
                environment = self._copies[0] if self._copies else self._open()
            except Exception as error:
                cause = f"The environment could not start. {describe(error, __file__)}"
                return failed(UnusableError(cause))
            try:
                if (observation := environment.start(start.seed, start.task)) is None:
                    return Episode()
                spaces = masks.find(environment, observation, mask, self._factory.max_length)
            except Exception as error:
                self._discard(environment)
                return failed(error)
        if self._factory.wrappers:  # A wrapper may change the rewards.
            spaces = dataclasses.replace(spaces, threshold=None)
        (tried,) = self.play(dataclasses.replace(spaces, max_steps=1), actors.of(None), [start])
        return tried if tried.error else spaces

    def play(
        self,
        spaces: Spaces,
        actor: actors.Actor,
        starts: Sequence[Start],
        width: int = 32,
        every: int | None = None,
    ) -> list[Episode]:
        """An episode for each start, up to `width` at once, cut short at `spaces.max_steps`.

        With `every`, the episodes come back `thinned`.
        """
        inputs = dict(actor.inputs or spaces.readings)
        if inputs and spaces.mask and spaces.mask not in inputs:
            inputs[spaces.mask] = Reading((spaces.actions.mask_size,), np.dtype(np.float32))
        episodes = [Episode()] * len(starts)
        width = 1 if actor.plays_alone else width
        with self._watchdog.watching():
            for index, episode in self._play(spaces, actor, starts, Layout(inputs), width):
                if every is not None and not episode.error:
                    episode = episode.thinned(every, starts[index].seed)
                episodes[index] = episode
        return episodes

    def _play(
        self,
        spaces: Spaces,
        actor: actors.Actor,
        starts: Sequence[Start],
        layout: Layout,
        width: int,
    ) -> Iterator[tuple[int, Episode]]:
        """Yields each episode as it ends, with its position among the starts."""
        decide, dog = actor.decider(spaces, starts), self._watchdog
        seats: list[Seat] = []
        begun = 0
        while seats or begun < len(starts):
            while len(seats) < width and begun < len(starts):
                environment, index = None, begun
                dog.calls += 1
                try:
                    if (environment := self._free_copy(seats)) is None:
                        width = len(seats)
                        break
                    seat = Seat(environment, spaces, layout)
                    if seat.begin(index, starts[index]):
                        seats.append(seat)
                except Exception as error:
                    self._discard(environment)
                    yield index, failed(error)
                begun += 1
            if not seats:
                continue
            dog.calls += 1
            try:
                features = layout.batch([seat.rows[-1] for seat in seats])
                allowed, stuck = allowed_in(spaces, features)
                if stuck is not None:
                    cause = f"The mask {spaces.mask!r} must allow an action. Received only zeros."
                    yield seats.pop(stuck).index, Episode(total=math.nan, error=cause)
                    continue
                choices, actions = decide(features, allowed, seats)
            except Exception as error:
                yield from ((seat.index, failed(error)) for seat in seats)
                seats = []
                continue
            playing = []
            for seat, choice, action in zip(seats, choices, actions, strict=True):
                dog.calls += 1
                try:
                    if seat.step(choice, action):
                        yield seat.index, seat.episode()
                    else:
                        playing.append(seat)
                except Exception as error:
                    self._discard(seat.environment)
                    yield seat.index, failed(error)
            seats = playing

    def _free_copy(self, seats: Sequence[Seat]) -> Environment | None:
        """None if the factory gives the same environment each time, and that one is in use."""
        busy = {seat.environment for seat in seats}
        free = next((each for each in self._copies if each not in busy), None) or self._open()
        return None if free in busy else free

    def _open(self) -> Environment:
        made = self._factory()
        for known in self._copies:
            if getattr(known.raw, "unwrapped", known.raw) is getattr(made, "unwrapped", made):
                return known
        self._copies.append(environments.adapt(made))
        return self._copies[-1]

    def _discard(self, environment: Environment | None) -> None:
        if environment is not None:
            self._copies.remove(environment)
            # An environment that has failed may fail to close too.
            with contextlib.suppress(Exception):
                environment.raw.close()

    def close(self) -> None:
        self._watchdog.close()
        for environment in list(self._copies):
            self._discard(environment)


def allowed_in(spaces: Spaces, features: Features) -> tuple[np.ndarray | None, int | None]:
    """What each row's mask allows, and the first row in which that is nothing."""
    if spaces.mask is None or not isinstance(spaces.actions, Actions | MultiActions):
        return None, None
    allowed = spaces.actions.allowed(features[spaces.mask])
    has_choice = np.asarray(allowed.any(axis=2))
    return allowed, None if has_choice.all() else int(has_choice.argmin()) // allowed.shape[1]
