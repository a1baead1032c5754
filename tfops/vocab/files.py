"""Fits whatever `data.read` reads: in one pass here, or in shards on other processes."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from tfops.arguments import require_count
from tfops.data import blocks, frames, sources
from tfops.data.options import ID, KindGiven, Options, ReadOptions, once
from tfops.schema import TAGS, TEXT, TIME, Rule
from tfops.schema.errors import LateKindError
from tfops.vocab import limits, sketch
from tfops.vocab.sketch import Sketch
from tfops.vocab.vocabulary import Vocabulary

# Shards do not depend on the number of workers, so the result does not either.
_MAX_SHARDS = 256

Progress = Callable[[int], None]


def fit_table(source: sources.Sources, num_quantiles: int = 1000, **options: Any) -> Vocabulary:
    """Finds which columns hold numbers, words and dates, and fits them all in one pass.

    >>> from tfops import vocab
    >>> homes = {"area": [50, 80], "city": ["Oslo", "Lima"], "sold": ["2024-03-01", "2024-03-09"]}
    >>> vocab.fit_table(homes)
    Vocabulary('area', words=['city'], dates=['sold'])
    >>> vocab.fit_table(homes, columns=["area"], kinds={"area": "word"}).words["area"].values
    ('50', '80')

    Args:
        source: Files, folders or globs, or anything that `fit` takes. As there, data in memory
            gets exact edges, and files and streams are read in bounded memory.
        num_quantiles: Gives `num_quantiles - 1` edges to each column of numbers or dates.
        **options: Those of `fit_files` and `tfops.data.read`. `columns` or `exclude` fits only
            some columns, `kinds={name: "word"}` sets one's kind, and `day_first` says how to
            read 01/02/2024. Besides "number", "word" and "date", a kind may be "text", "tags",
            "time" or "id". With `kinds=` an earlier fit's schema, its rules stay, and take in
            new words.
    """
    return fit_files(source, num_quantiles, **{**options, "kinds": options.get("kinds") or "all"})


def fit_files(
    paths: sources.Sources,
    num_quantiles: int = 1000,
    *,
    distinct: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    dask: str | None = None,
    progress: Progress = lambda rows: None,
    **options: Unpack[ReadOptions],
) -> Vocabulary:
    """Fits the numbers in files, and skips a column that has no finite value, with a notice.

    >>> from pathlib import Path
    >>> from tfops import vocab
    >>> _ = Path("homes.csv").write_text("area,price\\n50,1.5\\n80,2.5\\n")
    >>> vocab.fit_files("homes.csv", num_quantiles=2, exclude=["price"])["area"].edges
    array([65.])

    Args:
        paths: Files, folders or globs.
        num_quantiles: Gives `num_quantiles - 1` edges.
        distinct: Counts each distinct value once, as in `fit`.
        workers: The number of local processes to spread the files over.
        scheduler: The address of a Dask scheduler to spread them over instead. Its workers need
            tfops, and the files at the same paths.
        dask: Another name for `scheduler`.
        progress: Called with the number of rows read so far.
        **options: Those of `tfops.data.read`, such as `columns` and `exclude`.
    """
    limits.check_num_quantiles(num_quantiles)
    settings = Options(**options)
    files = sources.resolve(paths, settings)
    found = sketch_files(
        files,
        settings,
        exact=sketch.is_in_memory(paths),
        workers=workers,
        scheduler=scheduler or dask,
        progress=progress,
        num_quantiles=num_quantiles,
    )
    empty = sketch.unfittable(found)
    if len(empty) == len(sketch.tallies(found)):
        more = f" or the {len(files) - 1:,} other parts" if len(files) > 1 else ""
        raise ValueError(
            f"A fit needs at least one finite value. Received none in {files[0]}{more}."
        )
    for name in empty:
        if name not in (settings.columns or ()):
            sketch.forget(found, [name])
            settings.notice(f"Skipped column {name!r}: no value is finite.")
    return found.finish(num_quantiles, distinct=distinct)


def sketch_files(
    files: Sequence[sources.Source],
    options: Options,
    *,
    exact: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    progress: Progress = lambda rows: None,
    num_quantiles: int = 2,
) -> Sketch:
    """The sketch of resolved sources. `fit_files` describes the arguments."""
    require_count("workers", workers)
    if workers > 1 and scheduler is not None:
        raise ValueError("Give `workers` or `scheduler`, not both: a cluster has its own workers.")
    streams = [file for file in files if isinstance(file, frames.Stream)]
    if any(stream.once for stream in streams) and (workers > 1 or scheduler is not None):
        raise ValueError("`workers` and `scheduler` spread files or frames. Received an iterator.")
    named_kinds = _named_kinds(options)
    if isinstance(options.kinds, Mapping):
        kinds = {name: _as_counted(given) for name, given in options.kinds.items()}
        options = dataclasses.replace(options, kinds=kinds)
    options = dataclasses.replace(options, notice=once(options.notice))
    while True:
        try:
            if scheduler is None and min(workers, len(files)) == 1:
                found = _read(files, options, None, progress, exact, num_quantiles)[0]
            else:
                found = _spread(files, options, workers, scheduler, progress, exact, num_quantiles)
            sketch.note_named_kinds(found, named_kinds)
            return found
        except LateKindError as error:
            if any(stream.once for stream in streams):
                raise
            for name in error.kinds:
                options.notice(f"Reading again from the start: column {name!r} holds words.")
            known = options.kinds if isinstance(options.kinds, Mapping) else {}
            options = dataclasses.replace(options, kinds={**known, **error.kinds})


def sketch_like(
    vocabulary: Vocabulary,
    files: Sequence[sources.Source],
    options: Options,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    progress: Progress = lambda rows: None,
) -> tuple[Sketch, list[str]]:
    """The sketch of new data, read as the vocabulary's was, and the names that are new in it."""
    known = vocabulary.schema
    names = sorted(set(sources.names(files, options)) - set(options.exclude))
    folded = {name.casefold() for name in names}
    kinds = {name: entry for name, entry in known.items() if name.casefold() in folded}
    folded = {name.casefold() for name in kinds}
    new = [] if options.columns else [name for name in names if name.casefold() not in folded]
    if not kinds:
        raise ValueError(f"{files[0]} has no column of the vocabulary's, such as {min(known)!r}.")
    options = dataclasses.replace(options, kinds=kinds, columns=options.columns or list(kinds))
    return sketch_files(
        files, options, workers=workers, scheduler=scheduler, progress=progress
    ), new


def _as_counted(given: KindGiven) -> KindGiven:
    """An entry of `kinds`, such that text, tags and times come as words, which a sketch counts."""
    if isinstance(given, Rule) and given.kind in (TEXT, TAGS, TIME):
        return dataclasses.replace(given, settled=False)
    return given


def _named_kinds(options: Options) -> dict[str, str]:
    given = options.kinds if isinstance(options.kinds, Mapping) else {}
    return {
        name: ID if given[name] == ID or rule.ids else rule.kind
        for name, rule in options.given_rules().items()
    }


def _spread(
    files: Sequence[sources.Source],
    options: Options,
    workers: int,
    scheduler: str | None,
    progress: Progress,
    exact: bool,
    num_quantiles: int,
) -> Sketch:
    from tfops import workers as pools

    count = min(len(files), _MAX_SHARDS)
    bounds = [len(files) * shard // count for shard in range(count + 1)]
    # The caller's `notice` may not pickle. Each shard collects its notices instead.
    portable = dataclasses.replace(options, notice=print)
    settings = exact, num_quantiles
    jobs = [
        pools.Job(str(files[start]), _read_shard, (files, portable, slice(start, stop), *settings))
        for start, stop in itertools.pairwise(bounds)
    ]
    merged, total = None, 0
    with contextlib.closing(pools.in_order(jobs, workers=workers, scheduler=scheduler)) as results:
        for found, rows, notices in results:
            merged = found if merged is None else merged.merge(found)
            total += rows
            progress(total)
            for notice in notices:
                options.notice(notice)
    assert isinstance(merged, Sketch)
    return merged


def _read_shard(
    files: Sequence[sources.Source], options: Options, part: slice, exact: bool, num_quantiles: int
) -> tuple[Sketch, int, list[str]]:
    notices: list[str] = []
    collecting = dataclasses.replace(options, notice=notices.append)
    return *_read(files, collecting, part, lambda rows: None, exact, num_quantiles), notices


def _read(
    files: Sequence[sources.Source],
    options: Options,
    part: slice | None,
    progress: Progress,
    exact: bool,
    num_quantiles: int,
) -> tuple[Sketch, int]:
    found, rows = Sketch(kinds=None if options.kinds is None else "all", exact=exact), 0
    for chunk in sources.chunks(files, options, part):
        if not rows:
            sketch.check_edges(len(chunk.batch), num_quantiles)
        try:
            sketch.add(found, chunk.batch, borrow=True)
        except ValueError as error:
            error.args = (f"{chunk.source}: {error}",)
            raise
        rows += blocks.size(chunk.batch)
        progress(rows)
    if rows:
        sketch.note_rules(found, chunk.rules())
    return found, rows
