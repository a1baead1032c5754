"""Fits data files: in one pass here, or in shards on other processes."""

import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tfops.vocab import limits
from tfops.vocab.sketch import Sketch, tallies
from tfops.vocab.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tfops.data.options import Options

# Shards do not depend on the number of workers, so the result does not either.
_MAX_SHARDS = 256


def fit_files(
    paths: Any,
    num_quantiles: int = 1000,
    *,
    distinct: bool = False,
    workers: int = 1,
    dask: str | None = None,
    progress: Callable[[int], None] = lambda rows: None,
    **options: Any,
) -> Vocabulary:
    """Fits files as `fit` would, and skips a column that has no finite value, with a notice.

    Args:
        paths: Files, folders or globs.
        num_quantiles, distinct: As in `fit`.
        workers: The number of local processes to spread the files over.
        dask: The address of a Dask scheduler to spread them over instead. Its workers need
            tfops, and the files at the same paths.
        progress: Called with the number of rows read so far.
        options: Those of `tfops.data.read`, such as `columns` and `exclude`.
    """
    limits.check_num_quantiles(num_quantiles)
    sketch = sketch_files(paths, workers=workers, dask=dask, progress=progress, **options)
    found = tallies(sketch)
    empty = [name for name, tally in found.items() if not tally.has_finite_value()]
    if len(empty) == len(found):
        given = ", ".join(map(str, paths)) if isinstance(paths, list | tuple) else paths
        raise ValueError(f"A fit needs at least one finite value. Received none in {given}.")
    for name in empty:
        if name not in (options.get("columns") or ()):
            del found[name]
            options.get("notice", warnings.warn)(f"Skipped column {name!r}: no value is finite.")
    return sketch.finish(num_quantiles, distinct=distinct)


def sketch_files(
    paths: Any, *, workers: int, dask: str | None, progress: Callable[[int], None], **options: Any
) -> Sketch:
    """The sketch of all the files. `fit_files` describes the arguments."""
    from tfops.data import sources
    from tfops.data.options import Options

    if not isinstance(workers, int) or workers < 1:
        raise ValueError(f"`workers` must be a positive integer. Received {workers!r}.")
    if workers > 1 and dask is not None:
        raise ValueError("Give `workers` or `dask`, not both: a cluster has its own workers.")
    settings = Options(**options)
    files = sources.resolve(paths, settings)
    if dask is None and min(workers, len(files)) == 1:
        return _read(files, settings, None, progress)[0]
    return _spread(files, settings, workers, dask, progress)


def _spread(
    files: Sequence[Any],
    options: "Options",
    workers: int,
    dask: str | None,
    progress: Callable[[int], None],
) -> Sketch:
    from tfops import workers as pools

    count = min(len(files), _MAX_SHARDS)
    bounds = [len(files) * shard // count for shard in range(count + 1)]
    # The caller's `notice` may not pickle. Each shard collects its notices instead.
    portable = dataclasses.replace(options, notice=print)
    jobs = [
        pools.Job(str(files[start]), _read_shard, (files, portable, slice(start, stop)))
        for start, stop in itertools.pairwise(bounds)
    ]
    merged, total, said = Sketch(), 0, set()
    with contextlib.closing(pools.in_order(jobs, workers=workers, dask=dask)) as results:
        for sketch, rows, notices in results:
            merged.merge(sketch)
            total += rows
            progress(total)
            for notice in notices:
                if notice not in said:
                    said.add(notice)
                    options.notice(notice)
    return merged


def _read_shard(
    files: Sequence[Any], options: "Options", part: slice
) -> tuple[Sketch, int, list[str]]:
    notices: list[str] = []
    collecting = dataclasses.replace(options, notice=notices.append)
    return *_read(files, collecting, part, lambda rows: None), notices


def _read(
    files: Sequence[Any], options: "Options", part: slice | None, progress: Callable[[int], None]
) -> tuple[Sketch, int]:
    from tfops.data import blocks, sources

    sketch, rows = Sketch(), 0
    for chunk in sources.chunks(files, options, part):
        try:
            sketch.update(chunk.batch)
        except ValueError as error:
            raise ValueError(f"{chunk.source}: {error}") from None
        rows += blocks.size(chunk.batch)
        progress(rows)
    return sketch, rows
