"""A training table: its inputs, which are streamed, and the few columns held beside them."""

import dataclasses
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfops import data, schema
from tfops.arguments import nearest
from tfops.data import blocks, sources
from tfops.data.blocks import Batch
from tfops.data.options import Options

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
        named = [name for role, name in self._named.items() if role != "time"]
        return list(dict.fromkeys([*named, *self.exclude]))

    def require_roles(self) -> None:
        """Refuses a role's column that the table lacks, and folds that would follow the label."""
        options = Options(**self.options)
        parts = sources.resolve(self.source, options)
        names = sources.names(parts, options) if self._named else []
        folded = {name.casefold() for name in names}
        for role, name in self._named.items():
            if names and name.casefold() not in folded:
                hint = nearest(name, names)
                raise ValueError(f"{parts[0]} has no column {name!r}, which is the {role}.{hint}")
            label = self._named.get("label", "")
            if role in ("group", "time") and name.casefold() == label.casefold():
                raise ValueError(f"The {role} must be another column than the label {label!r}.")

    def blocks(self, encoder: "TableEncoder") -> Iterator[tuple[Batch, Batch]]:
        """A few megabytes of rows at a time: the encoder's inputs, and each role's values."""
        start, notice = 0, self.options.get("notice", warnings.warn)
        for inputs, named in encoder.blocks(self.source, [*self._named.values()], notice=notice):
            end = start + blocks.size(inputs)
            roles = {
                role: named[given] if isinstance(given, str) else given[start:end]
                for role, given in self.roles.items()
            }
            for role, values in roles.items():
                if values.ndim != 1:
                    raise ValueError(f"{self.describe(role)} must have one value in each row.")
            if "group" in roles:
                roles["group"] = _hashes(roles["group"])
            yield inputs, roles
            start = end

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
        return f"The {role} {self._named[role]!r}" if role in self._named else f"The {role}"

    @property
    def _named(self) -> dict[str, str]:
        return {role: given for role, given in self.roles.items() if isinstance(given, str)}


def _hashes(groups: np.ndarray) -> np.ndarray:
    """Four bytes for each row. Two groups with one hash share a fold, which does no harm."""
    # A column of whole numbers turns to floats in a block that has a fraction.
    names = (str(each).removesuffix(".0") for each in groups.tolist())
    return np.array([zlib.crc32(name.encode()) for name in names], np.uint32)
