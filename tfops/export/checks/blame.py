"""Finds the feature and the value behind a mismatch."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from tfops.export.checks.answers import Rows
from tfops.export.checks.comparison import Comparison, Gap
from tfops.export.checks.report import Problem
from tfops.runtime import observations

# Compares the reference on the first rows with the suspect on the second.
Retry = Callable[[Rows, Rows], Comparison]

_FEATURES_NAMED = 5
_ROWS_RETRIED = 64


def explain(
    runtime: str, reference: str, rows: Rows, found: Comparison, retry: Retry
) -> list[Problem]:
    """The problems behind the rows on which `runtime` differs from `reference`."""
    culprits = dict(_from_columns(rows, found)) or dict(_by_substitution(rows, found, retry))
    failing = _select(rows, np.flatnonzero(found.wrong_rows)[:_ROWS_RETRIED])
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
        value, gap, row, at = culprits[name]
        cause = " " if value is None else f" = {value!r} "
        message = f"{name!r}{cause}gives {_contrast(gap, row, at, reference)}"
        if _explained_by_float32(name, value, _select(rows, [row]), retry):
            message += " The value seems to pass through float32."
        problems.append(Problem(runtime, message, name, value))
    if problems:
        return problems
    gap, row, at = _first_wrong(found)
    values = ", ".join(
        f"{name}={_plain(x[row])!r}" for name, x in itertools.islice(rows.items(), 4)
    )
    message = (
        f"it differs on {found.wrong_rows.mean():.0%} of the inputs, whichever feature changes, "
        f"as other weights would. The row with {values} gives {_contrast(gap, row, at, reference)}"
    )
    return [Problem(runtime, message)]


Culprit = tuple[str, tuple[object, Gap, int, int]]


def _from_columns(rows: Rows, found: Comparison) -> Iterator[Culprit]:
    """A wrong column names its feature. Another bucket tells more than a shifted z does."""
    suspects = []
    for gap in found.gaps:
        for at in np.flatnonzero(gap.wrong.any(axis=0)) if gap.encoding else ():
            assert gap.encoding
            column, row = gap.encoding.columns[at], int(gap.wrong[:, at].argmax())
            elements = rows[column.feature][[row]].ravel() if column.feature in rows else ()
            value = _plain(elements[column.element]) if column.element < len(elements) else None
            suspects.append((column.name != "q", column.feature, (value, gap, row, int(at))))
    seen = set()
    for _, name, evidence in sorted(suspects, key=lambda suspect: suspect[0]):
        if name not in seen:
            seen.add(name)
            yield name, evidence


def _by_substitution(rows: Rows, found: Comparison, retry: Retry) -> Iterator[Culprit]:
    """Moves one feature at a time between a row that fails and a row that passes."""
    passing = ~found.wrong_rows & found.ordinary
    if not passing.any():
        return
    (gap, row, at), good = _first_wrong(found), int(passing.argmax())
    for base, donor, telling in ((good, row, True), (row, good, False)):
        mixed = _select(rows, [base] * len(rows))
        for position, name in enumerate(rows):
            mixed[name][position] = rows[name][donor]
        guilty = retry(mixed, mixed).wrong_rows == telling
        if guilty.any() and (len(rows) <= _FEATURES_NAMED or guilty.sum() <= len(rows) // 2):
            for name in itertools.compress(rows, guilty):
                yield name, (_plain(rows[name][row]), gap, row, at)
            return


def _explained_by_float32(
    name: str, value: object, row: dict[str, np.ndarray], retry: Retry
) -> bool:
    """Whether the suspect's answer is the right one for the value rounded to float32."""
    if not isinstance(value, int) or abs(value) >= 2**62 or int(np.float32(value)) == value:
        return False
    rounded = row[name].astype(np.float32).astype(row[name].dtype)
    return not retry({**row, name: rounded}, row).wrong_rows.any()


def _first_wrong(found: Comparison) -> tuple[Gap, int, int]:
    gap = next(gap for gap in found.gaps if gap.wrong.any())
    worst = np.where(gap.wrong, gap.difference + 1, 0).argmax()
    row, at = divmod(int(worst), gap.wrong.shape[1])
    return gap, row, at


def _contrast(gap: Gap, row: int, at: int, reference: str) -> str:
    what = gap.encoding.columns[at].name if gap.encoding else gap.name
    if not gap.encoding and gap.wrong.shape[1] > 1:
        what += f"[{at}]"
    return f"{what} = {gap.received[row, at]!s}, against {gap.expected[row, at]!s} in {reference}."


def _select(rows: Rows, indices: np.ndarray | list[int]) -> dict[str, np.ndarray]:
    return {name: values[indices] for name, values in rows.items()}


def _plain(values: ArrayLike) -> object:
    array = observations.plain(np.asarray(values))
    return array.item() if array.size == 1 else array.ravel().tolist()
