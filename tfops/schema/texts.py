"""Reads free text and lists of tags as rows of integers with one length, which a graph can take."""

import functools
import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tfops.schema import cells, words
from tfops.schema.cells import Column
from tfops.schema.errors import Unreadable

if TYPE_CHECKING:
    from tfops.schema.rule import Rule

PADDING, UNSEEN_TAG, FIRST_TAG = 0, 1, 2
# Words are defined by ranges of characters, so that C can restate this with no Unicode tables.
# Kana and ideographs have no spaces between words, so each counts as a word.
_WORD = re.compile("[\u3040-\u9fff]|[a-z0-9\u00c0-\u1fff\u2070-\u2fff\ua000-\U0010ffff]+")
# In Latin, Latin-1, Greek and Cyrillic, a small letter lies 32 places after its capital.
_CAPITALS = (0x41, 0x5A), (0xC0, 0xDE), (0x391, 0x3A9), (0x410, 0x42F)
_LOWER = {code: code + 32 for first, last in _CAPITALS for code in range(first, last + 1)}
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}", re.DOTALL)
_QUOTED_OR_BARE = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")


def words_in(text: str) -> list[str]:
    """A text's runs of letters and digits, in lower case."""
    lower = text.lower() if text.isascii() else unicodedata.normalize("NFC", text).translate(_LOWER)
    return _WORD.findall(lower)


def pieces_of(word: str, size: int) -> list[str]:
    """Each run of `size` characters in "<word>", with "#" in front to tell it from a word."""
    marked = f"<{word}>"
    if not size or len(marked) <= size:
        return []
    return ["#" + marked[start : start + size] for start in range(len(marked) - size + 1)]


def tags_in(text: str, separator: str) -> list[str]:
    """The tags in text such as "a; b", or in a list as Python, JSON or PostgreSQL writes it."""
    if match := _BRACKETED.fullmatch(text.strip()):
        tags = map("".join, _QUOTED_OR_BARE.findall(match[1] or match[2] or ""))
        return list(filter(None, map(words.tidy, tags)))
    return list(filter(None, map(words.tidy, text.split(separator))))


def as_text(tags: Iterable[str]) -> str:
    """A list of tags as one word, which `tags_in` takes apart again."""
    quoted = [f"'{tag}'" if '"' in tag else f'"{tag}"' for tag in tags if tag]
    return f"[{', '.join(quoted)}]" if quoted else ""


class RowReader:
    """What the readers of text and tags share: the padding, and rows that are already read."""

    missing_numbers: tuple[float, ...] = ()

    def __init__(self, rule: "Rule", limit: int) -> None:
        self._rule, self._marks, self._limit = rule, rule.marks, limit

    def ids(self, cell: object) -> Iterable[int]:
        raise NotImplementedError

    def _row(self, cell: object) -> list[int]:
        return list(dict.fromkeys(self.ids(cell)))[: self._rule.length]

    def value(self, cell: object) -> list[int]:
        row = self._row(cell)
        return row + [PADDING] * (self._rule.length - len(row))

    def column(self, column: Column) -> np.ndarray:
        """An int32 array of `[rows, length]`."""
        shape = (column.shape[0], self._rule.length)
        if column.shape == shape and column.stored == "numbers" and column.flat.dtype.kind in "iu":
            if (outside := (column.flat < 0) | (column.flat >= self._limit)).any():
                raise Unreadable(f"IDs must lie below {self._limit}.", int(outside.argmax()))
            return column.flat.astype(np.int32, copy=False).reshape(shape)
        different, codes = column.coded
        if column.lengths is None and len(column.shape) == 1:
            return self._padded(column.each(self._row))[codes]
        flat = (different[code] for code in codes.tolist())
        lengths = [len(codes) // shape[0]] * shape[0] if column.lengths is None else column.lengths
        return self._padded([self._row(list(itertools.islice(flat, n))) for n in lengths])

    def _padded(self, rows: list[list[int]]) -> np.ndarray:
        padded = np.zeros((len(rows), self._rule.length), np.int32)
        for place, row in zip(padded, rows, strict=True):
            place[: len(row)] = row
        return padded


class TextReader(RowReader):
    """Gives the different IDs of a text's words, then of its pairs of words, then of their pieces.

    A pair is two neighbouring words with a space between them.

    A token's ID is `1 + crc32(its UTF-8) % (buckets - 1)`, with the CRC-32 of zlib and PNG.
    """

    def __init__(self, rule: "Rule") -> None:
        super().__init__(rule, rule.buckets)
        self._ids_of = functools.lru_cache(1 << 16)(self._hash_word)

    def _hash(self, token: str) -> int:
        return 1 + zlib.crc32(token.encode(errors="surrogatepass")) % (self._limit - 1)

    def _hash_word(self, word: str) -> tuple[int, list[int]]:
        return self._hash(word), list(map(self._hash, pieces_of(word, self._rule.piece)))

    def ids(self, cell: object) -> Iterable[int]:
        text = cell if type(cell) is str else " ".join(map(words.spell, cells.leaves(cell)))
        if text.strip().lower() in self._marks:
            return []
        in_order = words_in(text)
        found = list(map(self._ids_of, dict.fromkeys(in_order)))
        pairs = map(self._hash, map(" ".join, itertools.pairwise(in_order)))
        return itertools.chain([whole for whole, _ in found], pairs, *(each for _, each in found))


class TagReader(RowReader):
    """Gives the position of each different tag, by the rule for words, in rising order.

    So the order of a list never matters, and a list that is too long loses its rarest tags.
    """

    def __init__(self, rule: "Rule") -> None:
        super().__init__(rule, FIRST_TAG + len(rule.words or ()))
        self._words = words.WordReader(rule)
        self._positions = {tag: FIRST_TAG + at for at, tag in enumerate(rule.words or ())}

    def ids(self, cell: object) -> Iterable[int]:
        if isinstance(cell, cells.SEQUENCES):
            tags = list(cells.leaves(cell))
        else:
            text = words.spell(cell)
            is_mark = text.strip().lower() in self._marks and text not in self._positions
            tags = [] if is_mark else [*tags_in(text, self._rule.separator)]
        return sorted(self._positions.get(t, UNSEEN_TAG) for t in map(self._words.value, tags) if t)
