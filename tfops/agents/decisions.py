"""A teacher's decisions in memory: a row of features and an action for each."""

import dataclasses
import logging
import math

import numpy as np

from tfops import arguments
from tfops.envs import actions as kinds
from tfops.envs import rows

USUAL_MASK = "action_mask"
_ROWS_TO_SHOW_A_COPY = 100

_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Decisions:
    """The parts of a Tuple or Dict action lie side by side. `episodes` numbers each row's."""

    features: rows.Features
    actions: np.ndarray
    episodes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.actions)

    def take(self, which: np.ndarray) -> "Decisions":
        return Decisions({n: x[which] for n, x in self.features.items()}, self.actions[which])

    def split(self, fraction: float, seed: int) -> tuple["Decisions", "Decisions"]:
        """The rows to train on, and about `fraction` of them kept back.

        Rows of one episode resemble each other, so an episode is kept back whole. Of a single
        episode, the end is.
        """
        if len(self) < 2:
            raise ValueError("Cloning needs two decisions at least, one of them for validation.")
        random = np.random.default_rng(seed)
        wanted = min(max(round(fraction * len(self)), 1), len(self) - 1)
        if self.episodes is None:
            order = random.permutation(len(self))
            return self.take(order[wanted:]), self.take(order[:wanted])
        _, episode_of_row, lengths = np.unique(
            self.episodes, return_inverse=True, return_counts=True
        )
        if len(lengths) == 1:
            is_kept = np.arange(len(self)) >= len(self) - wanted
        else:
            is_kept = np.isin(episode_of_row, _episodes_to_keep(lengths, wanted, random))
        return self.take(~is_kept), self.take(is_kept)

    def usual_mask(self, space: kinds.Space | None) -> str | None:
        """The column `action_mask`, if there is one that fits the actions."""
        if USUAL_MASK not in self.features:
            return None
        size = self.features[USUAL_MASK][0].size
        if space is not None:
            return USUAL_MASK if size == kinds.of(space).mask_size else None
        fits = self.actions.ndim == 1 and size > max(self.actions.max() - self._first(size), 1)
        return USUAL_MASK if fits else None

    def _first(self, size: int) -> int:
        """1 if only counting from 1 fits the actions to a mask of this size, and otherwise 0."""
        return int(self.actions.min() >= 1 and self.actions.max() == size)

    def offered(
        self, name: str, space: kinds.Space | None, mask: str | None, count: int | None
    ) -> kinds.AnyActions:
        """The actions of `space`, or else those that the mask, `count` or the rows show."""
        values = self.actions
        if space is not None:
            return dataclasses.replace(kinds.of(space), name=name)
        if count is not None:
            arguments.require_counts(2, num_actions=count)
        if values.ndim > 1:
            low, high = values.min(0), values.max(0)
            if values.dtype.kind == "i":
                low = np.minimum(low, 0)
                high = high if count is None else count - 1
            return kinds.between(low, high, values.shape[1:], values.dtype, name)
        if mask is not None and count is None:
            size = self.features[mask][0].size
            return kinds.Actions(size, self._first(size), name=name)
        first = 0 if count else min(int(values.min()), 0)
        count = count or min(max(int(values.max()) - first + 1, 2), kinds.MAX_ACTIONS)
        return kinds.Actions(count, first, name=name)

    def _by_part(self, actions: kinds.NestedActions) -> dict[str, np.ndarray]:
        ends = np.cumsum([math.prod(part.shape) for part in actions.parts.values()])
        return dict(zip(actions.parts, np.hsplit(self.actions, ends[:-1]), strict=True))

    def choices(self, actions: kinds.AnyActions) -> np.ndarray:
        """The actions in the network's units."""
        if isinstance(actions, kinds.NestedActions):
            return actions.to_choices(self._by_part(actions))
        return actions.to_choices(self.actions)

    def check(self, actions: kinds.AnyActions, mask: str | None) -> None:
        """Refuses an action that the policy could never take."""
        if isinstance(actions, kinds.NestedActions):
            for path, values in self._by_part(actions).items():
                _check_values(f"{actions.name}/{path}", values, actions.parts[path])
        else:
            _check_values(actions.name, self.actions, actions)
        if mask is not None:
            kinds.check_mask(actions, mask, self.features[mask][0].size)
            allowed = actions.permits(self.features[mask], self.choices(actions))
            if not allowed.all():
                row = int(allowed.argmin())
                raise ValueError(
                    f"The action {actions.name!r} is {self.actions[row]} in row {row + 1}, "
                    f"where the mask {mask!r} forbids it."
                )

    def with_clean_mask(self, mask: str | None) -> "Decisions":
        """In a table, the mask's cell for an empty slot may be empty too."""
        if mask is None:
            return self
        arguments.require_known("`mask`", [mask], self.features)
        cleaned = self.features | {mask: np.nan_to_num(self.features[mask])}
        return dataclasses.replace(self, features=cleaned)

    def warn_of_copies(self) -> None:
        """Warns of a feature that gives the answer away, beside others that would be ignored."""
        if len(self) < _ROWS_TO_SHOW_A_COPY or len(self.features) < 2:
            return
        for name, values in self.features.items():
            if np.array_equal(values.ravel(), self.actions.ravel()):
                _logger.warning(
                    "Feature %r equals the action in every row. If the policy will not be given "
                    "it, name it in `exclude`.",
                    name,
                )


def _episodes_to_keep(lengths: np.ndarray, wanted: int, random: np.random.Generator) -> list[int]:
    """Random episodes of about `wanted` rows in all. One far longer than that is passed over."""
    kept, total = [], 0
    for episode in random.permutation(len(lengths)).tolist():
        if total < wanted and total + lengths[episode] <= 2 * wanted:
            kept.append(episode)
            total += lengths[episode]
    return kept[: len(lengths) - 1] or [int(lengths.argmin())]


def _check_values(name: str | None, given: np.ndarray, actions: kinds.Part) -> None:
    values, rule = given.reshape(len(given), -1), None
    low, high = (np.ravel(bound) for bound in actions.bounds)
    if values.shape[1] != low.size:
        raise ValueError(
            f"The action {name!r} must have shape {list(actions.shape)} in each row. "
            f"Received {list(given.shape[1:])}."
        )
    if isinstance(actions, kinds.BoxActions):
        # A bound that float32 cannot hold was rounded inwards.
        low = np.nextafter(low, -np.inf)
        high = np.nextafter(high, np.inf)
    elif (wrong := values[(values % 1 != 0) | (abs(values) >= kinds.MAX_ACTIONS)]).size:
        rule = f"hold whole numbers below {kinds.MAX_ACTIONS:,}, unless `action_space` is a Box"
    if not rule and (wrong := values[(values < low) | (values > high)]).size:
        rule = "be from {} to {}".format(*(np.squeeze(bound) for bound in actions.bounds))
    if rule:
        raise ValueError(f"The action {name!r} must {rule}. Received {wrong[0]:g}.")
