"""A table's schema: a rule for each column."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from tfops.arguments import nearest
from tfops.formats import versions
from tfops.schema.cells import Cells
from tfops.schema.errors import ColumnError, Unreadable, Where
from tfops.schema.rule import Rule, Value

VERSION = 1
_Given = TypeVar("_Given")


class Schema(Mapping[str, Rule]):
    """The rule of each column, by name. `a | b` takes `b`'s rule where both have one.

    >>> from tfops import schema
    >>> homes = schema.Schema({"area": schema.Rule("number"), "sold": schema.Rule("date")})
    >>> homes.record({"area": "1 200", "sold": "2 Jan 1970"})
    {'area': 1200, 'sold': 86400}
    >>> homes.apply({"area": [50.5, None], "sold": [None, 20240301]})["sold"].astype(str).tolist()
    ['NaT', '2024-03-01T00:00:00']

    Args:
        rules: A `Rule` for each column.
    """

    def __init__(self, rules: Mapping[str, Rule] | None = None) -> None:
        self._rules = dict(rules or {})
        for name, rule in self._rules.items():
            if not isinstance(rule, Rule):
                raise ValueError(f"Column {name!r} must have a Rule. Received {rule!r:.60}.")

    def __getitem__(self, name: str) -> Rule:
        return self._rules[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def __or__(self, other: Mapping[str, Rule]) -> "Schema":
        return Schema({**self._rules, **other})

    def __repr__(self) -> str:
        return f"Schema({ {name: rule.kind for name, rule in self.items()} })"

    def select(self, names: Iterable[str]) -> "Schema":
        """The schema of these columns."""
        return Schema({name: self._rules[name] for name in names})

    def apply(
        self, columns: Mapping[str, Cells], where: Where | None = None
    ) -> dict[str, np.ndarray]:
        """`Rule.apply` of each of the schema's columns. Other columns are not looked at."""
        return {
            name: rule.apply(self._find(name, columns), name, where)
            for name, rule in self._rules.items()
        }

    def record(self, record: Mapping[str, object]) -> dict[str, Value]:
        """`Rule.value` of each of the schema's cells in one record."""
        rules = self._rules.items()
        try:
            return {name: rule.reader.value(record[name]) for name, rule in rules}
        except (KeyError, Unreadable):
            # The slower way takes vectors and names in another case, and says what is wrong.
            return {name: rule.value(self._find(name, record), name) for name, rule in rules}

    def _find(self, name: str, given: Mapping[str, _Given]) -> _Given:
        """The entry with this name, or else the only one whose name differs in letter case."""
        if name in given:
            return given[name]
        others = [key for key in given if key not in self._rules]
        alike = [key for key in others if str(key).casefold() == name.casefold()]
        if len(alike) != 1:
            hint = nearest(name, others)
            raise ColumnError(f"The data has no column {name!r}.{hint}", name)
        return given[alike[0]]

    def to_json(self) -> dict[str, Any]:
        """The schema in JSON's types."""
        # A list, since Keras gives meaning to some keys of a dict in a layer's config.
        columns = [{"column": name, **rule.to_json()} for name, rule in self._rules.items()]
        return {"version": VERSION, "columns": columns}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        """The schema that `to_json` described."""
        try:
            versions.check(stored["version"], VERSION, "The schema")
            entries = [dict(entry) for entry in stored["columns"]]
            names = [entry.pop("column") for entry in entries]
        except (KeyError, TypeError):
            raise ValueError(f"A schema cannot be {stored!r:.100}.") from None
        return cls(dict(zip(names, map(Rule.from_json, entries), strict=True)))
