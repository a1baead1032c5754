"""Runs a policy with state through whole episodes, each runtime with a state of its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from tfops.export.checks.answers import Answers, Intermediate, Rows, Runner, row_count
from tfops.runtime.observations import FIRST_STEP, LATER_STEP, STEP_TYPE


def carrying(run: Runner, first: Mapping[str, np.ndarray]) -> Runner:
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
            answers = run({**{name: x[at] for name, x in rows.items()}, STEP_TYPE: kind, **state})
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
