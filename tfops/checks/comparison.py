"""Measures how far two runtimes' answers are apart, row by row."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfops.checks.answers import Answers, Intermediate
from tfops.checks.numpy_runner import Column, Encoding

TOLERANCE = 1e-5
# A few roundings of a network that computes in 16 bits.
COARSE_TOLERANCES = {"float16": 1e-2, "bfloat16": 1e-1}

# A difference is relative to the value, but to no less than these.
_SMALLEST_COLUMN = 0.01
_SMALLEST_OUTPUT = 1.0
# Past this a float32 square overflows, and kernels differ in whether they take one.
_LARGEST_MAGNITUDE = 1e18
_ORDINARY = 100
_ROWS_TO_RECOGNIZE = 64


class Gap(NamedTuple):
    """One quantity in two runtimes, as arrays of [rows, size].

    Attributes:
        wrong: Where they are further apart than allowed.
        columns: What each element encodes, if the quantity is a tfops layer's output.
    """

    name: str
    expected: np.ndarray
    received: np.ndarray
    difference: np.ndarray
    wrong: np.ndarray
    columns: Sequence[Column] = ()


class Difference(NamedTuple):
    """One element of a gap."""

    gap: Gap
    row: int
    at: int

    def against(self, reference: str) -> str:
        """The end of a sentence that gives both values."""
        gap, row, at = self
        what = f"{gap.name}[{at}]" if gap.wrong.shape[1] > 1 else gap.name
        return (
            f"{gap.columns[at].name if gap.columns else what} = {gap.received[row, at]!s}, "
            f"against {gap.expected[row, at]!s} in {reference}."
        )


@dataclasses.dataclass(frozen=True)
class Comparison:
    """All that two runtimes could be compared on.

    Attributes:
        ordinary: The rows that hold no extreme, whose wide tolerance would hide a fault.
    """

    gaps: list[Gap]
    near_ties: int
    ordinary: np.ndarray

    @property
    def wrong_rows(self) -> np.ndarray:
        return np.any([gap.wrong.any(axis=1) for gap in self.gaps], axis=0)

    @property
    def largest(self) -> float:
        return max(float(gap.difference.max(initial=0)) for gap in self.gaps)

    def worst(self) -> Difference:
        """The largest difference in the first quantity that is wrong."""
        gap = next(gap for gap in self.gaps if gap.wrong.any())
        flat = np.where(gap.wrong, gap.difference + 1, 0).argmax()
        return Difference(gap, *divmod(int(flat), gap.wrong.shape[1]))


@dataclasses.dataclass(frozen=True)
class Judge:
    """Compares answers to one batch.

    Attributes:
        columns: The NumPy runtime's value of each encoding, by which others' are recognized.
        saved: The answers that have the magnitudes, and logits that others lack. In an export's
            check they are the SavedModel's.
    """

    encodings: Sequence[Encoding]
    columns: Sequence[Intermediate]
    saved: Answers
    column_tolerance: float
    output_tolerance: float

    def __call__(self, expected: Answers, received: Answers) -> Comparison:
        gaps, near_ties = [], 0
        for encoding, known in zip(self.encodings, self.columns, strict=False):
            if (ours := self._recognized(received, encoding, known.values)) is not None:
                theirs = self._recognized(expected, encoding, known.values)
                theirs = known.values if theirs is None else theirs
                gaps.append(self._columns(encoding, theirs, ours))
        logits = self.saved.logits if expected.logits is None else expected.logits
        scores = received.logits
        if logits is not None and scores is not None and scores.shape == logits.shape:
            gaps.append(self._floats("logit", logits, scores))
        for name, values in expected.outputs.items():
            others = received.outputs.get(name)
            if others is None or others.shape != values.shape:
                raise ValueError(f"it has no output {name!r} of size {values.shape[1]}")
            if values.dtype.kind in "fV":
                gaps.append(self._floats(name, values, others))
                continue
            changed = (values != others) & self._comparable()
            tied = changed & self._near_tie(logits, values, others)
            near_ties += int(tied.any(axis=1).sum())
            gaps.append(Gap(name, values, others, np.zeros(values.shape), changed & ~tied))
        scale = self._scale().ravel()
        return Comparison(gaps, near_ties, scale <= _ORDINARY * np.median(scale))

    def _recognized(
        self, answers: Answers, encoding: Encoding, known: np.ndarray
    ) -> np.ndarray | None:
        """The intermediate that is this layer's output, unless a converter merged it away."""
        alike = [
            each.values
            for each in answers.intermediates
            if each.values.shape == known.shape
            and (each.features is None or each.features >= encoding.features)
        ]
        some = slice(None, None, len(known) // _ROWS_TO_RECOGNIZE + 1)
        wrong = [self._columns(encoding, known[some], x[some]).wrong.mean() for x in alike]
        return alike[int(np.argmin(wrong))] if min(wrong, default=1) < 0.5 else None

    def _columns(self, encoding: Encoding, expected: np.ndarray, received: np.ndarray) -> Gap:
        distance, size = _distance(expected, received)
        difference = distance / np.maximum(size, _SMALLEST_COLUMN)
        wrong = (difference > self.column_tolerance) | (distance > encoding.half_steps)
        return Gap("column", expected, received, difference, wrong, encoding.columns)

    def _floats(self, name: str, expected: np.ndarray, received: np.ndarray) -> Gap:
        distance, size = _distance(expected, received)
        difference = np.where(self._comparable(), distance, 0) / np.maximum(size, self._scale())
        return Gap(name, expected, received, difference, difference > self.output_tolerance)

    def _near_tie(
        self, logits: np.ndarray | None, expected: np.ndarray, received: np.ndarray
    ) -> np.ndarray:
        """Whether the logits of the two actions are equal, within what each may be off by."""
        if logits is None or expected.dtype.kind not in "iu" or logits.shape[1] % expected.shape[1]:
            margin = np.inf if self.saved.margin is None else self.saved.margin[:, None]
            return margin <= 2 * self.output_tolerance * self._scale()
        scores = logits.reshape(*expected.shape, -1).astype(np.float64)
        # Actions may start from any number. The saved choice tells which.
        own = next((a for a in self.saved.outputs.values() if a.shape == expected.shape), expected)
        first = int(np.median(own - scores.argmax(axis=-1)))
        indices = np.stack([expected, received], axis=-1).astype(np.int64) - first
        valid = ((indices >= 0) & (indices < scores.shape[-1])).all(axis=-1)
        pair = np.take_along_axis(scores, indices.clip(0, scores.shape[-1] - 1), axis=-1)
        distance, size = _distance(pair[..., 0], pair[..., 1])
        return valid & (distance <= 2 * self.output_tolerance * np.maximum(size, self._scale()))

    def _scale(self) -> np.ndarray:
        return np.asarray(self.saved.magnitude).clip(_SMALLEST_OUTPUT, _LARGEST_MAGNITUDE)[:, None]

    def _comparable(self) -> np.ndarray:
        return (np.asarray(self.saved.magnitude) < _LARGEST_MAGNITUDE)[:, None]


def _distance(expected: np.ndarray, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far apart values are, with NaN equal only to NaN; and the finite size of `expected`."""
    both32 = expected.dtype == received.dtype == np.float32
    expected, received = (x if both32 else x.astype(np.float64) for x in (expected, received))
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.abs(expected - received)
        size = np.abs(expected)
    odd = np.nonzero(~np.isfinite(distance))
    x, y = expected[odd], received[odd]
    distance[odd] = np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.inf)
    size[odd] = np.where(np.isfinite(x), size[odd], 0)
    return distance, size
