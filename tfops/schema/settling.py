"""Finds what only the counts of a whole column show: times of day, tags, free text and IDs."""

import collections
import dataclasses
import math
import re
from collections.abc import Sequence

import numpy as np

from tfops.schema import texts, times
from tfops.schema.rule import TAGS, TEXT, TIME, WORD, Rule

# With fewer rows than this, any column may happen to have no repeats.
_ROWS_TO_JUDGE = 20
_SAMPLE_WORDS = 2000
_TAG_SEPARATORS = "|;,"
_LIST_OF_WORDS = re.compile(r"""\[(['"].*)?\]""", re.DOTALL)
_MAX_TEXT_LENGTH, _MAX_TAGS_LENGTH = 512, 256
_NAMED_AS_ID = re.compile(
    r"(?i:(^|[\W_])(id|key|code|no|nr|sku|zip|(zip|post|postal) ?code)$)|[a-z](I[Dd]|Code)$"
    r"|(?i:^(user|item|movie|product|customer|store|shop)id$)"
)
# Fewer integers than this get a bin each anyway.
LEAST_IDS = 16


def sample(values: Sequence[str], counts: np.ndarray) -> list[str]:
    """Words at even steps through the column's cells."""
    ends = np.cumsum(counts)
    size = min(_SAMPLE_WORDS, int(counts.sum()))
    cells = np.arange(size) * counts.sum() // max(size, 1)
    return [values[at] for at in ends.searchsorted(cells, "right")]


def kind_of_words(values: Sequence[str], counts: np.ndarray, cells: int) -> str:
    """The kind of a column that has these words, so often each, among so many `cells`."""
    if not (some := sample(values, counts)):
        return WORD
    if all(times.parse(value) is not None for value in values):
        return TIME
    if all(_LIST_OF_WORDS.fullmatch(value) for value in some):
        return TAGS
    if cells < _ROWS_TO_JUDGE:
        return WORD
    if _tag_separator(some):
        return TAGS
    # A category repeats, however long its name is.
    is_varied = counts[counts > 2].sum() < 0.8 * cells
    return TEXT if is_varied and 2 * sum(map(_is_phrase, some)) > len(some) else WORD


def _is_phrase(value: str) -> bool:
    """Whether text has three words with spaces, or eight in a script that has no spaces."""
    if " " in value:
        return len(texts.words_in(value)) >= 3
    return not value.isascii() and len(texts.words_in(value)) >= 8


def _tag_separator(some: Sequence[str]) -> str | None:
    """The separator that parts the cells into lists of several lengths, from a few tags."""
    different = list(dict.fromkeys(some))
    for separator in _TAG_SEPARATORS:
        if sum(separator in value for value in different) < 0.3 * len(different):
            continue
        lists = [texts.tags_in(value, separator) for value in different]
        uses = collections.Counter(tag for tags in lists for tag in set(tags))
        shared = sum(count for count in uses.values() if count > 2)
        # "Paris, France" always has two parts, and no part comes both first and later.
        first = {tags[0] for tags in lists if tags}
        later = {t for tags in lists for t in tags[1:]}
        if first and shared >= 0.7 * uses.total() and len(first & later) >= 0.3 * len(first):
            return separator
    return None


def sized(rule: Rule, some: list[str], mean_length: float) -> Rule:
    """A rule for text or tags, with a row that is long enough for cells like these."""
    # Of a very large column, only the shorter cells have been kept.
    stretch = max(mean_length / float(np.mean([len(value) for value in some])), 1.0)
    if rule.kind == TEXT:
        # Nine rows in ten keep all their tokens. Longer ones lose their pieces of words first.
        rows = dataclasses.replace(rule, length=_MAX_TEXT_LENGTH).apply(some)
        tokens = stretch * max(np.quantile(np.count_nonzero(rows, axis=1), 0.9), 1)
        return dataclasses.replace(rule, length=min(32 * math.ceil(tokens / 32), _MAX_TEXT_LENGTH))
    commonest = max(_TAG_SEPARATORS, key=lambda mark: sum(mark in value for value in some))
    separator = _tag_separator(some) or commonest
    longest = max(len(texts.tags_in(value, separator)) for value in some)
    # Other rows may have longer lists than these.
    length = min(max(round(2 * stretch * longest), 1), _MAX_TAGS_LENGTH)
    return dataclasses.replace(rule, separator=separator, length=length)


def tag_counts(rule: Rule, values: Sequence[str], counts: np.ndarray) -> collections.Counter[str]:
    """How many cells have each tag."""
    as_words = Rule(WORD, rule.missing, default_missing=False, words=rule.words)
    uses: collections.Counter[str] = collections.Counter()
    for value, count in zip(values, counts.tolist(), strict=True):
        tags = {str(as_words.value(tag)) for tag in texts.tags_in(value, rule.separator)}
        uses.update(dict.fromkeys(tags - {""}, count))
    return uses


def are_ids(name: str, values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether sorted integers with these counts name things, and do not measure them.

    They must repeat. Then either the column's name says so, or their counts do: an amount is
    about as common as its neighbours, and an ID is not.
    """
    if len(values) < LEAST_IDS or counts[counts > 1].sum() < counts.sum() / 2:
        return False
    if _NAMED_AS_ID.search(name):
        return True
    # People round amounts, so only numbers that are not round are compared.
    uneven = counts[values % 5 != 0]
    if len(uneven) < 3 * LEAST_IDS or values[1] < 0:
        return False
    before, after = uneven[:-1], uneven[1:]
    # By chance alone this is about 0.45.
    return bool(np.median((before - after) ** 2 / (before + after)) > 3)
