"""The Calendar layer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfops import data
from tfops.arguments import require_choice, require_count
from tfops.encodings import calendar
from tfops.encodings.edges import as_edges, with_extremes
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array, keras
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.base.stateful import State
from tfops.layers.inputs import host
from tfops.schema import DATE


@keras.utils.register_keras_serializable(package="tfops")
class Calendar(FittedLayer):
    """Encodes dates and times as a trend, and as each cycle that the fitted dates can show.

    The cycles are the year, the month, the week and the day. `adapt` keeps one if the dates are
    fine enough to move within it and span enough time. The trend is level outside that span.
    A missing date gives zeros, and 1 in the last column.

    A time with a zone is converted to UTC, and one without is taken as it is written. In a model
    the input is int64 seconds since 1970, which `seconds` makes.

    >>> from tfops.layers import Calendar
    >>> layer = Calendar()
    >>> layer.adapt(["2024-03-01", "2024-03-02", "2024-03-31"])
    >>> layer.cycles, layer(["4 March 2024"]).numpy()[0, 1:].astype(int).tolist()
    (['week'], [1, 0, 0, 0, 0, 0, 0, 0])

    Args:
        dates: The `edges` and `cycles` that `adapt` would find, as a dict.
        cycles: Some of "year", "month", "week" and "day", in place of those that `adapt` finds.
        bins: With 2 or more, the span is also cut into so many bins, as in `PiecewiseLinear`.
            With 0 there is no trend, only the cycles.
        day_first: Whether the text 01/02/2024 is in February. By default it is found from the
            other dates, and remembered.
        flatten: Merges the new axis into the input's last one, ready for a Dense layer.
    """

    reads = DATE
    fitted_argument = "dates"
    setting_names = ("bins", "day_first", "flatten")

    def __init__(
        self,
        dates: Mapping[str, Any] | None = None,
        *,
        cycles: Sequence[str] | None = None,
        bins: int = 1,
        day_first: bool | None = None,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(axis=None, flatten=flatten, **kwargs)
        require_count("bins", bins, least=0)
        self._wanted = cycles if cycles is None else " ".join(_checked(cycles))
        self.bins, self.day_first = int(bins), day_first
        self._accept(dates)

    @property
    def cycles(self) -> list[str] | None:
        """The cycles that have columns, or None if `adapt` is still to choose them."""
        return list(self._fit.encodings[0].cycles) if self.is_fitted else self._settings()["cycles"]

    def seconds(self, dates: host.Values, label: str = "The input") -> np.ndarray:
        """Dates of any type or spelling as int64 seconds. A missing one is the least int64."""
        return self._read(
            dates, label, self._fit.encodings[0].day_first if self.is_fitted else None
        )[0]

    def _read(
        self, dates: host.Values, label: str, day_first: bool | None
    ) -> tuple[np.ndarray, bool | None]:
        """Also tells whether the day came first, if that is known by now."""
        array = host.gaps_as_words(host.as_array(dates))
        day_first = day_first if self.day_first is None else self.day_first
        if tensors.is_text(array) and array.size:
            column = {label: array.ravel().astype(object)}
            batches = data.read(column, array.size, kinds={label: DATE}, day_first=day_first)
            array = host.as_array(next(batches)[label]).reshape(array.shape)
            day_first = batches.found[label].get("day_first")
        array = array if array.size else array.astype(np.int64)
        _require_integers(array, label)
        return array, day_first

    def _settings(self) -> dict[str, Any]:
        wanted = None if self._wanted is None else self._wanted.split()
        return {**super()._settings(), "cycles": wanted}

    def _part_of(self, feature: Entry) -> calendar.Calendar:
        if not hasattr(feature, "resolution"):
            raise ValueError("Calendar needs a column of dates. Received one of numbers.")
        edges = np.unique(with_extremes(feature.seconds, self.bins or 1))
        cycles = self._settings()["cycles"]
        if cycles is None:
            cycles = calendar.supported(edges[-1] - edges[0], feature.resolution)
        order = feature.day_first if self.day_first is None else self.day_first
        return self._parse({"edges": edges, "cycles": cycles, "day_first": order})[0]

    def _parse(self, given: Entry) -> list[calendar.Calendar]:
        if hasattr(given, "resolution"):
            return [self._part_of(given)]
        if not (isinstance(given, Mapping) and given.keys() >= {"edges", "cycles"}):
            raise ValueError(f"`dates` must have `edges` and `cycles`. Received {given!r:.60}.")
        edges = as_edges(given["edges"])
        cycles = _checked(given["cycles"])
        return [calendar.Calendar(edges, cycles, given.get("day_first"), with_trend=self.bins > 0)]

    def _spell(self, part: calendar.Calendar) -> State:
        return {"edges": part.edges.tolist(), "cycles": [*part.cycles], "day_first": part.day_first}

    def _define(self, parts: Sequence[calendar.Calendar]) -> Sequence[calendar.Calendar]:
        return parts

    def _as_tensor(self, value: host.Values, label: str) -> Array:
        seconds = self.seconds(value, label) if host.is_on_host(value) else value
        return super()._as_tensor(seconds, label)

    def _prepare(self, x: Array) -> Array:
        _require_integers(x, f"The input of layer {self.name!r}")
        return x


def _checked(cycles: Sequence[str]) -> tuple[str, ...]:
    cycles = (cycles,) if isinstance(cycles, str) else tuple(cycles)
    for name in cycles:
        require_choice("cycles", name, calendar.CYCLES)
    return cycles


def _require_integers(x: Array, label: str) -> None:
    if tensors.dtype_of(x) not in (np.int32, np.int64):
        raise ValueError(
            f"{label} must be dates, or int64 seconds since 1970. Received {tensors.type_name(x)}. "
            'A model needs `keras.Input(..., dtype="int64")`, and `layer.seconds(dates)` as data.'
        )
