"""A feature's cumulative distribution and its edges, as inline SVG.

matplotlib takes 45 ms and 27 KB for each plot, where this takes 0.6 ms and 5 KB. A page has a plot
for each column, so with 1,000 columns that is 45 seconds against one.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfops.vocab import dates
from tfops.vocab.counts import Counts
from tfops.vocab.drift import fitted_curve
from tfops.vocab.feature import Feature
from tfops.vocab.summary import landmarks

_WIDTH, _HEIGHT = 400, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 376, 10, 150
_RISE = _BOTTOM - _TOP
_LABEL_CHARACTER_WIDTH = 6.5
# The axis turns logarithmic when three quarters of the points take less of it than this.
_SKEWED = 0.15


class _Axis(NamedTuple):
    # From values to fractions of the axis.
    place: Callable[[np.ndarray], np.ndarray]
    ticks: list[float]
    logarithmic: bool
    labels: tuple[str, ...] = ()


def draw(feature: Feature, new: Counts | None, *, are_dates: bool = False) -> str:
    """The plot of `feature`, with the distribution of `new` values over it if given."""
    values, shares, slack = fitted_curve(feature)
    curves = {"fitted": (values.astype(np.float64), shares + slack / 2)}
    if new is not None:
        marks = np.array(landmarks(new), np.float64)
        curves["new"] = marks[:, 0], marks[:, 1:].T / new.total
    edges = np.unique(feature.edges).astype(np.float64)
    shown = np.concatenate([edges[[0, -1]], *(values for values, _ in curves.values())])
    axis = (_date_axis if are_dates else _axis)(np.sort(shown[np.isfinite(shown)]))

    def x(values: np.ndarray) -> np.ndarray:
        return _LEFT + (_RIGHT - _LEFT) * axis.place(values).clip(0, 1)

    parts = []
    for share in (0, 0.5, 1):
        y = _BOTTOM - _RISE * share
        parts.append(f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{share:.0%}</text>')
    parts += _labels(axis.labels or _spell(axis.ticks), x(np.array(axis.ticks)))
    if axis.logarithmic:
        parts.append(f'<text x="{_RIGHT}" y="{_BOTTOM - 6}" text-anchor="end">log scale</text>')
    rug = "".join(f"M{at:g} {_BOTTOM + 5}v9" for at in np.unique(x(edges).round()))
    parts.append(f'<path class="edges" d="{rug}"/>')
    for kind, (values, shares) in curves.items():
        points = zip(x(values).repeat(2), _BOTTOM - _RISE * shares.T.ravel(), strict=True)
        path = " ".join(f"{across:.1f},{up:.1f}" for across, up in points)
        parts.append(f'<polyline class="{kind}" points="{path}"/>')
    title = 'role="img" aria-label="Cumulative distribution and edges"'
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" {title}>{"".join(parts)}</svg>'


def _axis(values: np.ndarray) -> _Axis:
    low, high = float(values[0]), float(values[-1])
    # Halves, since the whole range may overflow.
    half = high / 2 - low / 2
    if half < 1e-300:
        return _Axis(lambda at: 0.5 + np.sign(at - low) / 2, [low], False)
    inner = values[values.size // 8] / 2, values[-1 - values.size // 8] / 2
    sizes = np.abs(values[values != 0])
    skewed = inner[1] - inner[0] < _SKEWED * half
    if not (skewed and sizes.max() / 50 > sizes.min()):
        return _Axis(lambda at: (at / 2 - low / 2) / half, _linear_ticks(low, high), False)
    # Linear around zero, and logarithmic from 10**first outwards.
    last = math.floor(math.log10(sizes.max()))
    first = max(math.floor(math.log10(np.sort(sizes)[sizes.size // 20])), last - 300, -300)

    def stretch(at: float | np.ndarray) -> np.ndarray:
        return np.arcsinh(at / 10.0**first)

    powers = [10.0**power for power in range(first, last + 1)]
    ticks = [t for t in (*(-p for p in reversed(powers)), 0.0, *powers) if low <= t <= high]
    start, span = stretch(low), stretch(high) - stretch(low)
    return _Axis(lambda at: (stretch(at) - start) / span, ticks or [low], True)


def _linear_ticks(low: float, high: float) -> list[float]:
    rough = high / 6 - low / 6
    power = math.floor(math.log10(rough))
    step = next(size for size in (1, 2, 5, 10) if size * 10.0**power >= rough)
    first = math.ceil(low / 10.0**power / step)
    last = math.floor(high / 10.0**power / step)
    # Through text, which gives 0.3 where arithmetic gives 0.30000000000000004.
    return [float(f"{index * step}e{power}") for index in range(first, last + 1)] or [low]


def _date_axis(seconds: np.ndarray) -> _Axis:
    """Ticks at the starts of the longest unit of time that starts twice or more."""
    low, high = (int(each) for each in seconds[[0, -1]].clip(-(2.0**61), 2.0**61))
    ends = np.array([low - 1, high], "datetime64[s]")
    for unit in "YMDhms":
        before, last = ends.astype(f"datetime64[{unit}]").view(np.int64).tolist()
        if last - before >= 2:
            break
    starts = np.array(range(before + 1, last + 1, 1 + (last - before) // 8), f"datetime64[{unit}]")
    ticks = starts.astype("datetime64[s]").view(np.int64).tolist()
    labels = map(str, starts) if unit in "YMD" else (dates.spell(t)[5:] for t in ticks)
    return _Axis(lambda at: (at - low + 0.5) / (high - low + 1), ticks, False, tuple(labels))


def _spell(ticks: list[float]) -> list[str]:
    texts = [f"{tick:g}" for tick in ticks]
    return texts if len(set(texts)) == len(texts) else [f"{tick:.16g}" for tick in ticks]


def _labels(texts: Sequence[str], places: np.ndarray) -> list[str]:
    """Labels for the ticks that have room for one."""
    labels, free = [], 0.0
    for text, place in zip(texts, places, strict=True):
        reach = len(text) * _LABEL_CHARACTER_WIDTH / 2
        if place - reach >= free and place + reach <= _WIDTH:
            labels.append(f'<path class="grid" d="M{place:.1f} {_TOP}V{_BOTTOM}"/>')
            labels.append(f'<text x="{place:.1f}" y="{_HEIGHT - 11}" text-anchor="middle">')
            labels.append(f"{text}</text>")
            free = place + reach + 8
    return labels
