"""A vocabulary's schema: the rules by which its data was read, completed by what the fit saw."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfops.data.options import ID
from tfops.schema import DATE, NUMBER, WORD, ColumnError, Rule, Seen, settling
from tfops.vocab.dates import Dates
from tfops.vocab.feature import Feature
from tfops.vocab.tally import Tally, Whole
from tfops.vocab.words import Words

if TYPE_CHECKING:
    from tfops.vocab.vocabulary import Vocabulary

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
                raise ColumnError(
                    f"All of column {name!r} must have one `{field}`. Received {sorted(both)}.",
                    name,
                )
        learnt = {key: value for key, value in other.to_json().items() if key != "spellings"}
        rule = Rule.from_json(learnt | rule.to_json())
        rules[name] = dataclasses.replace(rule, spellings={**other.spellings, **rule.spellings})
    return rules


def _seen(entry: Entry) -> Seen | None:
    if isinstance(entry, Words):
        return Seen(
            entry.count, entry.missing, entry.count - int(entry.counts[entry.counts > 1].sum())
        )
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


def settled(
    read_by: Mapping[str, Rule],
    fitted: "Vocabulary",
    tallies: Mapping[str, Tally | Whole],
    named_kinds: Mapping[str, str],
) -> dict[str, Rule]:
    """The final rules. IDs are sought in `tallies`, and no kind in `named_kinds` is judged."""
    rules = {}
    for name, rule in read_by.items():
        entry, named = fitted.entry(name), named_kinds.get(name)
        seen = _seen(entry)
        assert seen is not None
        if isinstance(entry, Words):
            rule = settling.for_words(
                rule, entry.values, entry.counts, seen, entry.mean_length, may_refine=not named
            )
        elif isinstance(entry, Dates):
            rule = settling.for_dates(rule, seen, entry.resolution)
        else:
            rule = settling.for_numbers(rule, seen)
            if name in tallies and named in (None, ID):
                rule = _with_any_ids(name, rule, entry, tallies[name], named == ID)
        rules[name] = rule
    return rules


def _with_any_ids(name: str, rule: Rule, entry: Feature, tally: Tally | Whole, told: bool) -> Rule:
    is_integer = entry.integer and max(abs(entry.min or 0), abs(entry.max or 0)) < 2**63
    if told and not is_integer:
        raise ColumnError(f"Column {name!r} must hold integers to be IDs. Read it as words.", name)
    repeats = (entry.distinct or 0) <= 0.75 * (entry.count or 0)
    if is_integer and (told or (repeats and (entry.distinct or 0) >= settling.LEAST_IDS)):
        values, counts = tally.exact_counts()
        if told or settling.are_ids(name, values, counts):
            rule = settling.with_ids(rule, values, counts)
    if told and not rule.ids:
        raise ColumnError(f"No ID in column {name!r} occurs twice, so none can be learnt.", name)
    return rule
