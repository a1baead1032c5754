"""The one-pass, mergeable fit."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from tfops.data import frames, reading
from tfops.data.sources import Sources
from tfops.schema import DATE, NUMBER, WORD, Rule
from tfops.vocab import inputs, limits, rules, threads
from tfops.vocab.dates import DateTally
from tfops.vocab.tally import Tally
from tfops.vocab.vocabulary import Vocabulary, of_entries
from tfops.vocab.words import WordTally

# A Tally, a DateTally or a WordTally. Each takes only its own kind of values.
ColumnTally: TypeAlias = Any

_KINDS = {"O": WORD, "U": WORD, "S": WORD, "T": WORD, "M": DATE}


class Sketch:
    """A fit in progress. It summarises batches in bounded memory, and can be merged and pickled.

    >>> from tfops import vocab
    >>> left, right = vocab.Sketch(), vocab.Sketch()
    >>> left.update({"x": [1, 2, 3, 4]}).merge(right.update({"x": [5, 6, 7, 8]}))
    Sketch(1 feature)
    >>> left.finish(num_quantiles=4)["x"].edges
    array([2.75, 4.5 , 6.25])

    Args:
        kinds: With "all", arrays of strings are counted as words, and arrays of `datetime64` as
            dates, as `data.read(kinds="all")` gives them. By default both are refused.
        exact: Whether to keep a copy of every number, so that the edges are exact however many
            distinct values there are. Memory then grows with the rows.
    """

    def __init__(self, *, kinds: str | None = None, exact: bool = False) -> None:
        if kinds not in (None, "all"):
            raise ValueError(f"`kinds` must be 'all' or None. Received {kinds!r:.60}.")
        self._kinds, self._exact = kinds, exact
        self.tallies: dict[str, ColumnTally] = {}
        # How a reader read the columns, and the kinds that its caller named, which are not judged.
        self.rules: dict[str, Rule] = {}
        self.named_kinds: dict[str, str] = {}

    def __repr__(self) -> str:
        count = len(self.tallies)
        return f"Sketch({count} {'feature' if count == 1 else 'features'})"

    def update(self, batch: Sources) -> "Sketch":
        """Adds a dict of arrays, or anything else that `fit` takes, and returns this sketch.

        An array may have any shape: its elements are pooled. A batch that is refused leaves
        the sketch as it was.
        """
        return self._update(batch, borrow=False)

    def _update(self, batches: Sources, borrow: bool) -> "Sketch":
        for part in frames.parts(batches):
            is_table = frames.is_table(part)
            read = reading.read(part, kinds=self._kinds) if is_table else reading.to_batches(part)
            for columns in read:
                add(self, columns, borrow=borrow)
            if isinstance(read, reading.Batches) and self._kinds:
                self.rules = rules.merged(self.rules, read.rules())
        return self

    def merge(self, other: "Sketch") -> "Sketch":
        """Adds all that `other` has seen, and returns this sketch. `other` is unchanged."""
        if not isinstance(other, Sketch):
            raise ValueError(f"`other` must be a Sketch. Received a {type(other).__name__}.")
        if self._exact and not other._exact:
            raise ValueError("A sketch with `exact=True` can only take in another such sketch.")
        merged_rules = rules.merged(self.rules, other.rules)
        self._admit({name: tally.kind for name, tally in other.tallies.items()})
        for name, tally in other.tallies.items():
            self.tallies[name].merge(tally)
        self.rules = merged_rules
        return self

    def finish(self, num_quantiles: int = 1000, *, distinct: bool = False) -> Vocabulary:
        """The vocabulary of the data so far, as `fit` gives it. The sketch can go on."""
        limits.check_num_quantiles(num_quantiles)
        if not any(tally.size or tally.missing for tally in self.tallies.values()):
            raise ValueError("A fit needs at least one row. Received no rows.")
        ranked = {name: tally for name, tally in self.tallies.items() if tally.kind != WORD}
        limits.check_edges(len(ranked), num_quantiles)
        for name, tally in ranked.items():
            if not tally.can_finish():
                raise ValueError(
                    f"Feature {name!r} needs at least one finite value. "
                    f"Received {tally.missing + tally.size:,} missing or infinite ones."
                )
        jobs = [(tally, int(num_quantiles), distinct) for tally in ranked.values()]
        features = iter(threads.each(Tally.finish, jobs, sum(t.size for t in ranked.values())))
        entries = {}
        schema = {}
        for name, tally in self.tallies.items():
            rule = self.rules.get(name)
            entries[name] = tally.finish() if tally.kind == WORD else next(features)
            if tally.kind == DATE:
                entries[name] = tally.dates(entries[name], rule and rule.day_first)
            if rule:
                # Only a fit of all kinds looks beyond the kind that a column was read as.
                named = self.named_kinds.get(name) if self._kinds else rule.kind
                schema[name] = rules.settled(name, rule, entries[name], tally, named)
        return of_entries(entries, schema)

    def _admit(self, kinds: Mapping[str, str]) -> None:
        """Starts a tally for each new column, or refuses before it changes anything."""
        new = [name for name in kinds if name not in self.tallies]
        limits.check(len(self.tallies) + len(new), limits.MAX_FEATURES, "features", "the data")
        for name, kind in kinds.items():
            if name not in self.tallies:
                limits.check_name(name)
            elif kind != (before := self.tallies[name].kind):
                raise ValueError(f"Feature {name!r} must go on with {before}s. Received {kind}s.")
        for name in new:
            ranked = DateTally if kinds[name] == DATE else Tally
            self.tallies[name] = WordTally() if kinds[name] == WORD else ranked(self._exact)


def add(sketch: Sketch, columns: Mapping[str, np.ndarray], *, borrow: bool = False) -> None:
    """Adds one batch of arrays.

    With `borrow`, an exact sketch keeps those very arrays, and leaves NaN for its sort to find.
    Such a sketch is good only for `finish`.
    """
    by_type = _KINDS if sketch._kinds else {}
    kinds = {name: by_type.get(column.dtype.kind, NUMBER) for name, column in columns.items()}

    def flatten(name: str, column: np.ndarray) -> tuple[np.ndarray | list[str], int]:
        if kinds[name] != NUMBER:
            return inputs.words(name, column) if kinds[name] == WORD else inputs.dates(column)
        if sketch._exact and borrow:
            return inputs.flatten(name, column)
        return inputs.numbers_present(name, column.copy() if sketch._exact else column)

    flat = [flatten(name, column) for name, column in columns.items()]
    sketch._admit(kinds)
    due, work = [], 0
    for name, (values, missing) in zip(columns, flat, strict=True):
        tally = sketch.tallies[name]
        tally.missing += missing
        # Counting words holds Python's lock, so threads would gain nothing.
        if tally.kind != WORD and (more := tally.work(values)):
            due.append((tally, values))
            work += more
        else:
            tally.add(values)
    threads.each(lambda tally, values: tally.add(values), due, work)


def is_in_memory(data: Sources) -> bool:
    """Whether `data` is a dict or a frame, or a list of them."""
    return all(map(frames.has_names, data if isinstance(data, list | tuple) else [data]))


def fit(data: Sources, num_quantiles: int = 1000, *, distinct: bool = False) -> Vocabulary:
    """Fits the quantiles of each column of numbers, on every core. `fit_table` fits all kinds.

    Data in memory gets exact edges. A stream is read once, in bounded memory: its edges are exact
    up to 65,536 distinct values a column, and within 0.1% in rank after.

    >>> from tfops import vocab
    >>> vocab.fit({"x": [1, 2, 3, 4, 5, 6, 7, 8]}, num_quantiles=4)["x"].edges
    array([2.75, 4.5 , 6.25])

    Args:
        data: A dict of arrays, a frame (pandas, Polars or Arrow) or a list of these; or a stream,
            which is any other iterable or `tf.data.Dataset` of them. NaN, None and masked values
            count as missing. A frame's other columns are skipped with a warning.
        num_quantiles: Gives `num_quantiles - 1` edges, by `np.quantile`'s default rule.
        distinct: Counts each distinct value once, so that one common value cannot use up
            the edges.
    """
    limits.check_num_quantiles(num_quantiles)
    if isinstance(data, Mapping):
        limits.check_edges(len(data), num_quantiles)
    found = Sketch(exact=is_in_memory(data))._update(data, borrow=True)
    return found.finish(num_quantiles, distinct=distinct)
