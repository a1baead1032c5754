"""Finds the feature and the value behind a mismatch."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tfops.checks.answers import Rows, select
from tfops.checks.comparison import Comparison, Difference
from tfops.checks.report import Problem
from tfops.runtime import observations

# Compares the reference on the first rows with the suspect on the second.
Retry = Callable[[Rows, Rows], Comparison]
# For each guilty feature, its value and the difference that shows it.
Culprits = dict[str, tuple[object, Difference]]

_FEATURES_NAMED = 5
_ROWS_RETRIED = 64


def explain(
    runtime: str, reference: str, rows: Rows, found: Comparison, retry: Retry
) -> list[Problem]:
    """The problems behind the rows on which `runtime` differs from `reference`."""
    culprits = _from_columns(rows, found) or _by_substitution(rows, found, retry)
    failing = select(rows, np.flatnonzero(found.wrong_rows)[:_ROWS_RETRIED])
    named = list(culprits)[:_FEATURES_NAMED]
    for one, other in itertools.combinations([name for name in named if name in rows], 2):
        x, y = failing[one], failing[other]
        if (x.shape, x.dtype) != (y.shape, y.dtype):
            continue
        if not retry(failing, {**failing, one: y, other: x}).wrong_rows.any():
            message = f"the inputs {one!r} and {other!r} are swapped."
            return [Problem(runtime, message, one, culprits[one][0])]
    problems = []
    for name in named:
        value, difference = culprits[name]
        cause = " " if value is None else f" = {value!r} "
        message = f"{name!r}{cause}gives {difference.against(reference)}"
        if _explained_by_float32(name, value, select(rows, [difference.row]), retry):
            message += " The value seems to pass through float32."
        problems.append(Problem(runtime, message, name, value))
    if problems:
        return problems
    worst = found.worst()
    values = ", ".join(f"{name}={_plain(rows[name][worst.row])!r}" for name in list(rows)[:4])
    message = (
        f"it differs on {found.wrong_rows.mean():.0%} of the inputs, whichever feature changes, "
        f"as other weights would. The row with {values} gives {worst.against(reference)}"
    )
    return [Problem(runtime, message)]


def _from_columns(rows: Rows, found: Comparison) -> Culprits:
    """A wrong column names its feature. Another bucket tells more than a shifted z does."""
    wrong = [
        (gap.columns[at], Difference(gap, int(gap.wrong[:, at].argmax()), at))
        for gap in found.gaps
        if gap.columns
        for at in np.flatnonzero(gap.wrong.any(axis=0)).tolist()
    ]
    culprits: Culprits = {}
    for column, difference in sorted(wrong, key=lambda pair: pair[0].name != "q"):
        elements = rows[column.feature][[difference.row]].ravel() if column.feature in rows else ()
        value = _plain(elements[column.element]) if column.element < len(elements) else None
        culprits.setdefault(column.feature, (value, difference))
    return culprits


def _by_substitution(rows: Rows, found: Comparison, retry: Retry) -> Culprits:
    """Moves one feature at a time between a row that fails and a row that passes."""
    passing = ~found.wrong_rows & found.ordinary
    if not passing.any():
        return {}
    worst = found.worst()
    good = int(passing.argmax())
    for base, donor, telling in ((good, worst.row, True), (worst.row, good, False)):
        mixed = select(rows, [base] * len(rows))
        for position, name in enumerate(rows):
            mixed[name][position] = rows[name][donor]
        guilty = list(itertools.compress(rows, retry(mixed, mixed).wrong_rows == telling))
        if guilty and (len(rows) <= _FEATURES_NAMED or len(guilty) <= len(rows) // 2):
            return {name: (_plain(rows[name][worst.row]), worst) for name in guilty}
    return {}


def _explained_by_float32(name: str, value: object, row: Rows, retry: Retry) -> bool:
    """Whether the suspect's answer is the right one for the value rounded to float32."""
    if not isinstance(value, int) or abs(value) >= 2**62 or int(np.float32(value)) == value:
        return False
    rounded = row[name].astype(np.float32).astype(row[name].dtype)
    return not retry({**row, name: rounded}, row).wrong_rows.any()


def _plain(values: ArrayLike) -> object:
    array = observations.plain(np.asarray(values))
    return array.item() if array.size == 1 else array.ravel().tolist()
