"""What a runtime gives for a batch of rows, in one form for all of them."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tfops.runtime import observations
from tfops.runtime.observations import FIRST_STEP, LATER_STEP, STEP_TYPE

Rows = Mapping[str, np.ndarray]
Key = TypeVar("Key", bound=Hashable)


class Intermediate(NamedTuple):
    """A tensor inside a runtime, as [rows, size], and the features it is computed from."""

    features: frozenset[str] | None
    values: np.ndarray


@dataclasses.dataclass(frozen=True)
class Answers:
    """Arrays of [rows, size].

    Attributes:
        intermediates: The tensors that might be a tfops layer's columns. Converters rename
            and merge tensors, so the columns are recognized by their values.
        magnitude: For each row, the largest number that went into or came out of a sum.
            Rounding errors are in proportion to it.
        margin: For each row, how close the closest of its choices was. It tells a near-tie
            where there are several choices, and so no one array of `logits`.
    """

    outputs: dict[str, np.ndarray]
    logits: np.ndarray | None = None
    intermediates: list[Intermediate] = dataclasses.field(default_factory=list)
    magnitude: np.ndarray | None = None
    margin: np.ndarray | None = None


Runner = Callable[[Rows], Answers]


def row_count(rows: Rows) -> int:
    """The length of every array in `rows`."""
    return len(next(iter(rows.values())))


def select(rows: Rows, which: np.ndarray | list[int] | slice) -> dict[str, np.ndarray]:
    return {name: values[which] for name, values in rows.items()}


def by_row(values: object, rows: int) -> np.ndarray:
    """`values` as [rows, size]."""
    array = observations.plain(np.asarray(values))
    return array.reshape(rows, array.size // rows)


def packed(rows: Rows, names: Iterable[str]) -> np.ndarray:
    """The bytes of these features of numbers side by side, as [rows, bytes]."""
    count = row_count(rows)
    parts = [np.ascontiguousarray(by_row(rows[name], count)).view(np.uint8) for name in names]
    return np.hstack([np.zeros((count, 0), np.uint8), *parts])


def in_blocks(rows: int, block: int) -> np.ndarray:
    """The rows' indices as [blocks, block]. The last block is filled up with the first rows."""
    return np.resize(np.arange(rows), (-(-rows // block), block))


def margin(choices: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """For each row, the least lead of a best score over the second best, on the last axes."""
    with np.errstate(invalid="ignore", over="ignore"):
        leads = [np.diff(np.sort(scores.astype(np.float64))[..., -2:]) for scores in choices]
    return np.hstack([np.full((rows, 1), np.inf), *(by_row(x, rows) for x in leads)]).min(axis=1)


def features_behind(
    inputs: Mapping[Key, str], steps: Iterable[tuple[Key, Iterable[Key]]]
) -> dict[Key, frozenset[str]]:
    """The inputs that each value of a graph is computed from. A step is a value and its sources."""
    behind = {key: frozenset([name]) for key, name in inputs.items()}
    for key, sources in steps:
        sets = [behind[source] for source in sources if source in behind]
        behind.setdefault(key, sets[0] if len(sets) == 1 else frozenset().union(*sets))
    return behind


def in_episodes(run: Runner, first: Mapping[str, np.ndarray]) -> Runner:
    """Takes rows in order as steps, and feeds each the state that the one before it gave.

    `first` is the state at the start of an episode. All episodes advance together.
    """

    def run_episodes(rows: Rows) -> Answers:
        begins = rows[STEP_TYPE] == FIRST_STEP
        begins[0] = True
        at = np.flatnonzero(begins)
        ends = np.append(at[1:], row_count(rows))
        state = {name: np.repeat(value[None], len(at), axis=0) for name, value in first.items()}
        steps: list[Answers] = []
        places, largest = [], np.zeros(len(at))
        while len(at):
            kind = np.full(len(at), LATER_STEP if steps else FIRST_STEP, np.int32)
            answers = run({**select(rows, at), STEP_TYPE: kind, **state})
            if answers.magnitude is not None:
                # A rounding error stays in the state, so a large sum counts for later steps too.
                largest = np.maximum(largest, answers.magnitude, out=answers.magnitude)
            steps.append(answers)
            places.append(at)
            going = at + 1 < ends
            at, ends, largest = at[going] + 1, ends[going], largest[going]
            state = {n: answers.outputs[n][going].reshape(-1, *x.shape) for n, x in first.items()}
        return _joined(steps, np.argsort(np.concatenate(places)))

    return run_episodes


def _joined(steps: Sequence[Answers], order: np.ndarray) -> Answers:
    def join(parts: Sequence[np.ndarray | None]) -> np.ndarray:
        return None if parts[0] is None else np.concatenate(parts)[order]  # type: ignore

    return Answers(
        {name: join([step.outputs[name] for step in steps]) for name in steps[0].outputs},
        join([step.logits for step in steps]),
        [
            Intermediate(same[0].features, join([each.values for each in same]))
            for same in zip(*(step.intermediates for step in steps), strict=True)
        ],
        join([step.magnitude for step in steps]),
        join([step.margin for step in steps]),
    )
