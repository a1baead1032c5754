"""The inputs that a check runs on: those most likely to split two runtimes, and the user's."""

import itertools
import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import tfops.data
from tfops.checks.answers import Rows, row_count, select
from tfops.checks.numpy_runner import Encoding
from tfops.data import frames
from tfops.runtime import observations
from tfops.runtime.columns import Columns
from tfops.runtime.manifest import Manifest
from tfops.runtime.observations import FIRST_STEP, LATER_STEP, STEP_TYPE, Input, Observation
from tfops.schema import Rule

# The rows that a graph is run on at once. Being prime, it tells the batch axis from others.
BLOCK = 61

_LEAST_EDGE_ROWS = 96
_ROWS_AT_ONCE = 4096
_VALUES_AT_ONCE = 1 << 22
# With more features than this, several share each row that holds an extreme.
_EXTREME_GROUPS = 48
_STEPS = 12
_KEYS_SAMPLED = 1000
_ODD_WORDS = ("", " ", "[UNK]", "never seen", "größe", "日本語", "🙂", "x" * 300)

# Edges, words or marks, around which values are tried.
Points = np.ndarray | Sequence[Any]
# Values to try, by the positions within a feature that take them.
Places = dict[tuple[int, ...], np.ndarray]
# Rows to check on: a dict of arrays, a frame, an iterable or dataset of these, or paths.
Data = Any


def sampled(keys: np.ndarray) -> list[Any]:
    """An even sample of a table's words or integers."""
    places = np.linspace(0, len(keys) - 1, min(len(keys), _KEYS_SAMPLED), dtype=int)
    return observations.plain(keys[places]).tolist()


def uniform(inputs: Mapping[str, Input], high: float, rows: int, seed: int) -> Rows:
    """Random numbers from 0 to `high`. Words are such numbers, spelt out."""
    random = np.random.default_rng(seed)
    drawn = {}
    for name, (shape, dtype) in inputs.items():
        numbers = random.uniform(0, high, [rows, *shape])
        drawn[name] = (numbers.astype(bytes) if dtype.kind == "O" else numbers).astype(dtype)
    return drawn


def generate(
    fake: Rows,
    manifest: Manifest,
    encodings: Sequence[Encoding],
    accepts: Callable[[Rows], bool],
    truncated: Mapping[str, Sequence[type[np.integer]]],
    seed: int,
) -> Rows:
    """The `fake` rows, every edge and key with its neighbours, zeros, and each type's extremes.

    A feature that `accepts` refuses such values for, like an index, keeps its fake ones.
    `truncated` has the integer types to which each feature is cast from floating point.
    """
    if manifest.keys and not accepts(fake):
        # A table may refuse a key that it does not know, so these are the safe values.
        fake = dict(fake)
        for name in filter(manifest.keys.get, fake):
            with np.errstate(all="ignore"):
                known = np.array(manifest.keys[name]).astype(fake[name].dtype)
            fake[name] = np.resize(observations.as_bytes(known), fake[name].shape)
    free = [name for name, x in fake.items() if x.dtype.kind in "biufO" and x.size]
    free = [name for name in free if name not in manifest.carried]
    near = _near({name: fake[name] for name in free}, manifest, encodings)
    extremes = {
        name: _extremes(fake[name].dtype, name in manifest.edges, truncated.get(name, ()))
        for name in free
    }

    def rows_for(some: list[str]) -> dict[str, np.ndarray]:
        return _rows(fake, {n: near[n] for n in some}, {n: extremes[n] for n in some}, seed)

    def accepted(refused: list[str]) -> list[str]:
        """Halves the features until those that are refused stand alone."""
        half = len(refused) // 2
        if not half:
            return []
        kept = []
        for some in refused[:half], refused[half:]:
            kept += some if accepts(rows_for(some)) else accepted(some)
        return kept

    if not accepts(rows := rows_for(free)):
        rows = rows_for(accepted(free))
    if manifest.state:
        rows[STEP_TYPE] = _step_types(row_count(rows), _STEPS)
    return rows


def _step_types(rows: int, steps: int) -> np.ndarray:
    return np.where(np.arange(rows) % steps, LATER_STEP, FIRST_STEP).astype(np.int32)


def _near(fake: Rows, manifest: Manifest, encodings: Sequence[Encoding]) -> dict[str, Places]:
    """The values at and beside each feature's edges and keys.

    The NumPy runtime knows which element meets which edges. The manifest tells only the feature.
    """
    near: dict[str, Places] = {name: {} for name in fake}

    def add(name: str, elements: tuple[int, ...], points: Points) -> None:
        if (values := _around(points, fake[name].dtype)).size:
            before = near[name].get(elements)
            near[name][elements] = values if before is None else np.union1d(before, values)

    for name, elements, edges in (each for encoding in encodings for each in encoding.edges):
        if name in fake:
            add(name, elements, edges[np.isfinite(edges)])
    for name, values in fake.items():
        whole = tuple(range(values[:1].size))
        if not near[name] or whole in near[name]:
            add(name, whole, [*manifest.edges.get(name, ()), *manifest.keys.get(name, ())])
    for name, rule in manifest.rules().items():
        if name in fake and (raw := _raw_values(rule, fake[name].dtype)):
            add(name, next(iter(near[name]), (0,)), raw)
    return near


def _raw_values(rule: Rule, dtype: np.dtype) -> Sequence[str | float]:
    """The marks for missing, and an even sample of the other spellings that training saw."""
    if dtype.kind != "O":
        return [mark for mark in rule.missing_numbers if math.isfinite(mark)]
    others = [text for text, word in rule.lookup().items() if text != word]
    return [*rule.missing, *sampled(np.array(others, object))]


def _rows(
    fake: Rows, near: Mapping[str, Places], extremes: Rows, seed: int
) -> dict[str, np.ndarray]:
    """Only the features in `near` are free to take other values than their fake ones."""
    random = np.random.default_rng(seed)
    lengths = (-(-len(x) // len(at)) for places in near.values() for at, x in places.items())
    count = max([_LEAST_EDGE_ROWS, *lengths])
    together = max(map(len, extremes.values()), default=0)
    total = count + together * (1 + min(len(extremes), _EXTREME_GROUPS))
    rows = {}
    for name, values in fake.items():
        rows[name] = values[random.integers(len(values), size=total)]
        for at, nearby in near.get(name, {}).items():
            cycled = np.resize(random.permutation(nearby), (total, len(at)))
            # Shuffled again, so that features with the same edges do not move in step.
            random.shuffle(cycled[:count].reshape(-1))
            rows[name].reshape(total, -1)[:, at] = cycled
        if name in near and not near[name]:
            rows[name][random.random(rows[name].shape) < 0.25] = 0  # So that masks vary.
    # An extreme swamps the rest of its row, so each also gets a row in which it is alone.
    for nth, (name, values) in enumerate(extremes.items()):
        flat = rows[name].reshape(total, -1)
        alone = count + together * (1 + nth % _EXTREME_GROUPS)
        flat[count : count + together] = np.resize(values, together)[:, None]
        flat[alone : alone + len(values)] = values[:, None]
    return {name: np.concatenate([rows[name], values]) for name, values in fake.items()}


def _around(edges: Points, dtype: np.dtype) -> np.ndarray:
    """Each edge as `dtype`, with the value below and the value above."""
    if dtype.kind == "O":
        variants = [(w, w.swapcase(), f"{w} ", w[:-1]) for w in edges[:: len(edges) // 8 + 1]]
        words = {*edges, *itertools.chain(*variants), *_ODD_WORDS}
        return observations.as_bytes(np.array(sorted(words), object))
    if dtype.kind == "f":
        with np.errstate(all="ignore"):
            nearest = np.array(edges, np.float64).astype(dtype)
            sides = [np.nextafter(nearest, dtype.type(end)) for end in (-np.inf, np.inf)]
        return np.unique([nearest, *sides])
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    edges = np.unique(edges).tolist() if isinstance(edges, np.ndarray) else edges
    whole = {n for edge in edges for n in range(math.ceil(edge) - 1, math.floor(edge) + 2)}
    return np.array(sorted(n for n in whole if low <= n <= high), dtype)


def _extremes(dtype: np.dtype, encoded: bool, truncated: Sequence[type[np.integer]]) -> np.ndarray:
    """Only an `encoded` feature gets infinities and NaN: other layers make no promise for them."""
    if dtype.kind == "O":
        return np.array([b""], object)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f" and truncated and not encoded:
        # A cast to an integer type that is too small has no defined result.
        low = max(-30_000, *(np.iinfo(each).min for each in truncated))
        high = min(30_000, *(np.iinfo(each).max for each in truncated))
        return np.array([0, low, high], dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        beyond = [-np.inf, np.inf, np.nan] if encoded else []
        return np.array([0, limits.min, limits.max, limits.tiny, *beyond], dtype)
    return np.array([0, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


def batches(
    data: Data, every: Mapping[str, Input], read: Collection[str], manifest: Manifest
) -> Iterator[dict[str, np.ndarray]]:
    """The user's data in batches of `every` input. Features that are not `read` may be absent.

    For a policy with state, the last batch axis is time, unless the data gives each step's type.
    """
    inputs = {name: spec for name, spec in every.items() if name not in manifest.carried}
    needed = [name for name in inputs if name in read]
    columns = Columns({"nodes": [], "schema": manifest.schema}, inputs)
    for batch in _iterate(data, needed, columns):
        if isinstance(batch, tuple) and not isinstance(data, tuple):
            batch = batch[0]  # As in Keras, a dataset's tuple is (features, labels).
        features = columns.read(observations.by_name(batch, inputs))
        given = {name: every[name] for name in every if name in needed or name in features}
        rows, shape = observations.as_rows(features, given)
        count = row_count(rows) if rows else 0
        if not count:
            continue
        if manifest.state:
            rows.setdefault(STEP_TYPE, _step_types(count, shape[-1] if shape else 1))
        for name in every.keys() - rows.keys():
            shape, dtype = every[name]
            rows[name] = np.full([count, *shape], "" if dtype.kind == "O" else 0, dtype)
        yield {name: observations.as_bytes(rows[name]) for name in every}


def _iterate(data: Data, names: list[str], columns: Columns) -> Iterator[Observation]:
    if data is None:
        return iter(())
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        kinds = {name: columns.trained[name] for name in names if name in columns.trained} or None
        text = [name for name in names if name not in columns.rules]
        return iter(tfops.data.read(paths, _ROWS_AT_ONCE, columns=names, kinds=kinds, text=text))
    if frames.has_names(data) or isinstance(data, tuple) or hasattr(data, "shape"):
        return iter([data])
    return iter(data)


def rows_at_once(inputs: Mapping[str, Input], encodings: Sequence[Encoding]) -> int:
    """A batch size that bounds the memory of a check."""
    width = sum(math.prod(spec.shape) for spec in inputs.values())
    width += sum(len(each.columns) for each in encodings)
    return min(max(_VALUES_AT_ONCE // max(width, 1) // BLOCK, 1) * BLOCK, _ROWS_AT_ONCE)


def evenly(rows: Rows, most: int) -> Iterator[Rows]:
    """Batches of one size, since XLA compiles for each. The last may repeat a few rows."""
    count = row_count(rows)
    size = math.ceil(count / math.ceil(count / most))
    for end in range(size, count + size, size):
        yield select(rows, slice(min(end, count) - size, end))
