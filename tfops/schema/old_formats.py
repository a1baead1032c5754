"""Makes rules of the descriptions that releases before the schema stored, as `found` has them."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfops.schema.date_spellings import USUAL_LAST_YEAR
from tfops.schema.rule import DATE, NUMBER, Rule
from tfops.schema.table import Schema


def upgrade(
    columns: Mapping[str, Mapping[str, Any]],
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
