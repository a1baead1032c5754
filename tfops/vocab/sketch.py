"""The one-pass, mergeable fit."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from tfops import data as reading
from tfops.data import frames
from tfops.data.sources import Sources
from tfops.schema import DATE, NUMBER, WORD, Rule
from tfops.vocab import inputs, limits, rules, threads
from tfops.vocab.dates import DateTally
from tfops.vocab.tally import Tally, Whole
from tfops.vocab.vocabulary import Vocabulary
from tfops.vocab.words import WordTally

# A Tally, a Whole, a WordTally or a DateTally. Each takes only its own kind of values.
ColumnTally: TypeAlias = Any

_KINDS = {"O": WORD, "U": WORD, "S": WORD, "T": WORD, "M": DATE}
_Flat = tuple[np.ndarray | list[str], int]
_FLATTEN: dict[str, Callable[[str, np.ndarray], _Flat]] = {
    NUMBER: inputs.numbers_present,
    WORD: inputs.words,
    DATE: inputs.dates,
}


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
        self._tallies: dict[str, ColumnTally] = {}
        # How the columns were read, if a reader read them, and the kinds that its caller named.
        self._rules: dict[str, Rule] = {}
        self._named_kinds: dict[str, str] = {}

    def __repr__(self) -> str:
        count = len(self._tallies)
        return f"Sketch({count} {'feature' if count == 1 else 'features'})"

    def update(self, batch: Sources) -> "Sketch":
        """Adds a dict of arrays, or anything else that `fit` takes, and returns this sketch.

        An array may have any shape: its elements are pooled. A batch that is refused leaves
        the sketch as it was.
        """
        return self._update(batch, borrow=False)

    def _update(self, batches: Sources, borrow: bool) -> "Sketch":
        for part in frames.parts(batches):
            if frames.is_table(part):
                for columns in (read := reading.read(part, kinds=self._kinds)):
                    add(self, columns, borrow=borrow)
                note_rules(self, read.rules() if self._kinds else {})
            else:
                add(
                    self,
                    {name: frames.as_array(each) for name, each in part.items()},
                    borrow=borrow,
                )
        return self

    def merge(self, other: "Sketch") -> "Sketch":
        """Adds all that `other` has seen, and returns this sketch. `other` is unchanged."""
        if not isinstance(other, Sketch):
            raise ValueError(f"`other` must be a Sketch. Received a {type(other).__name__}.")
        if self._exact and not other._exact:
            raise ValueError("A sketch with `exact=True` can only take in another such sketch.")
        merged_rules = rules.merged(self._rules, other._rules)
        self._admit({name: kind_of(tally) for name, tally in other._tallies.items()})
        for name, tally in other._tallies.items():
            self._tallies[name].merge(tally)
        self._rules = merged_rules
        return self

    def finish(self, num_quantiles: int = 1000, *, distinct: bool = False) -> Vocabulary:
        """The vocabulary of the data so far, as `fit` gives it. The sketch can go on."""
        limits.check_num_quantiles(num_quantiles)
        found, parts = self._tallies, int(num_quantiles)
        if not any(tally.size or tally.missing for tally in found.values()):
            raise ValueError("A fit needs at least one row. Received no rows.")
        numbers, words, dates = (tallies(self, kind) for kind in (NUMBER, WORD, DATE))
        check_edges(len(numbers) + len(dates), parts)
        if empty := unfittable(self):
            name = empty[0]
            raise ValueError(
                f"Feature {name!r} needs at least one finite value. "
                f"Received {found[name].missing + found[name].size:,} missing or infinite ones."
            )
        features = threads.each(
            lambda tally: tally.finish(parts, distinct),
            [(tally,) for tally in numbers.values()],
            sum(tally.size for tally in numbers.values()),
        )
        orders = {name: rule.day_first for name, rule in self._rules.items()}
        entries = Vocabulary(
            dict(zip(numbers, features, strict=True)),
            {name: tally.finish() for name, tally in words.items()},
            {name: each.finish(parts, distinct, orders.get(name)) for name, each in dates.items()},
        )
        # Only a fit of all kinds looks for IDs.
        schema = rules.settled(
            self._rules, entries, numbers if self._kinds else {}, self._named_kinds
        )
        return Vocabulary(entries, schema=schema) if schema else entries

    def _admit(self, kinds: Mapping[str, str]) -> None:
        """Starts a tally for each new column, or refuses before it changes anything."""
        new = [name for name in kinds if name not in self._tallies]
        limits.check(len(self._tallies) + len(new), limits.MAX_FEATURES, "features", "the data")
        for name, kind in kinds.items():
            if name not in self._tallies:
                limits.check_name(name)
            elif kind != (before := kind_of(self._tallies[name])):
                raise ValueError(f"Feature {name!r} must go on with {before}s. Received {kind}s.")
        for name in new:
            numbers = Whole() if self._exact else Tally()
            if kinds[name] == WORD:
                self._tallies[name] = WordTally()
            else:
                self._tallies[name] = DateTally(numbers) if kinds[name] == DATE else numbers


# The functions from here to `fit` give this package's other modules a sketch's private state.


def add(sketch: Sketch, columns: Mapping[str, np.ndarray], *, borrow: bool = False) -> None:
    """Adds one batch of arrays.

    With `borrow`, an exact sketch keeps those very arrays, and leaves NaN for its sort to find.
    Such a sketch is good only for `finish`.
    """
    limits.check(len(columns), limits.MAX_FEATURES, "features", "the data")
    by_type = _KINDS if sketch._kinds else {}
    kinds = {name: by_type.get(column.dtype.kind, NUMBER) for name, column in columns.items()}

    def flatten(name: str, column: np.ndarray) -> _Flat:
        if not (sketch._exact and kinds[name] == NUMBER):
            return _FLATTEN[kinds[name]](name, column)
        return inputs.flatten(name, column) if borrow else _FLATTEN[NUMBER](name, column.copy())

    flat = [flatten(name, column) for name, column in columns.items()]
    sketch._admit(kinds)
    due, work = [], 0
    for name, (values, missing) in zip(columns, flat, strict=True):
        tally = sketch._tallies[name]
        tally.missing += missing
        if more := tally.work(values):
            due.append((tally, values))
            work += more
        else:
            tally.add(values)
    threads.each(lambda tally, values: tally.add(values), due, work)


def note_rules(sketch: Sketch, read_by: Mapping[str, Rule]) -> None:
    """Records how the columns that were added had been read."""
    sketch._rules = rules.merged(sketch._rules, read_by)


def note_named_kinds(sketch: Sketch, kinds: Mapping[str, str]) -> None:
    """Records the kinds that the user gave, which `finish` then does not judge."""
    sketch._named_kinds = dict(kinds)


def kind_of(tally: ColumnTally) -> str:
    """Whether a tally is of numbers, words or dates."""
    return {WordTally: WORD, DateTally: DATE}.get(type(tally), NUMBER)


def tallies(sketch: Sketch, kind: str | None = None) -> dict[str, ColumnTally]:
    """A sketch's state by column: of all its columns, or those of one kind."""
    return {name: each for name, each in sketch._tallies.items() if kind in (None, kind_of(each))}


def unfittable(sketch: Sketch) -> list[str]:
    """The columns of numbers or dates that have no value to place an edge at."""
    numbers = [n for n, each in tallies(sketch, NUMBER).items() if not each.has_finite_value()]
    return numbers + [name for name, each in tallies(sketch, DATE).items() if not each.size]


def forget(sketch: Sketch, names: Collection[str]) -> None:
    """Takes columns out of a sketch."""
    for name in names:
        del sketch._tallies[name]
        sketch._rules.pop(name, None)


def check_edges(columns: int, num_quantiles: int) -> None:
    """Refuses a fit that would give too many edges."""
    total = columns * (num_quantiles - 1)
    limits.check(total, limits.MAX_TOTAL_EDGES, "edges in all", f"{columns:,} features")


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
        limits.check(len(data), limits.MAX_FEATURES, "features", "the data")
        check_edges(len(data), num_quantiles)
    found = Sketch(exact=is_in_memory(data))._update(data, borrow=True)
    return found.finish(num_quantiles, distinct=distinct)
