"""A vocabulary's schema: the rules by which its data was read, completed by what the fit saw."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfops.data.options import ID
from tfops.schema import DATE, NUMBER, TAGS, TEXT, WORD, ColumnError, Rule, Seen, settling
from tfops.schema.dates import NEAR_1970, year_of
from tfops.schema.evidence import MAX_SPELLINGS
from tfops.vocab.dates import DAY, Dates
from tfops.vocab.feature import Feature
from tfops.vocab.tally import Tally
from tfops.vocab.words import Words

Entry = Feature | Words | Dates
# Parts of the data that disagree on one of these have no common scale or calendar.
_MUST_AGREE = ("unit", "day_first", "year_first")


def merged(first: Mapping[str, Rule], second: Mapping[str, Rule]) -> dict[str, Rule]:
    """The rules of two parts of one table, each with what the other has learnt."""
    rules = dict(first)
    for name, other in second.items():
        rule = rules.setdefault(name, other)
        if rule == other:
            continue
        for field in _MUST_AGREE:
            if len(both := {getattr(rule, field), getattr(other, field)} - {None}) > 1:
                fault = f"All of column {name!r} must have one `{field}`."
                raise ColumnError(f"{fault} Received {sorted(both)}.", name)
        spellings = {**other.spellings, **rule.spellings}
        rules[name] = Rule.from_json(other.to_json() | rule.to_json() | {"spellings": spellings})
    return rules


def _seen(entry: Entry) -> Seen | None:
    if isinstance(entry, Words):
        repeated = int(entry.counts[entry.counts > 1].sum())
        return Seen(entry.count, entry.missing, rare=entry.count - repeated)
    feature = entry.seconds if isinstance(entry, Dates) else entry
    if feature.count is None:
        return None
    return Seen(feature.count, feature.missing or 0, 0, feature.min, feature.max)


def open_rule(entry: Entry) -> Rule:
    """The rule of a column whose reading is not known, as in a vocabulary of an earlier release."""
    if isinstance(entry, Words):
        return Rule(WORD, words=entry.values, seen=_seen(entry))
    if isinstance(entry, Dates):
        return Rule(DATE, day_first=entry.day_first, seen=_seen(entry))
    return Rule(NUMBER, seen=_seen(entry))


def settled(name: str, rule: Rule, entry: Entry, tally: Tally, named_kind: str | None) -> Rule:
    """The final rule of a column that `rule` read. A kind that the user named is not judged."""
    seen = _seen(entry)
    assert seen is not None
    if isinstance(entry, Words):
        return _of_words(rule, entry, seen, may_refine=not named_kind)
    if isinstance(entry, Dates):
        return _of_dates(rule, seen, entry.resolution)
    found = _ids(name, entry, tally, named_kind == ID) if named_kind in (None, ID) else []
    ids = tuple(dict.fromkeys([*rule.ids, *found]))
    if named_kind == ID and not ids:
        raise ColumnError(f"No ID in column {name!r} occurs twice, so none can be learnt.", name)
    return dataclasses.replace(rule, unit=rule.unit or "", ids=ids, seen=seen, settled=True)


def _ids(name: str, entry: Feature, tally: Tally, told: bool) -> list[int]:
    """The integers that repeat, the commonest first, if they are IDs."""
    is_integer = entry.integer and max(abs(entry.min or 0), abs(entry.max or 0)) < 2**63
    if told and not is_integer:
        raise ColumnError(f"Column {name!r} must hold integers to be IDs. Read it as words.", name)
    repeat = settling.LEAST_IDS <= (entry.distinct or 0) <= 0.75 * (entry.count or 0)
    if not (is_integer and (told or repeat)):
        return []
    values, counts = tally.exact_counts()
    if not (told or settling.are_ids(name, values, counts)):
        return []
    order = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts > 1), MAX_SPELLINGS)]
    return list(map(int, values[order].tolist()))


def _of_words(rule: Rule, entry: Words, seen: Seen, may_refine: bool) -> Rule:
    """A rule from an earlier fit keeps its sizes, and has new words after those that it knew."""
    known = entry.values
    counts = entry.counts
    if rule.kind == WORD and may_refine and rule.words is None:
        rule = dataclasses.replace(rule, kind=settling.kind_of_words(known, counts, entry.count))
    if rule.kind in (TEXT, TAGS) and rule.seen is None and known:
        rule = settling.sized(rule, settling.sample(known, counts), entry.mean_length)
    if rule.kind == TAGS:
        uses = settling.tag_counts(rule, known, counts)
        known = tuple(sorted(uses, key=lambda tag: (-uses[tag], tag))[:MAX_SPELLINGS])
        seen = seen._replace(rare=sum(count == 1 for count in uses.values()))
    spellings = rule.spellings if rule.kind == WORD else {}
    rule = dataclasses.replace(rule, spellings=spellings, seen=seen, settled=True)
    return rule.with_words([*(rule.words or ()), *known]) if rule.kind in (WORD, TAGS) else rule


def _of_dates(rule: Rule, seen: Seen, resolution: int) -> Rule:
    assert seen.low is not None and seen.high is not None
    first, last = year_of(np.array([seen.low, seen.high], np.int64)).tolist()
    if rule.last_year is None and last - first < 100 and 50 <= first <= 9900:
        # Two-digit years are taken from the century around the training data.
        rule = dataclasses.replace(rule, last_year=max((first + last) // 2 + 49, last))
    has_hours = 0 < resolution < 28 * DAY and resolution % DAY != 0 or seen.low % DAY != 0
    near_1970 = rule.near_1970 or (has_hours and seen.low < NEAR_1970 and seen.high > -NEAR_1970)
    return dataclasses.replace(rule, near_1970=near_1970, seen=seen, settled=True)
