"""Fits whatever `data.read` reads: in one pass here, or in shards on other processes."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Unpack

from tfops.arguments import require_count
from tfops.data import blocks, sources
from tfops.data.options import ID, Options, ReadOptions, once
from tfops.schema import TAGS, TEXT, TIME, WORD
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
    empty = [name for name, t in found.tallies.items() if t.kind != WORD and not t.can_finish()]
    if len(empty) == len(found.tallies):
        more = f" or the {len(files) - 1:,} other parts" if len(files) > 1 else ""
        raise ValueError(
            f"A fit needs at least one finite value. Received none in {files[0]}{more}."
        )
    for name in empty:
        if name not in (settings.columns or ()):
            del found.tallies[name]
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
    is_read_once = any(file.once for file in files)
    if is_read_once and (workers > 1 or scheduler is not None):
        raise ValueError("`workers` and `scheduler` spread files or frames. Received an iterator.")
    kinds = dict(options.given_kinds())
    named_kinds = {}
    for name, rule in options.given_rules().items():
        named_kinds[name] = ID if kinds[name] == ID or rule.ids else rule.kind
        if rule.kind in (TEXT, TAGS, TIME):  # These then come as words, which a sketch counts.
            kinds[name] = dataclasses.replace(rule, settled=False)
    notice = once(options.notice)
    while True:
        options = dataclasses.replace(options, kinds=kinds or options.kinds, notice=notice)
        reading = _Reading(files, options, exact, num_quantiles)
        try:
            if scheduler is None and min(workers, len(files)) == 1:
                found = reading.here(None, progress)[0]
            else:
                found = reading.spread(workers, scheduler, progress)
            found.named_kinds = named_kinds
            return found
        except LateKindError as error:
            if is_read_once:
                raise
            notice(f"Reading again from the start: column {error.column!r} holds words.")
            kinds |= error.kinds


def options_like(
    vocabulary: Vocabulary, files: Sequence[sources.Source], options: Options
) -> tuple[Options, list[str]]:
    """The options that read new data as the vocabulary's was, and the names that are new in it."""
    known = vocabulary.schema
    names = sorted(set(sources.names(files, options)) - set(options.exclude))
    folded = {name.casefold() for name in names}
    kinds = {name: rule for name, rule in known.items() if name.casefold() in folded}
    folded = {name.casefold() for name in kinds}
    new = [] if options.columns else [name for name in names if name.casefold() not in folded]
    if not kinds:
        raise ValueError(f"{files[0]} has no column of the vocabulary's, such as {min(known)!r}.")
    return dataclasses.replace(options, kinds=kinds, columns=options.columns or list(kinds)), new


class _Reading(NamedTuple):
    """One pass of a fit, which other processes can take parts of."""

    files: Sequence[sources.Source]
    options: Options
    exact: bool
    num_quantiles: int

    def here(self, part: slice | None, progress: Progress) -> tuple[Sketch, int]:
        """The sketch of the files, or of a part of them, and its rows."""
        found = Sketch(kinds=None if self.options.kinds is None else "all", exact=self.exact)
        rows = 0
        for chunk in sources.chunks(self.files, self.options, part):
            limits.check_edges(len(chunk.batch), self.num_quantiles)
            try:
                sketch.add(found, chunk.batch, borrow=True)
            except ValueError as error:
                error.args = (f"{chunk.source}: {error}",)
                raise
            rows += blocks.size(chunk.batch)
            progress(rows)
        found.rules = chunk.rules() if rows else {}
        return found, rows

    def shard(self, part: slice) -> tuple[Sketch, int, list[str]]:
        notices: list[str] = []
        collecting = self._replace(options=dataclasses.replace(self.options, notice=notices.append))
        return *collecting.here(part, lambda rows: None), notices

    def spread(self, workers: int, scheduler: str | None, progress: Progress) -> Sketch:
        from tfops.workers import Job, in_order

        count = min(len(self.files), _MAX_SHARDS)
        bounds = [len(self.files) * shard // count for shard in range(count + 1)]
        # The caller's `notice` may not pickle. Each shard collects its notices instead.
        portable = self._replace(options=dataclasses.replace(self.options, notice=print))
        jobs = [
            Job(str(self.files[start]), _Reading.shard, (portable, slice(start, stop)))
            for start, stop in itertools.pairwise(bounds)
        ]
        merged, total = None, 0
        with contextlib.closing(in_order(jobs, workers=workers, scheduler=scheduler)) as results:
            for found, rows, notices in results:
                merged = found if merged is None else merged.merge(found)
                total += rows
                progress(total)
                for notice in notices:
                    self.options.notice(notice)
        assert isinstance(merged, Sketch)
        return merged
