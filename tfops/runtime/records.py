"""Predicts from raw records: one dict, a list of them, a dict of columns, a frame or files."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfops import arguments
from tfops.runtime.columns import Batch, Binding, Columns, is_sequence
from tfops.runtime.predictions import Cell, Predictions

if TYPE_CHECKING:
    from tfops.data.sources import Sources
    from tfops.runtime.policy import Policy

Record = Mapping[str, Any]

# A column of lists may start with missing values.
_CELLS_SEEN = 100


class Predictor:
    """`Policy.predict`, for one threshold.

    Attributes:
        columns: How the model reads its inputs, and `predictions` how it names its outputs.
    """

    def __init__(self, policy: "Policy", columns: Columns, threshold: float | None) -> None:
        if policy.initial_state:
            raise ValueError(
                "This policy has state, so its rows are not independent. "
                "Play each episode with `runtime.load(...).act`."
            )
        self._policy, self.columns = policy, columns
        self.predictions = Predictions(policy.description, threshold)

    def __call__(
        self, records: "Record | Sequence[Record] | Sources", order: Sequence[str], options: Record
    ) -> Batch | dict[str, Cell]:
        if isinstance(records, Mapping):
            if not (order or options) and (outputs := self._policy.outputs_of_record(records)):
                return self.predictions.record(outputs)
            binding = self.columns.bind(list(map(str, records)), order)
            if not self._is_one_record(records, binding):
                return self._from_columns(records, binding, order, options)
            cells = {name: [cell] for name, cell in records.items()}
            predicted = self._from_columns(cells, binding, order, options)
            return {name: column.tolist()[0] for name, column in predicted.items()}
        if isinstance(records, list | tuple) and all(isinstance(r, Mapping) for r in records):
            present = records[0] if records else order or self.columns.inputs
            binding = self.columns.bind(list(map(str, present)), order)
            return self._from_columns(self._by_column(records, binding), binding, order, options)
        if isinstance(records, np.ndarray) and len(self.columns.inputs) == 1:
            return self(dict.fromkeys(self.columns.inputs, records), order, options)
        # A row of a pandas frame is one record. Unlike a file, a frame may have no rows.
        shape: Sequence[int] = getattr(records, "shape", ())
        if hasattr(records, "iloc") and len(shape) == 1:
            return self(dict(records.items()), order, options)  # type: ignore[union-attr]
        if len(shape) == 2 and not shape[0]:
            return self([], order, options)
        return self._through_readers(records, order, options)

    def answer(self, batch: Batch, binding: Binding) -> Batch:
        """The predictions for columns that their rules have read."""
        outputs = self._policy.outputs(self.columns.as_inputs(batch, binding))
        return self.predictions.columns(outputs)

    def _is_one_record(self, given: Record, binding: Binding) -> bool:
        """Whether no value has an axis of rows. A record may hold a vector or a list of tags."""
        by_name = {str(name).casefold(): cells for name, cells in given.items()}
        for name, columns in binding.items():
            axes = self.columns.axes_in_a_cell(name) if len(columns) == 1 else 0
            if any(_axes(by_name.get(column.casefold())) > axes for column in columns):
                return False
        return True

    def _by_column(self, records: Sequence[Record], binding: Binding) -> dict[str, list[object]]:
        columns = {}
        for column in itertools.chain(*binding.values()):
            try:
                columns[column] = [record[column] for record in records]
            except KeyError:
                find = functools.partial(self._find, column)
                columns[column] = [find(each, f"Record {at}") for at, each in enumerate(records)]
        return columns

    def _from_columns(
        self, given: Record, binding: Binding, order: Sequence[str], options: Record
    ) -> Batch:
        columns = {n: self._find(n, given, "The data") for n in itertools.chain(*binding.values())}
        if single := [name for name, cells in columns.items() if not is_sequence(cells)]:
            many = next(name for name in columns if name not in single)
            raise ValueError(
                "A dict must hold one record, or a value for each row in every column. Received "
                f"{columns[single[0]]!r:.40} for {single[0]!r}, "
                f"and {columns[many]!r:.40} for {many!r}."
            )
        if options:
            return self._through_readers(columns, order, options)
        rules = self.columns.rules_of(binding)
        batch = {
            name: rules[name].apply(cells, name) if name in rules else np.asarray(cells, object)
            for name, cells in columns.items()
        }
        return self.answer(batch, binding)

    def _through_readers(self, source: "Sources", order: Sequence[str], options: Record) -> Batch:
        from tfops.runtime import files  # It needs pyarrow, and plain records do not.

        return files.predict(self, source, order, options)

    def _find(self, column: str, given: Record, whose: str) -> Any:
        """The entry of this name, or else the only one whose name differs in letter case."""
        if column in given:
            return given[column]
        others = {str(name): name for name in given if name not in self.columns.inputs}
        alike = [key for name, key in others.items() if name.casefold() == column.casefold()]
        if len(alike) != 1:
            hint = arguments.nearest(column, others) or " A missing value is None."
            raise ValueError(f"{whose} has no column {column!r}.{hint}")
        return given[alike[0]]


def _axes(cells: Any) -> int:
    """How deeply lists or arrays are nested."""
    if not is_sequence(cells):
        return 0
    if getattr(cells, "ndim", 1) > 1:
        return int(cells.ndim)
    return 1 + max(map(_axes, itertools.islice(cells, _CELLS_SEEN)), default=0)
