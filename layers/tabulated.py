"""The Tabulated layer."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from tfops import vocab
from tfops.encodings import Stored, Table
from tfops.encodings.edges import as_edges
from tfops.layers.backend.framework import keras
from tfops.layers.base.exact import Config
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.base.stateful import State

Tables = Sequence[Table]
_register = keras.utils.register_keras_serializable("tfops", "Tabulated")


@_register
class Tabulated(FittedLayer):
    """An encoding of your own, given as a table.

    With k the number of cuts at or below x, the columns are
    `rows[k] + slopes[k] * (x - cuts[max(k - 1, 0)])`. NaN gives zeros.

    >>> from tfops.layers import Tabulated
    >>> Tabulated(cuts=[0, 10], rows=[0, 0, 1], slopes=[0, 0.1, 0])([-3, 5, 99]).numpy().tolist()
    [[0.0], [0.5], [1.0]]

    To fit the table from data, override `tabulate`. Only the table is saved, so a model or an
    export opens without the subclass.

    >>> class AboveMean(Tabulated):
    ...     def tabulate(self, feature):
    ...         return [feature.mean], [0, 1], None
    >>> layer = AboveMean()
    >>> layer.adapt([1, 2, 9])
    >>> layer([3, 5]).numpy().tolist()
    [[0.0], [1.0]]

    Args:
        cuts: Sorted numbers. They are compared with each value exactly, in the value's own type.
            A subclass also takes a vocabulary's entry here, and tabulates it.
        rows: One more row than there are cuts. A flat list stands for one column.
        slopes: Shaped like `rows`. None stands for zeros.
        num_quantiles: The feature that `adapt` gives to `tabulate` has one edge fewer than this.
        distinct: `adapt` counts each distinct value once.
        axis: -1 makes `adapt` fit each column of a matrix apart; None pools all values.
        flatten: Merges the new axis into the input's last one, ready for a Dense layer.
    """

    fitted_argument = "tables"

    def __init__(
        self,
        cuts: ArrayLike | vocab.Feature | None = None,
        rows: ArrayLike | None = None,
        slopes: ArrayLike | None = None,
        *,
        num_quantiles: int = 1000,
        distinct: bool = False,
        axis: int | None = -1,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_quantiles, distinct=distinct, axis=axis, flatten=flatten, **kwargs)
        if isinstance(cuts, vocab.Feature) and rows is None and slopes is None:
            self._learn([cuts])
        elif any(each is not None for each in (cuts, rows, slopes)):
            self._set_parts([[_table(cuts, rows, slopes)]])

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Saves a subclass under this class's name, unless it is then registered under its own."""
        super().__init_subclass__(**kwargs)
        _register(cls)
        _register(Tabulated)

    def tabulate(self, feature: vocab.Feature) -> tuple[ArrayLike, ArrayLike, ArrayLike | None]:
        """Override this to return `cuts`, `rows` and `slopes` for a column.

        Args:
            feature: The column's `edges`, and statistics such as its `min`, `max` and `mean`.
                Where a vocabulary has only edges, these are the edges' own.
        """
        raise ValueError(
            "Tabulated needs `cuts` and `rows`. To fit them, write a subclass with a method "
            "`tabulate(self, feature)` that returns `cuts, rows, slopes`."
        )

    @classmethod
    def of_tables(cls, columns: Sequence[Sequence[Mapping[str, Any]]], **settings: Any) -> Self:
        """A layer with the tables that an export stores, for all values or for each column."""
        layer = cls(**settings)
        layer._accept(list(columns))
        return layer

    @classmethod
    def from_config(cls, config: Config) -> Self:
        whole, config = config, dict(config)
        tables = config.pop("tables")
        columns = config.pop("columns", ())
        settings = {name: config.pop(name) for name in FittedLayer.setting_names}
        if cls is not Tabulated and tables is not None:
            try:
                inspect.signature(cls).bind(**{k: v for k, v in config.items() if k != "version"})
            except TypeError:  # The subclass has arguments, and no `get_config` for them.
                return cast(Self, Tabulated.from_config(whole))
        if cls is Tabulated:  # The rest are a subclass's arguments, which the tables now stand for.
            config = {key: config[key] for key in config.keys() & {"name", "trainable", "version"}}
        layer = super().from_config(config)
        for name, value in settings.items():
            setattr(layer, name, value)
        layer._accept(tables)
        layer._fit.names = tuple(columns)
        return layer

    def fitted_to(self, feature: Entry, *, adapted: bool = False) -> "Tabulated":
        layer = Tabulated(**self._settings())
        layer._set_parts([self._part_of(feature)])
        return layer

    def _part_of(self, feature: Entry) -> Tables:
        feature = feature if hasattr(feature, "edges") else vocab.Feature(feature)
        unknown = [name for name in ("min", "max", "mean", "std") if getattr(feature, name) is None]
        estimates: dict[str, Any] = {
            name: getattr(feature.edges, name)().item() for name in unknown
        }
        found = self.tabulate(dataclasses.replace(feature, **estimates))
        if not isinstance(found, tuple | list) or len(found) not in (2, 3):
            raise ValueError(
                f"`tabulate` must return `cuts, rows, slopes`. Received {found!r:.60}."
            )
        return [_table(*found)]

    def _parse(self, given: State) -> list[Tables]:
        columns = given if isinstance(given[0], list | tuple) else [given]
        return [[Table.of(each) for each in tables] for tables in columns]

    def _spell(self, encoding: Stored) -> State:
        return [
            {key: each if np.isscalar(each) else np.asarray(each).tolist() for key, each in fields}
            for fields in (table.describe().items() for table in encoding.given)
        ]

    def _define(self, parts: Sequence[Tables]) -> list[Stored]:
        encodings = [Stored(tables) for tables in parts]
        widths = sorted({len(each.names) for each in encodings})
        if len(widths) > 1 and not self.flatten:
            raise ValueError(
                f"Every column's table must have the same width, unless `flatten` is set. Received "
                f"the widths {widths}."
            )
        return encodings


def _table(cuts: Entry, rows: ArrayLike | None, slopes: ArrayLike | None = None) -> Table:
    if cuts is None or rows is None:
        raise ValueError("Tabulated needs both `cuts` and `rows`. Received only one.")
    fields = {"cuts": as_edges(cuts, "`cuts`") if np.size(cuts) else np.zeros(0)}
    for name, given in {"rows": rows, "slopes": slopes}.items():
        if given is not None:
            values = np.array(given, np.float64)
            fields[name] = values[:, None] if values.ndim == 1 else values
            is_finite = np.abs(values) <= (3e38 if name == "rows" else 1e308)  # Rows are float32.
            if not is_finite.all():
                raise ValueError(f"`{name}` must be finite. Received {values[~is_finite][0]}.")
    width = fields["rows"].shape[-1] if fields["rows"].ndim else 1
    return Table.of({"names": [str(at) for at in range(width)], **fields})
