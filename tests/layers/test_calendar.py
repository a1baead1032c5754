import datetime
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.layers import runtimes
from tfops import layers

EVERY = {"edges": [0, 2 * 10**9], "cycles": ["year", "month", "week", "day"]}


def columns(layer, dates):
    return dict(zip(layer.encodings()[0].names, layer(dates).numpy().T.tolist(), strict=True))


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("h", 24 * 3, ["day"]),
        ("h", 24 * 400, ["year", "month", "week", "day"]),
        ("D", 30, ["week"]),
        ("D", 5, []),
        ("W", 110, ["year"]),
        ("MS", 30, ["year"]),
        ("YS", 30, []),
    ],
)
def test_keeps_the_cycles_that_the_dates_can_show(step, count, cycles):
    layer = layers.Calendar()
    layer.adapt(pd.Series(pd.date_range("2020-01-01", periods=count, freq=step)))
    assert layer.cycles == cycles


@given(st.datetimes(datetime.datetime(1901, 1, 1), datetime.datetime(2099, 12, 31)))
def test_the_cycles_follow_pythons_calendar(moment):
    (definition,) = layers.Calendar(EVERY).encodings()
    seconds = np.array([moment], "datetime64[s]").view(np.int64)
    found, stamp = (
        dict(zip(definition.names, definition(seconds)[0], strict=True)),
        pd.Timestamp(moment),
    )
    turns = {
        "year": (stamp.dayofyear - 1) / (365 + stamp.is_leap_year),
        "month": (stamp.day - 1) / stamp.days_in_month,
        "day": (moment.hour * 4 + moment.minute // 15) / 96,
    }
    for name, turn in turns.items():
        assert found[f"{name}_sin"] == pytest.approx(math.sin(2 * math.pi * turn), abs=1e-6)
        assert found[f"{name}_cos"] == pytest.approx(math.cos(2 * math.pi * turn), abs=1e-6)
    assert found[stamp.day_name().lower()] == 1


def test_every_spelling_and_zone_gives_the_same_columns():
    layer, moment = layers.Calendar(EVERY), pd.Timestamp("2024-03-13 14:30")
    spellings = [
        ["2024-03-13T14:30:00Z"],
        ["2024-03-13 15:30+01:00"],
        ["13/03/2024 14:30"],
        ["March 13, 2024 2:30 PM"],
        [moment.to_pydatetime()],
        pd.Series([moment.tz_localize("UTC").tz_convert("Asia/Tokyo")]),
        np.array([moment], "datetime64[ms]"),
    ]
    for dates in spellings:
        assert columns(layer, dates) == columns(layer, [1_710_340_200])


@pytest.mark.both_keras
def test_day_and_month_are_told_apart_once_or_refused():
    with pytest.raises(ValueError, match="day_first"):
        layers.Calendar().adapt(["01/02/2024", "03/04/2024"])
    layer = layers.Calendar()
    layer.adapt(["01/02/2024", "13/04/2024"])
    twin = layers.Calendar.from_config(layer.get_config())
    assert twin.seconds(["02/01/1970"]).tolist() == [86_400]


@pytest.mark.parametrize("run", runtimes.ALL)
def test_a_missing_date_gives_only_its_flag(run):
    layer = layers.Calendar({**EVERY, "edges": [0, 10**9, 2 * 10**9]})
    output = run(layer, layer.seconds([None, "1969-12-31"]))
    assert output[0].tolist() == [0] * (output.shape[1] - 1) + [1]
    assert output[1, [0, 1, -1]].tolist() == [-np.float32(3**0.5), 0, 0]


@pytest.mark.both_keras
def test_floats_are_refused():
    with pytest.raises(ValueError, match="int64 seconds since 1970. Received float32"):
        layers.Calendar(EVERY)(np.float32([1e9]))


@pytest.mark.both_keras
def test_one_date_and_a_frame_of_dates_are_taken():
    layer = layers.Calendar({"edges": [0, 86_400], "cycles": ["week"]})
    expected = layer([86_400])
    np.testing.assert_array_equal([layer("1970-01-02")], expected)
    np.testing.assert_array_equal(layer(pd.DataFrame({"on": ["1970-01-02"]}))[0], expected)
