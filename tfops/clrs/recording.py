"""Ways to record an algorithm's steps cheaply, and to rebuild its state at each of them."""

from array import array
from collections.abc import Callable, Sequence

import numpy as np

from tfops.data import padding

NEVER = np.iinfo(np.int32).max


def stack_steps(samples: Sequence[np.ndarray], min_steps: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`[T_i, ...]` arrays as one `[T, B, ...]` array padded with zeros, and their lengths."""
    padded, mask = padding.pad_time(samples, max(min_steps, *map(len, samples)), axis=1)
    return padded, mask.sum(axis=0)


class Tape:
    """The steps of one sample after another, for algorithms that branch too much to batch.

    A step is a copy of `state`, which the algorithm changes in place, and a few integers.
    """

    def __init__(self, width: int = 0) -> None:
        self.state = array("i", [0]) * width
        self._states = array("i")
        self._marks: list[int] = []
        self._samples: list[np.ndarray] = []
        self._steps = 0

    def step(self, *marks: int) -> None:
        self._states += self.state
        self._marks += marks
        self._steps += 1

    def cut(self) -> None:
        """Ends a sample."""
        states = np.frombuffer(self._states, np.intc).reshape(self._steps, len(self.state))
        marks = np.array(self._marks, np.intc).reshape(self._steps, -1)
        self._samples.append(np.concatenate([states, marks], axis=1))
        self._states, self._marks, self._steps = array("i"), [], 0

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """States `[T, B, width]`, marks `[count, T, B]` and lengths `[B]`."""
        padded, lengths = stack_steps(self._samples)
        width = len(self.state)
        return padded[..., :width], padded[..., width:].transpose(2, 0, 1).copy(), lengths


def last(history: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each sample's value at its own last step."""
    return history[lengths - 1, np.arange(len(lengths))]


def since(first_step: np.ndarray, steps: int) -> np.ndarray:
    """A mask over time whose cells turn on at `first_step` and stay on."""
    return np.less_equal.outer(-np.arange(steps, dtype=np.int32), -first_step.astype(np.int32))


def delayed(history: np.ndarray) -> np.ndarray:
    """What `history` held one step earlier, with zeros at the first step."""
    return np.concatenate([np.zeros_like(history[:1]), history[:-1]])


def replay(initial: np.ndarray, *writes: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
    """The `[T, B, n]` history of an array that starts as `initial` in every sample.

    A write is `(when, index, value)`, each `[T, B]`: `array[index] = value` where `when` holds.
    """
    steps, batch = writes[0][0].shape
    size = batch * len(initial)
    starts = np.arange(0, size, len(initial))
    # A spare cell at the end takes the writes that do not happen.
    cells = np.hstack([np.where(when, starts + index, size) for when, index, _ in writes])
    values = np.hstack([value for _, _, value in writes]).astype(initial.dtype)
    state = np.resize(initial, size + 1)
    history = np.empty((steps, size + 1), initial.dtype)
    for row, step_cells, step_values in zip(history, cells, values, strict=True):
        state[step_cells] = step_values
        row[:] = state
    return history[:, :size].reshape(steps, batch, len(initial))


def settle(
    advance: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    values: np.ndarray,
    choices: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Repeats `advance` on a batch until no value changes.

    Returns the values and the choices before each round, the last choices, and each sample's
    number of rounds, which includes the one that changed nothing.
    """
    value_history, choice_history = [], []
    lengths = np.zeros(len(values), np.int64)
    moving = np.ones(len(values), bool)
    while moving.any():
        value_history.append(values)
        choice_history.append(choices)
        lengths += moving
        values, choices = advance(values, choices)
        moving = (values != value_history[-1]).reshape(len(values), -1).any(axis=1)
    return np.array(value_history), np.array(choice_history), choices, lengths


def finite(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values with 0 in place of infinity, which is how probes show it, and where they are known."""
    known = values < np.inf
    return np.where(known, values, 0), known
