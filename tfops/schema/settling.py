"""Completes a rule from the counts of a whole column, and finds the kinds that only those show."""

import collections
import dataclasses
import math
import re
from collections.abc import Sequence

import numpy as np

from tfops.schema import dates, texts, times
from tfops.schema.date_spellings import DAY
from tfops.schema.evidence import MAX_SPELLINGS
from tfops.schema.rule import TAGS, TEXT, TIME, WORD, Rule, Seen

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


def for_words(
    rule: Rule,
    values: Sequence[str],
    counts: np.ndarray,
    seen: Seen,
    mean_length: float,
    *,
    may_refine: bool,
) -> Rule:
    """The settled rule of a column that was read as words.

    Args:
        rule: The rule by which it was read. One from an earlier fit keeps its sizes.
        values: The words, the commonest first, and `counts` how often each occurred.
        seen: The counts of the whole column, and `mean_length` the characters in a cell.
        may_refine: Whether the words may prove to be times of day, tags or free text.
    """
    some = _sample(values, counts)
    if rule.kind == WORD and may_refine and rule.words is None:
        rule = dataclasses.replace(rule, kind=_kind_of_words(values, counts, some, seen))
    if rule.kind in (TEXT, TAGS) and rule.seen is None and some:
        # Of a very large column, only the shorter cells have been kept.
        stretch = max(mean_length / np.mean([len(value) for value in some]), 1.0)
        rule = _sized(rule, some, float(stretch))
    rule = dataclasses.replace(rule, seen=seen, settled=True)
    if rule.kind == WORD:
        return _knowing(rule, values, seen.rare)
    rule = dataclasses.replace(rule, spellings={})
    return _with_tags(rule, values, counts) if rule.kind == TAGS else rule


def _sized(rule: Rule, some: list[str], stretch: float) -> Rule:
    """A rule for text or tags, with a row that is long enough for cells like these."""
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


def _knowing(rule: Rule, values: Sequence[str], rare: int) -> Rule:
    """The rule with these words after those that it knew."""
    assert rule.seen is not None
    rule = dataclasses.replace(rule, seen=rule.seen._replace(rare=rare))
    return rule.with_words([*(rule.words or ()), *values])


def _sample(values: Sequence[str], counts: np.ndarray) -> list[str]:
    """Words at even steps through the column's cells."""
    ends = np.cumsum(counts)
    size = min(_SAMPLE_WORDS, int(counts.sum()))
    return [
        values[at]
        for at in ends.searchsorted(np.arange(size) * counts.sum() // max(size, 1), "right")
    ]


def _kind_of_words(values: Sequence[str], counts: np.ndarray, some: list[str], seen: Seen) -> str:
    if not some:
        return WORD
    if all(times.parse(value) is not None for value in values):
        return TIME
    if all(_LIST_OF_WORDS.fullmatch(value) for value in some):
        return TAGS
    if seen.count < _ROWS_TO_JUDGE:
        return WORD
    if _tag_separator(some):
        return TAGS
    # A category repeats, however long its name is.
    is_varied = counts[counts > 2].sum() < 0.8 * seen.count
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
        first, later = {tags[0] for tags in lists if tags}, {t for tags in lists for t in tags[1:]}
        if first and shared >= 0.7 * uses.total() and len(first & later) >= 0.3 * len(first):
            return separator
    return None


def _with_tags(rule: Rule, values: Sequence[str], counts: np.ndarray) -> Rule:
    as_words = Rule(WORD, rule.missing, default_missing=False, words=rule.words)
    uses: collections.Counter[str] = collections.Counter()
    for value, count in zip(values, counts.tolist(), strict=True):
        tags = {str(as_words.value(tag)) for tag in texts.tags_in(value, rule.separator)}
        uses.update(dict.fromkeys(tags - {""}, count))
    commonest = sorted(uses, key=lambda tag: (-uses[tag], tag))[:MAX_SPELLINGS]
    return _knowing(rule, commonest, sum(count == 1 for count in uses.values()))


def for_numbers(rule: Rule, seen: Seen) -> Rule:
    """The settled rule of a column of numbers."""
    return dataclasses.replace(rule, unit=rule.unit or "", seen=seen, settled=True)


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


def with_ids(rule: Rule, values: np.ndarray, counts: np.ndarray) -> Rule:
    """The rule with the integers that repeat, the commonest first, after those that it had."""
    order = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts > 1), MAX_SPELLINGS)]
    ids = dict.fromkeys([*rule.ids, *map(int, values[order].tolist())])
    return dataclasses.replace(rule, ids=tuple(ids))


def for_dates(rule: Rule, seen: Seen, resolution: int) -> Rule:
    """The settled rule of a column of dates, which came in steps of `resolution` seconds."""
    assert seen.low is not None and seen.high is not None
    first, last = dates.year_of(np.array([seen.low, seen.high], np.int64)).tolist()
    last_year = rule.last_year
    if last_year is None and last - first < 100 and 50 <= first <= 9900:
        # Two-digit years are taken from the century around the training data.
        last_year = max((first + last) // 2 + 49, last)
    has_hours = 0 < resolution < 28 * DAY and resolution % DAY != 0 or seen.low % DAY != 0
    reaches_1970 = seen.low < dates.NEAR_1970 and seen.high > -dates.NEAR_1970
    near_1970 = rule.near_1970 or (has_hours and reaches_1970)
    return dataclasses.replace(
        rule, last_year=last_year, near_1970=near_1970, seen=seen, settled=True
    )
