"""The short descriptions of columns in `data.read(...).found`, which earlier releases stored."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfops.schema.date_spellings import USUAL_LAST_YEAR
from tfops.schema.rule import DATE, NUMBER, WORD, Rule
from tfops.schema.table import Schema

# A column's "kind", and some of its rule's other fields.
Description = Mapping[str, Any]

_DESCRIBED = ("decimal", "unit", "day_first", "year_first")


def describe(rule: Rule) -> Description:
    """A rule's kind, as one of the three that a batch can hold, and its spelling."""
    found: dict[str, Any] = {"kind": rule.kind if rule.kind in (NUMBER, DATE) else WORD}
    if rule.kind == DATE:
        found["day_first"] = None
    return found | {
        key: value for key in _DESCRIBED if (value := getattr(rule, key)) not in (None, "")
    }


def from_description(found: Description) -> Rule:
    """The rule that `describe` described. It is not settled."""
    return Rule(found["kind"], **{key: found[key] for key in _DESCRIBED if key in found})


def upgrade(
    columns: Mapping[str, Description],
    missing: Iterable[str] | None = (),
    decimal: str | None = None,
) -> Schema:
    """The schema of a stored model. `missing` and `decimal` are the options that its fit had.

    The rules are not settled: what they leave open is found from each new file, as it was then.
    """
    marks = (missing,) if isinstance(missing, str) else tuple(missing or ())
    rules = {}
    for name, found in columns.items():
        is_number = found["kind"] == NUMBER
        rules[name] = Rule(
            found["kind"],
            missing=marks,
            decimal=found.get("decimal", decimal) if is_number else None,
            unit=found.get("unit", "") if is_number else None,
            day_first=found.get("day_first"),
            # The model learnt two-digit years by this rule.
            last_year=USUAL_LAST_YEAR if found["kind"] == DATE else None,
            words=found.get("values"),
        )
    return Schema(rules)
