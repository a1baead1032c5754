"""The columns of several tables of one shape, for values of [rows, len(tables)]."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from tfops.encodings.edges import comparison_dtype
from tfops.encodings.evaluation import distance, search
from tfops.encodings.evaluation.arrays import Array, Ops, Step
from tfops.encodings.evaluation.distance import FLOAT32_MAX
from tfops.encodings.table import LIMIT, Table


def shape_of(table: Table) -> Hashable:
    """Tables for which this is equal can share their ops."""
    bounds = table.bounds and tuple(table.bounds)
    settings = bounds, table.warp, table.period, table.least_is_missing
    return bool(table.cuts.size), table.slopes is None, reads_x(table), settings


def reads_x(table: Table) -> bool:
    """Whether the columns depend on the value at all."""
    sloped = table.cuts.size or table.slopes is not None
    return bool(sloped or (table.rows[0] != table.missing_row).any())


def is_missing(ops: Ops, table: Table, dtype: np.dtype) -> Step | None:
    """Where values of a comparison type are missing, or None if they cannot be."""
    if dtype.kind == "f":
        return lambda x: ops.isnan(x if ops.on_host else ops.cast(x, np.float32))
    if not table.least_is_missing:
        return None
    least = ops.constant(np.iinfo(dtype).min, dtype)
    return lambda x: x <= least


def lines(ops: Ops, tables: Sequence[Table], given: np.dtype) -> Step:
    """Tables with no cuts. Their widths may differ, and the result is [rows, all columns]."""
    first, dtype = tables[0], comparison_dtype(given)
    if first.bounds is None:
        return lambda x: distance.to_real(ops, x, np.float32)
    heights = np.hstack([table.rows for table in tables])
    rows = ops.constant(heights)
    missing = ops.constant(np.hstack([t.missing_row for t in tables]))
    gaps = is_missing(ops, first, dtype) if reads_x(first) else None
    if first.slopes is None and not gaps:
        return lambda x: ops.repeat(rows, x)
    widths = [len(table.names) for table in tables]
    sources = ops.constant(np.arange(len(tables)).repeat(widths), ops.index)
    line = first.slopes is not None and _sloped_lines(ops, tables, dtype, heights)

    def columns(x: Array) -> Array:
        x = ops.select(x, sources) if max(widths) > 1 else x
        if not line:
            return ops.xp.where(gaps(x), missing, rows) if gaps else rows
        return ops.replace(line(x), gaps(x), missing) if gaps else line(x)

    return columns


def _sloped_lines(ops: Ops, tables: Sequence[Table], dtype: np.dtype, heights: np.ndarray) -> Step:
    warp = tables[0].warp
    bounds = tuple(tables[0].bounds or ())
    slopes = np.hstack([table.slopes for table in tables if table.slopes is not None])
    origins = np.hstack(
        [np.zeros((2, len(t.names))) if t.origins is None else t.origins for t in tables]
    )[:, None]
    real = distance.precision(ops, dtype, origins[0], slopes)
    warped = warp in ("log1p", "square")
    with np.errstate(all="ignore"):
        reach = np.minimum(LIMIT / np.abs(slopes) if not warped else np.inf, np.finfo(real).max)

    def read(values: np.ndarray) -> Step:
        constant = ops.constant(values)
        return lambda index: constant

    measure = distance.measure(ops, dtype, real, origins, reach, read)
    factors, centres, rows = (ops.constant(c, real) for c in (slopes, origins[0], heights))
    logarithm = _log1p_change(ops, origins[0], real) if warp == "log1p" else None
    low, high = (ops.constant(each, real) for each in bounds)

    def line(x: Array) -> Array:
        change = measure(x, None)
        if logarithm:
            change = logarithm(distance.to_real(ops, x, real), change)
        y = change * factors
        if warp == "square":
            y = y * (distance.to_real(ops, x, real) + centres)
        y = y + rows if heights.any() else y
        y = ops.clamp(y, low, high) if warped or bounds != (-LIMIT, LIMIT) else y
        return ops.cast(y, np.float32)

    return line


def _log1p_change(ops: Ops, centres: np.ndarray, real: np.dtype) -> distance.Distance:
    """log1p(x) - log1p(centre), from x and x - centre. It is 0 where x is -1 or less.

    TFLite computes log1p(t) as log(1 + t), which loses a small t, so a series covers those.
    """
    inverse, zero, limit, largest = (
        ops.constant(each, real) for each in (1 / (1 + centres), 0, 0.5, FLOAT32_MAX)
    )
    xp = ops.xp

    def change(x: Array, difference: Array) -> Array:
        defined = x > -1
        step = ops.clamp(xp.where(defined, difference, zero) * inverse, -limit, limit)
        half = step / (2 + step)
        series = half * (2 + half * half * (2 / 3 + half * half * (2 / 5)))
        ratio = (1 + xp.minimum(xp.where(defined, x, zero), largest)) * inverse
        return xp.where(abs(step) < 1 / 8, series, xp.log(xp.minimum(ratio, largest)))

    return change


def segments(
    ops: Ops, tables: Sequence[Table], given: np.dtype, *, direct: bool, padding: int = 0
) -> Step:
    """Tables with cuts, all of one width. The result is [rows, len(tables), width + padding].

    With `direct`, there is a row for every integer between a table's end cuts.
    """
    first, dtype = tables[0], comparison_dtype(given)
    features = [search.Segments.of(table, given) for table in tables]
    key_of = search.keys(ops, dtype)
    gaps = is_missing(ops, first, dtype)

    def rows_of(at: int) -> np.ndarray:
        rows = np.vstack([tables[at].rows, tables[at].missing_row])[features[at].picks]
        rows = np.pad(rows, [(0, 0), (0, padding)]) if padding else rows
        return rows.repeat(np.r_[1, np.diff(features[at].cuts), 1], 0) if direct else rows

    if direct:
        joined, starts = search.join(features, rows_of)
        find, shift = search.by_offset(ops, features, starts), None
    else:
        find, places = search.by_bisection(ops, features)
        # Tables with no ties among their cuts often have the very same rows.
        owners = [
            (id(t.rows), id(t.missing)) if len(f.picks) == len(t.rows) + 2 else f
            for t, f in zip(tables, features, strict=True)
        ]
        joined, starts = search.join(owners, rows_of)
        shift = ops.constant(starts - places, ops.index) if (starts != places).any() else None
    rows = ops.constant(joined)
    add_slopes = first.slopes is not None and _slopes(ops, tables, features, dtype, gaps)
    if first.period:
        period = ops.constant(first.period, dtype)
        outside = ops.constant(-1, dtype)

    def columns(x: Array) -> Array:
        if first.period:
            x = ops.replace(x % period, gaps(x), outside) if gaps else x % period
        index = find(key_of(x))
        found = ops.take(rows, index if shift is None else index + shift)
        return add_slopes(found, x, index) if add_slopes else found

    return columns


def _slopes(
    ops: Ops,
    tables: Sequence[Table],
    features: Sequence[search.Segments],
    dtype: np.dtype,
    gaps: Step | None,
) -> Callable[[Array, Array, Array], Array]:
    """Adds each segment's slopes times the distance into it."""

    def slopes_of(at: int) -> np.ndarray:
        given = np.asarray(tables[at].slopes)
        return np.vstack([given, np.zeros_like(given[:1])])[features[at].picks]

    def halves_of(at: int) -> np.ndarray:
        cuts = features[at].origins
        last_bits = cuts % 4096 if cuts.dtype.kind != "f" else np.zeros(len(cuts))
        first_bits = np.nan_to_num(cuts - last_bits, posinf=0, neginf=0)
        return np.stack([first_bits, last_bits], 1).astype(np.float64)

    slopes, origins = search.join(features, slopes_of)[0], search.join(features, halves_of)[0].T
    real = distance.precision(ops, dtype, origins[0][:, None], slopes)

    def read(values: np.ndarray) -> Step:
        constant = ops.constant(values)
        return lambda index: ops.take(constant, index)

    measure = distance.measure(ops, dtype, real, origins, np.finfo(real).max / 2, read)
    factors = ops.constant(slopes, real)
    zero = ops.constant(0, real)
    # Between two cuts the columns are bounded already.
    open_ended = any(np.asarray(table.slopes)[[0, -1]].any() for table in tables)
    low, high = (ops.constant(each, real) for each in tables[0].bounds or ())

    def add(rows: Array, x: Array, index: Array) -> Array:
        change = measure(x, index)
        change = ops.replace(change, gaps(x), zero) if gaps and dtype.kind == "f" else change
        y = ops.take(factors, index) * ops.xp.reshape(change, (-1, len(tables), 1))
        return rows + ops.cast(ops.clamp(y, low, high) if open_ended else y, np.float32)

    return add
