"""A training table: its inputs, which are streamed, and the few columns held beside them."""

import dataclasses
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfops import data, schema
from tfops.data import blocks, sources
from tfops.data.blocks import Batch
from tfops.data.options import Notice

if TYPE_CHECKING:
    from tfops.layers import TableEncoder

# A column's name, or its values.
Given = str | np.ndarray
_ROWS_A_BATCH = 8192


@dataclasses.dataclass(frozen=True)
class Table:
    """What to learn from.

    Attributes:
        roles: The "label", and any of "weight", "group" and "time".
        exclude: Further columns that are no inputs.
        options: Those of `data.read`.
    """

    source: sources.Sources
    roles: Mapping[str, Given]
    exclude: Sequence[str] = ()
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def left_out(self) -> list[str]:
        """The columns that are no inputs. A model that must serve new groups cannot use theirs."""
        named = [name for role, name in self.named.items() if role != "time"]
        return list(dict.fromkeys([*named, *self.exclude]))

    @property
    def notice(self) -> Notice:
        return self.options.get("notice", warnings.warn)

    def read_roles(self, encoder: "TableEncoder") -> Batch:
        """Each role's value in every row. A group is a hash."""
        given = {role: x for role, x in self.roles.items() if not isinstance(x, str)}
        names, parts = self.named, []
        if names:
            for _, x in encoder.blocks(self.source, list(names.values()), notice=self.notice):
                parts.append(self._checked({role: x[name] for role, name in names.items()}))
        return self._checked(given) | (blocks.join(parts) if parts else {})

    def sample(self, rules: schema.Schema, rows: np.ndarray) -> Batch:
        """The values of these columns in some rows, whose numbers must be in order."""
        parts, start = [], 0
        options = {**self.options, "kinds": rules, "columns": list(rules)}
        for batch in data.read(self.source, _ROWS_A_BATCH, **options):
            end = start + blocks.size(batch)
            wanted = rows[rows.searchsorted(start) : rows.searchsorted(end)] - start
            parts.append(blocks.take(batch, wanted))
            start = end
        return blocks.join(parts)

    def describe(self, role: str) -> str:
        """A role as the subject of a sentence."""
        return f"The {role} {self.named[role]!r}" if role in self.named else f"The {role}"

    @property
    def named(self) -> dict[str, str]:
        return {role: given for role, given in self.roles.items() if isinstance(given, str)}

    def _checked(self, roles: Batch) -> Batch:
        for role, values in roles.items():
            if values.ndim != 1:
                raise ValueError(f"{self.describe(role)} must have one value in each row.")
        return {role: _hashes(x) if role == "group" else x for role, x in roles.items()}


def _hashes(groups: np.ndarray) -> np.ndarray:
    """Four bytes for each row. Two groups with one hash share a fold, which does no harm."""
    # A column of whole numbers turns to floats in a block that has a fraction.
    names = (str(each).removesuffix(".0") for each in groups.tolist())
    return np.array([zlib.crc32(name.encode()) for name in names], np.uint32)
