"""The health and drift report as rows of text, for the terminal and the page alike."""

from collections.abc import Iterable
from typing import NamedTuple

from tfops.vocab.drift import Drift
from tfops.vocab.health import Health, spell, spell_apart

_UNKNOWN = "-"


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


def health_table(health: Iterable[Health]) -> Table:
    header = ("feature", "count", "missing", "min", "max", "distinct edges", "ties")
    rows: list[tuple[str, ...]] = [
        (
            each.name,
            _UNKNOWN if each.count is None else f"{each.count:,}",
            percent(each.missing_share),
            *spell_apart(each.min, each.max),
            f"{each.distinct_edges:,} of {each.edges:,}",
            percent(each.tie_share),
        )
        for each in health
    ]
    return Table(header, rows)


def drift_table(drifts: Iterable[Drift]) -> Table:
    header = ("feature", "drift", "where", "new count", "new missing", "out of range")
    rows: list[tuple[str, ...]] = [
        (
            each.name,
            f"{each.drift:.3f}",
            _where(each),
            f"{each.count:,}",
            percent(each.missing_share),
            percent(each.outside_share),
        )
        for each in drifts
    ]
    return Table(header, rows)


def _where(drift: Drift) -> str:
    if not drift.count:
        return "absent from the data"
    if drift.at is not None:
        return f"at {spell(drift.at)}"
    return "in missing values" if drift.drift else _UNKNOWN
