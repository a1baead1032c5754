"""The worker that plays episodes, for every trainer and for evaluation."""

import bdb
import collections
import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tfops.envs import actors, environments, making, masks, watchdog
from tfops.envs.actions import AnyActions
from tfops.envs.environments import Environment, UnusableError
from tfops.envs.rows import Features, Layout, Row
from tfops.envs.spaces import Reading, Spaces
from tfops.runtime.spaces import Nest, TooLongError
from tfops.workers.pool import describe

_NONE = np.zeros(0)
_NOISE_AT_ONCE = 512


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
        forbidden: How many actions the mask forbade, also in an episode that then failed.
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
    forbidden: int = 0

    def __len__(self) -> int:
        return self.length

    @property
    def decided_on(self) -> Features:
        """The n observations on which an action was taken."""
        return {name: rows[:-1] for name, rows in self.observations.items()}

    def thinned(self, every: int, seed: int) -> "Episode":
        """Its totals, with one observation in `every`, or with none for 0."""
        kept = slice(seed % every, self.length, every) if every else slice(0)
        sample = {name: rows[kept].copy() for name, rows in self.observations.items()}
        return Episode(self.length, self.total, sample, nans=self.nans)


def _failed(error: Exception) -> Episode:
    if isinstance(error, bdb.BdbQuit):
        raise error
    if isinstance(error, UnusableError | TooLongError):
        return Episode(total=math.nan, error=str(error), is_refusal=True)
    return Episode(total=math.nan, error=describe(error))


def _noise(actions: AnyActions, seed: int) -> Iterator[np.ndarray]:
    # The environment may seed a generator of its own with the same number.
    random = np.random.default_rng([seed, 1])
    steps = max(_NOISE_AT_ONCE // actions.outputs, 1)
    while True:
        yield from actions.noise(random, steps)


class Seat:
    """One episode as it is played, in a copy of the environment that it has to itself.

    Attributes:
        noise: Gives what an actor that explores adds to the scores, at each step.
        given: The latest observation's features and mask, as the environment gave them.
        episode: None until it is over. With `every`, it is then `thinned`.
    """

    environment: Environment

    def __init__(
        self, start: actors.Start, spaces: Spaces, layout: Layout, every: int | None
    ) -> None:
        self.start = start
        self._spaces = spaces
        self._layout = layout
        self._every = every
        self.noise = _noise(spaces.actions, start.seed)
        self.episode: Episode | None = None
        self.forbidden = 0
        self.rows: list[Row] = []
        self.choices: list[Nest] = []
        self.rewards: list[float] = []
        self.discounts: list[float] = []

    def begin(self, environment: Environment) -> None:
        self.environment = environment
        observation = environment.start(self.start.seed, self.start.task)
        if observation is None:
            self.episode = Episode()
        else:
            self._observe(observation)

    def step(self, choice: Nest, action: Nest) -> None:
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
        if last or len(self.rewards) == self._spaces.max_steps:
            self._finish()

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
        self.given = given
        self.rows.append(self._layout.pack(given))

    def _finish(self) -> None:
        seen = self._layout.batch(self.rows)
        rewards = np.array(self.rewards)
        nans = {}
        for name, values in seen.items():
            if values.dtype.kind == "f" and np.isnan(values).any():
                nans[name] = int(np.isnan(values[:-1]).reshape(len(rewards), -1).any(axis=1).sum())
        choices = np.array(self.choices)
        discounts = np.array(self.discounts)
        whole = Episode(len(rewards), float(rewards.sum()), seen, choices, rewards, discounts, nans)
        self.episode = whole if self._every is None else whole.thinned(self._every, self.start.seed)
        self.rows, self.choices, self.rewards, self.discounts = [], [], [], []  # Frees them.


class Player:
    """Plays the episodes of a call side by side, so that one batch through a policy serves all.

    An episode that fails is lost alone, and its copy of the environment is replaced. `timeout` is
    the seconds that one `reset` or `step` may take. `in_trainer` says that no pool can end it.
    """

    def __init__(self, factory: making.Factory, timeout: float | None, in_trainer: bool) -> None:
        self._factory = factory
        self._watchdog = watchdog.Watchdog(timeout, from_outside=in_trainer and timeout is not None)
        self._copies: list[Environment] = []

    def describe(self, mask: masks.Wanted, start: actors.Start) -> Spaces | Episode:
        """The spaces, checked by one random step. Or an episode that failed or had no step."""
        with self._watchdog.watching():
            try:
                environment = self._copies[0] if self._copies else self._open()
            except Exception as error:
                cause = f"The environment could not start. {describe(error)}"
                return _failed(UnusableError(cause))
            try:
                if (observation := environment.start(start.seed, start.task)) is None:
                    return Episode()
                spaces = masks.find(environment, observation, mask, self._factory.max_length)
            except Exception as error:
                self._discard(environment)
                return _failed(error)
        (tried,) = self.play(dataclasses.replace(spaces, max_steps=1), actors.of(None), [start])
        threshold = None if self._factory.wrappers else spaces.threshold  # They may change rewards.
        spaces = dataclasses.replace(spaces, name=self._factory.name, threshold=threshold)
        return tried if tried.error else spaces

    def makes_copies(self) -> bool:
        """False if the factory gives the same environment each time."""
        with self._watchdog.watching():
            return self._open() is not self._open()

    def play(
        self,
        spaces: Spaces,
        actor: actors.Actor,
        starts: Sequence[actors.Start],
        width: int = 1,
        every: int | None = None,
    ) -> list[Episode]:
        """An episode for each start, up to `width` at once, cut short at `spaces.max_steps`."""
        inputs = dict(actor.prepare() or spaces.readings)
        if inputs and spaces.mask and spaces.mask not in inputs:
            inputs[spaces.mask] = Reading((spaces.actions.mask_size,), np.dtype(np.float32))
        layout = Layout(inputs)
        width = 1 if actor.plays_alone else width
        seats = [Seat(start, spaces, layout, every) for start in starts]
        waiting, playing = collections.deque(seats), list[Seat]()
        with self._watchdog.watching():
            while waiting or playing:
                self._watchdog.calls += 1
                if not waiting or len(playing) == width:
                    self._advance(playing, actor, spaces, layout)
                elif self._begin(waiting[0], playing):
                    playing.append(waiting.popleft())
                else:
                    width = len(playing)
                playing = [seat for seat in playing if seat.episode is None]
        return [
            dataclasses.replace(seat.episode, forbidden=seat.forbidden)
            for seat in seats
            if seat.episode is not None
        ]

    def _begin(self, seat: Seat, playing: Sequence[Seat]) -> bool:
        """False if the factory gives the same environment each time, and that one is in use."""
        busy, free = {each.environment for each in playing}, None
        try:
            free = next((each for each in self._copies if each not in busy), None) or self._open()
            if free in busy:
                return False
            seat.begin(free)
        except Exception as error:
            self._discard(free)
            seat.episode = _failed(error)
        return True

    def _advance(
        self, seats: Sequence[Seat], actor: actors.Actor, spaces: Spaces, layout: Layout
    ) -> None:
        """Has each seat take one step, unless a mask leaves one of them no action."""
        try:
            features = layout.batch([seat.rows[-1] for seat in seats])
            if spaces.mask and (stuck := _first_stuck(spaces, features[spaces.mask])) is not None:
                cause = f"The mask {spaces.mask!r} must allow an action. Received only zeros."
                seats[stuck].episode = Episode(total=math.nan, error=cause)
                return
            choices, actions = actor.decide(spaces, seats, features)
            if spaces.mask and not isinstance(actor, actors.Scored):  # That one keeps to the mask.
                for at in np.flatnonzero(~spaces.actions.permits(features[spaces.mask], choices)):
                    seats[at].forbidden += 1
        except Exception as error:
            for seat in seats:
                seat.episode = _failed(error)
            return
        for seat, choice, action in zip(seats, choices, actions, strict=True):
            self._watchdog.calls += 1
            try:
                seat.step(choice, action)
            except Exception as error:
                self._discard(seat.environment)
                seat.episode = _failed(error)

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


def _first_stuck(spaces: Spaces, masks: np.ndarray) -> int | None:
    """The first row whose mask allows no value for some element of the action."""
    flags = masks.reshape(len(masks), -1) != 0
    has_choice = np.logical_or.reduceat(flags, spaces.actions.mask_starts, axis=1)
    return None if has_choice.all() else int(has_choice.all(axis=1).argmin())
