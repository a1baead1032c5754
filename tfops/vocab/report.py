"""The health and drift report as rows of text, for the terminal and the page alike."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tfops.schema import DATE, WORD
from tfops.vocab import dates
from tfops.vocab.drift import Drift
from tfops.vocab.health import ColumnHealth, DatesHealth, Health, WordsHealth, spell, spell_apart

_UNKNOWN = "-"
_WORD_CHARACTERS = 24


class Table(NamedTuple):
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def percent(share: float | None) -> str:
    """A share, never rounded to all or to nothing."""
    if share is None:
        return _UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def shorten(word: str) -> str:
    return word if len(word) <= _WORD_CHARACTERS else word[: _WORD_CHARACTERS - 1] + "…"


def how_many(words: WordsHealth) -> str:
    """The number of distinct words, rounded if it is an estimate."""
    rounded = int(float(f"{words.distinct:.2g}"))
    return f"{words.distinct:,}" if words.exact else f"about {rounded:,}"


def health_tables(health: Iterable[ColumnHealth]) -> list[Table]:
    """A table for each kind of column that there is."""
    tables = {
        Health: Table(("feature", "count", "missing", "min", "max", "distinct edges", "ties"), []),
        WordsHealth: Table(("words", "count", "missing", "distinct", "commonest"), []),
        DatesHealth: Table(("dates", "count", "missing", "first", "last", "resolution"), []),
    }
    for each in health:
        count = _UNKNOWN if each.count is None else f"{each.count:,}"
        row = each.name, count, percent(each.missing_share), *_particulars(each)
        tables[type(each)].rows.append(row)
    return [table for table in tables.values() if table.rows]


def _particulars(each: ColumnHealth) -> tuple[str, ...]:
    if isinstance(each, WordsHealth):
        common = (f"{shorten(word)} {percent(share)}" for word, share in each.commonest[:3])
        return how_many(each), ", ".join(common)
    if isinstance(each, DatesHealth):
        return each.first, each.last, dates.spell_resolution(each.resolution)
    edges = f"{each.distinct_edges:,} of {each.edges:,}"
    return *spell_apart(each.min, each.max), edges, percent(each.tie_share)


def drift_table(drifts: Sequence[Drift]) -> Table:
    """The drifts, with a column for unseen words if there are words."""
    header = ("feature", "drift", "where", "new count", "new missing", "out of range", "unseen")
    width = len(header) - all(each.kind != WORD for each in drifts)
    rows = []
    for each in drifts:
        shares = map(percent, (each.missing_share, each.outside_share, each.unseen_share))
        row = each.name, f"{each.drift:.3f}", _where(each), f"{each.count:,}", *shares
        rows.append(row[:width])
    return Table(header[:width], rows)


def unseen(drift: Drift) -> str:
    """A sentence on the new words of a column that has some."""
    some = ", ".join(repr(shorten(word)) for word in drift.unseen)
    such_as = f", such as {some}" if some else ""
    return f"{percent(drift.unseen_share)} of the new words are unseen{such_as}."


def _where(drift: Drift) -> str:
    if not drift.count:
        return "absent from the data"
    if isinstance(drift.at, str):
        return f"at {shorten(drift.at)!r}"
    if drift.at is not None:
        return f"at {dates.spell(drift.at) if drift.kind == DATE else spell(drift.at)}"
    if not drift.drift:
        return _UNKNOWN
    return "in missing or rare values" if drift.kind == WORD else "in missing values"
