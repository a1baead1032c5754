"""From a table's columns to a model's inputs: which column each takes, and how it is read."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from tfops import arguments, schema
from tfops.encodings.category import FIRST, MISSING, OTHER
from tfops.runtime.observations import Features, Input, exactly
from tfops.runtime.storage import Description

Batch = dict[str, np.ndarray]
# The columns behind each input: its own, or one for each of its elements.
Binding = Mapping[str, Sequence[str]]

_PLAIN_CELLS = {str, float, int, bool, type(None)}


class Columns:
    """How a model reads raw cells.

    Attributes:
        trained: The rules that training settled, if the model has a `TableEncoder`.
        rules: The rule of each input. An input of text with none takes cells as they are written.
    """

    def __init__(self, description: Description, inputs: Mapping[str, Input]) -> None:
        self._nodes, self.inputs = description["nodes"], inputs
        stored = description.get("schema")
        self.trained = schema.Schema.from_json(stored) if stored else schema.Schema()
        self.rules = {name: rule for name, rule in self.trained.items() if name in inputs}
        dates = {name for name, feature in self._encoded() if _reads_dates(feature)}
        for name, spec in inputs.items():
            if name not in self.rules and spec.dtype != object:
                kind = schema.DATE if name in dates else schema.NUMBER
                self.rules[name] = schema.Rule(kind, near_1970=name in dates)
        self._readers = [(name, self._reader(name)) for name in inputs]
        # A vector or a list of tags is one cell, if another input shows that there is one row.
        lists = {name for name in inputs if self.axes_in_a_cell(name)}
        self._lists = lists if len(lists) < len(inputs) else set()

    def _reader(self, name: str) -> Callable[[object], object]:
        if name not in self.rules:
            return lambda cell: cell
        rule = self.rules[name]
        return rule.value if self.axes_in_a_cell(name) else rule.reader.value

    def axes_in_a_cell(self, name: str) -> int:
        """How deeply the raw value of an input may be nested in one record."""
        kind = self.rules[name].kind if name in self.rules else None
        shape = self.inputs[name].shape
        if kind == schema.TAGS:
            return 1
        return len(shape) if math.prod(shape) > 1 and kind != schema.TEXT else 0

    def record(self, record: Features) -> dict[str, object] | None:
        """Each input's value, if this is a record with one readable cell for each. Else None."""
        values = {}
        try:
            for name, read in self._readers:
                cell = record[name]
                if type(cell) not in _PLAIN_CELLS and is_sequence(cell) and name not in self._lists:
                    return None
                values[name] = read(cell)
        except (KeyError, ValueError):
            return None
        return values

    def bind(self, present: Collection[str], order: Sequence[str] = ()) -> Binding:
        """Matches the inputs with the columns that are `present`.

        `order` names the columns of a model that takes one matrix.
        """
        if order:
            name, spec = next(iter(self.inputs.items()))
            if len(self.inputs) > 1:
                raise ValueError(
                    f"`columns` (--columns) is for a model with one input. This one has "
                    f"{len(self.inputs)}, which take the columns of the same names."
                )
            if len(order) not in (1, size := math.prod(spec.shape)):
                raise ValueError(
                    f"`columns` (--columns) must name {size} columns. Received {len(order)}."
                )
            return {name: list(order)}
        binding, known = {}, {name.casefold() for name in present}
        for name, spec in self.inputs.items():
            binding[name] = [name]
            if name.casefold() in known:
                continue
            if parts := _numbered(name, math.prod(spec.shape), known) or self._element_names(name):
                binding[name] = parts
            elif len(self.inputs) == 1 and not self.trained:
                raise ValueError(
                    f"The model's input {name!r}, of shape {list(spec.shape)}, is not a column."
                    f"{arguments.nearest(name, present)} Name its columns in order "
                    "with `columns` (--columns)."
                )
        return binding

    def rules_of(self, binding: Binding) -> dict[str, schema.Rule]:
        """The rule of each bound column that has one."""
        return {
            column: self.trained.get(column, self.rules[name])
            for name, columns in binding.items()
            for column in columns
            if name in self.rules
        }

    def as_inputs(self, batch: Batch, binding: Binding) -> Batch:
        """The model's inputs, from columns that their rules have read."""
        arrays = {}
        for name, columns in binding.items():
            parts = [self._typed(batch[column], name, column) for column in columns]
            array = parts[0] if len(parts) == 1 else np.stack(parts).swapaxes(0, 1)
            shape = self.inputs[name].shape
            if len(array) and array[0:1].size != math.prod(shape):
                raise ValueError(
                    f"Feature {name!r} must have {math.prod(shape)} values in each row. "
                    f"Received {array[:1].size}."
                )
            arrays[name] = array.reshape(len(array), *shape)
        return arrays

    def read(self, features: Features) -> Features:
        """Features of any shape, with their raw cells read. Numbers that need no rule stay."""
        found = dict(features)
        for name, rule in self.rules.items():
            is_frame = hasattr(type(features.get(name)), "columns")
            if is_frame and (names := self._element_names(name)):
                from tfops.data import frames

                given = schema.Schema(dict.fromkeys(names, rule))
                batch = given.apply(dict(frames.named_columns(features[name])))
                found |= self.as_inputs(batch, {name: names})
            elif name in features and self._needs_reading(name, features[name]):
                found[name] = self._typed(_applied(rule, features[name], name), name, name)
        return found

    def _needs_reading(self, name: str, cells: object) -> bool:
        rule = self.rules[name]
        if rule.missing_numbers or self.inputs[name].dtype == object:
            return True
        try:
            kind = np.asarray(cells).dtype.kind
        except ValueError:  # Lists of different lengths.
            return True
        if name in self.trained and rule.kind == schema.DATE:
            return True  # A number may be seconds, or digits such as 20240301.
        return kind not in ("biuf" if rule.kind in (schema.NUMBER, schema.TIME) else "iu")

    def _typed(self, values: np.ndarray, name: str, column: str) -> np.ndarray:
        """A column's values in the type of the input `name`."""
        dtype, rule = self.inputs[name].dtype, self.rules.get(name)
        if dtype.kind == "O":
            return values
        if rule and rule.kind == schema.WORD:
            # A model that an earlier release trained under JAX takes each word's position.
            positions = {"": MISSING, **dict(zip(rule.words or (), itertools.count(FIRST)))}
            found = map(positions.get, values.ravel().tolist(), itertools.repeat(OTHER))
            values = np.fromiter(found, dtype, values.size).reshape(values.shape)
        elif values.dtype.kind == "M" and dtype.kind == "i":
            values = np.where(np.isnat(values), np.iinfo(dtype).min, values.view(np.int64))
        return exactly(values, dtype, column)

    def _encoded(self) -> list[tuple[str, Description]]:
        """Each feature of a tfops layer that takes an input as it is, with that input's name."""
        found = []
        for node in self._nodes:
            for feature in node.get("features", ()):
                operand = feature.get("operand")
                source = None if operand is None else self._nodes[node["inputs"][operand]]
                if source and source["op"] == "input":
                    found.append((source["name"], feature))
        return found

    def _element_names(self, name: str) -> list[str]:
        """The names that a tfops layer knows for the columns of an input that is a matrix."""
        names = {
            feature["elements"][0]: feature["name"]
            for source, feature in reversed(self._encoded())
            if source == name and np.diff(feature.get("elements", [0, 0])) == 1
        }
        size = math.prod(self.inputs[name].shape)
        if len(set(names.values())) != size:
            return []
        return [names[at] for at in range(size)]


def is_sequence(cells: object) -> bool:
    """Whether this is a list, an array or a series, and not one cell."""
    is_text = isinstance(cells, str | bytes)
    return hasattr(cells, "__len__") and not is_text and getattr(cells, "shape", None) != ()


def _numbered(name: str, size: int, known: Collection[str]) -> list[str]:
    """The columns `name[0]`, `name[1]` and so on, which may also start at 1, if all are known."""
    for first in (0, 1):
        names = [f"{name}[{at}]" for at in range(first, first + size)]
        if all(each.casefold() in known for each in names):
            return names
    return []


def _reads_dates(feature: Description) -> bool:
    return any(table.get("least_is_missing") for table in feature["tables"])


def _applied(rule: schema.Rule, cells: object, name: str) -> np.ndarray:
    """`rule.apply`, for one cell too, and with the shape that nested lists have."""
    if not is_sequence(cells):
        return rule.apply([cells], name)[0, ...]
    if isinstance(cells, list | tuple) and rule.kind != schema.TAGS:
        cells = np.array(cells, object)
    return rule.apply(cells, name)  # type: ignore[arg-type]
