"""A column of words: how it is counted in bounded memory, and its entry in a vocabulary."""

import collections
import copy
import dataclasses
import itertools
import zlib
from typing import Any

import numpy as np

from tfops.schema import WORD
from tfops.vocab.distinct_count import DistinctCount
from tfops.vocab.limits import EXACT_LIMIT, MAX_WORD_CHARACTERS

# The table's size is checked after each so many cells, so the batch size changes nothing.
_STEP = 8192


@dataclasses.dataclass(frozen=True, eq=False)
class Words:
    """A column of words, such as a category: its commonest values, and how often each occurs.

    >>> from tfops import vocab
    >>> city = vocab.fit_table({"city": ["Oslo", "Lima", None, "Oslo"]}).words["city"]
    >>> city.values, city.counts.tolist(), city.missing
    (('Oslo', 'Lima'), [2, 1], 1)

    Args:
        values: Up to 65,536 words, the commonest first, and equals in alphabetical order.
        counts: How often each occurs.
        count: The cells that held a word.
        missing: The cells that held none.
        distinct: How many different words there are. It is an estimate if not `exact`.
        exact: Whether `values` holds every word, and `counts` is exact.
        mean_length: The mean number of characters in a cell that held a word.
        error: No count is short by more than this, and no word that is left out is commoner.
    """

    values: tuple[str, ...] = dataclasses.field(repr=False)
    counts: np.ndarray = dataclasses.field(repr=False)
    count: int
    missing: int
    distinct: int
    exact: bool
    mean_length: float
    error: int = 0

    def __post_init__(self) -> None:
        values = tuple(self.values)
        counts = np.array(self.counts, np.int64)
        if not all(isinstance(v, str) and v for v in values) or len(set(values)) < len(values):
            raise ValueError(f"`values` must be different words. Received {values!r:.60}.")
        are_positive = counts.shape == (len(values),) and (counts > 0).all()
        if not are_positive or sum(counts.tolist()) > self.count:
            raise ValueError(
                "`counts` must hold a positive number for each word, and add up to no more than "
                f"`count`. Received {counts!r:.60}."
            )
        counts.flags.writeable = False
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "counts", counts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Words) and fields(self) == fields(other)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Words, tuple(fields(self).values())


def fields(words: Words) -> dict[str, Any]:
    """Every field, in JSON's types."""
    return {**vars(words), "values": list(words.values), "counts": words.counts.tolist()}


class WordTally:
    """Counts words, and drops the rarest when there are too many (Misra and Gries' summary).

    A word's true count is at least what was counted since it last entered the table, and at most
    that plus its slack: the most that any word could have had when it was last absent.
    """

    kind = WORD

    def __init__(self) -> None:
        self.size = self.missing = 0
        self.counted: collections.Counter[str] = collections.Counter()
        # The slack of the table's first words. Later ones entered with a slack of `_floor`.
        self._slack, self._floor = np.empty(0, np.int64), 0
        self._characters = self._characters_checked = 0
        self._dropped = DistinctCount()

    def add(self, cells: list[str]) -> None:
        """Takes words, of which none is empty."""
        start = 0
        while start < len(cells):
            piece = cells[start : start + _STEP - self.size % _STEP]
            self.counted.update(piece)
            self._characters += len("".join(piece))
            self.size = self.size + len(piece)
            start = start + len(piece)
            if self.size % _STEP == 0:
                self._make_room()

    def merge(self, other: "WordTally") -> None:
        """Takes all that `other` has seen, and leaves it as it was."""
        counted = self.counted + other.counted
        self._slack = self._slacks(counted) + other._slacks(counted)
        self.counted, self._floor = counted, self._floor + other._floor
        self.size, self.missing = self.size + other.size, self.missing + other.missing
        self._characters += other._characters
        self._dropped = self._dropped.plus(other._dropped)
        self._make_room()

    def _slacks(self, words: collections.Counter[str]) -> np.ndarray:
        known = dict(zip(self.counted, self._slack.tolist(), strict=False))
        return np.fromiter(map(known.get, words, itertools.repeat(self._floor)), np.int64)

    def _make_room(self) -> None:
        unchecked = self._characters - self._characters_checked
        if len(self.counted) > 2 * EXACT_LIMIT or unchecked > 2 * MAX_WORD_CHARACTERS:
            self._drop_rarest()

    def _drop_rarest(self) -> None:
        self._characters_checked = self._characters
        words = np.fromiter(self.counted, object)
        lengths = np.fromiter(map(len, self.counted), np.int64)
        if words.size <= EXACT_LIMIT and lengths.sum() <= MAX_WORD_CHARACTERS:
            return
        least = np.fromiter(self.counted.values(), np.int64)
        slack = np.pad(self._slack, (0, words.size - self._slack.size), constant_values=self._floor)
        order = np.lexsort((lengths, -least, -(least + slack)))
        room = np.cumsum(lengths[order[:EXACT_LIMIT]]).searchsorted(MAX_WORD_CHARACTERS, "right")
        kept, dropped = order[:room], order[room:]
        self._floor = max(self._floor, int((least + slack)[dropped[0]]))
        self._dropped = self._dropped.add(_hashes(words[dropped].tolist()))
        self._slack = slack[kept]
        self.counted = collections.Counter({word: self.counted[word] for word in words[kept]})

    def finish(self) -> Words:
        ahead = copy.copy(self)
        ahead._drop_rarest()
        # The sort is stable, so equals stay in alphabetical order.
        values = sorted(sorted(ahead.counted), key=ahead.counted.__getitem__, reverse=True)
        distinct = len(self.counted)
        if self._floor:
            distinct = ahead._dropped.add(_hashes(values)).estimate(distinct, self.size)
        return Words(
            tuple(values),
            np.fromiter(map(ahead.counted.__getitem__, values), np.int64),
            count=self.size,
            missing=self.missing,
            distinct=distinct,
            exact=not ahead._floor,
            mean_length=self._characters / max(self.size, 1),
            error=ahead._floor,
        )


def _hashes(words: list[str]) -> np.ndarray:
    # Python's own hash differs from one process to the next.
    return np.array([zlib.crc32(word.encode(errors="surrogatepass")) for word in words], np.uint64)
