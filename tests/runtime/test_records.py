"""`predict` and the plain call on raw values, with the table model that release 813eaf9 exported.

It was trained with -999 for missing, the zip codes 007, 010 and A1, and days before months.
predictions.csv is what that release wrote for new.csv.
"""

import csv
import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tensorflow as tf

from tfops import export, layers, runtime
from tfops.runtime import manifest

RECORDS = [
    {"area": 110, "zip": "007", "city": "Oslo", "sold": "01/02/2024"},
    {"area": None, "zip": "010", "city": "Lima", "sold": None},
    {"area": 35.0, "zip": "A1", "city": "Pune", "sold": "2024-01-20"},
]
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


@pytest.fixture(scope="module")
def folder(testdata):
    return testdata / "export-v2-table"


@pytest.fixture(scope="module")
def model(folder):
    return runtime.load(folder)


@pytest.fixture(scope="module")
def expected(folder):
    with open(folder / "predictions.csv") as file:
        return [
            {n: x if n == "prediction" else pytest.approx(float(x), 1e-4) for n, x in row.items()}
            for row in csv.DictReader(file)
        ]


@pytest.mark.parametrize("form", [lambda _: RECORDS, dict, pd.DataFrame, pl.DataFrame, "path"])
def test_many_records_give_the_columns_that_the_release_wrote(model, folder, expected, form):
    columns = {**COLUMNS, "area": [110.0, None, 35.0]}
    found = model.predict(folder / "new.csv" if form == "path" else form(columns))
    assert [{name: x[at] for name, x in found.items()} for at in range(3)] == expected


def test_one_record_gives_python_values(model, expected):
    assert [model.predict(record) for record in RECORDS] == expected
    assert model.predict(pd.DataFrame(RECORDS).iloc[0]) == expected[0]
    assert [*map(type, model.predict(RECORDS[0]).values())] == [str, float, float]


@pytest.mark.parametrize(
    ("row", "spelled"),
    [
        (0, {"zip": 7, "city": " OSLO", "sold": datetime.date(2024, 2, 1), "id": [1, 2]}),
        (0, {"area": "110", "zip": 7.0, "sold": "2024-02-01T01:00:00+01:00"}),
        (0, {"area": decimal.Decimal(110), "sold": np.datetime64("2024-02-01")}),
        (1, {"area": -999.0, "zip": np.int64(10), "sold": pd.NaT}),
        (1, {"area": pd.NA, "sold": ""}),
    ],
)
def test_another_spelling_gives_the_same_answer(model, expected, row, spelled):
    record = RECORDS[row] | spelled
    assert model.predict(record) == expected[row]
    assert model.predict({name.upper(): cell for name, cell in record.items()}) == expected[row]
    assert model(record)[0] == expected[row]["probability_good"]


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
def test_the_plain_call_takes_raw_columns(model, expected, form):
    assert model(form(COLUMNS))[:, 0].tolist() == [row["probability_good"] for row in expected]


def test_reading_options_apply_to_records_too(model, expected):
    record = RECORDS[1] | {"area": "unknown"}
    assert model.predict(record, missing=["unknown"]) == expected[1]


def test_no_records_give_empty_columns(model):
    for nothing in ([], pd.DataFrame(COLUMNS)[:0]):
        assert [len(column) for column in model.predict(nothing).values()] == [0, 0, 0]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (RECORDS[0] | {"area": "big"}, "'area' holds numbers, but has 'big'"),
        ([RECORDS[0], RECORDS[0] | {"sold": "soon"}], "Row 1: column 'sold' holds dates"),
        ({"are": 1, "zip": 7, "city": "", "sold": None}, "no column 'area'. The nearest is 'are'"),
        ([RECORDS[0], {"area": 1}], "Record 1 has no column 'city'. A missing value is None"),
        (COLUMNS | {"area": 5}, "Received 5 for 'area', and .* for 'city'"),
        (COLUMNS | {"area": [5]}, "same number of rows"),
    ],
)
def test_a_bad_record_is_named(model, records, message):
    with pytest.raises(ValueError, match=message):
        model.predict(records)


def test_records_need_numpy_alone(folder):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pyarrow', 'pandas', 'tensorflow']));"
        f"from tfops import runtime; model, records = runtime.load(sys.argv[1]), {RECORDS};"
        "print(model.predict(records[0])['prediction'], *model.predict(records)['prediction'])"
    )
    run = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True)
    assert run.stdout == "good good good poor\n", run.stderr


def test_a_model_with_no_table_encoder_takes_gaps_and_dates_too():
    x = {"size": tf.keras.Input([]), "sold": tf.keras.Input([], dtype="int64")}
    week = layers.Calendar({"edges": [0, 10**9], "cycles": ["week"]})
    encoder = layers.FeatureEncoder(ops={"size": layers.Identity(), "sold": week})
    policy = export.to_runtime(tf.keras.Model(x, encoder(x)))
    for monday in ("2024-03-04", datetime.datetime(2024, 3, 4, 12), 1_709_510_400):
        found = policy({"size": None, "sold": monday})
        assert np.isnan(found[0]) and found[2:].tolist() == [1, 0, 0, 0, 0, 0, 0, 0]
    assert policy({"size": [1, None], "sold": [None, "2024-03-04"]})[:, -1].tolist() == [1, 0]


def test_a_matrix_takes_named_columns_in_any_order():
    x = tf.keras.Input([2], name="x")
    encoder = layers.FeatureEncoder({"rooms": [1, 2], "area": [10, 20, 30, 40]})
    policy = export.to_runtime(tf.keras.Model(x, encoder(x)[:, ::4]))
    assert policy.predict({"rooms": 1, "area": 35}) == {"prediction_0": 0.75, "prediction_1": 0.5}
    assert policy.predict({"x": [35, 1]}) == {"prediction_0": 0.75, "prediction_1": 0.5}
    assert policy.predict(np.array([[35, 1]]))["prediction_0"].tolist() == [0.75]
    assert policy(pd.DataFrame({"rooms": [1], "area": [35]})).tolist() == [[0.75, 0.5]]


def test_the_frozen_sample_of_version_3_opens(testdata):
    """Its logit for `True` is the price in thousands, plus 1 in Oslo, less 3."""
    model = runtime.load(testdata / "export-v3")
    for record, logit in (
        ({"price": "2.400", "city": "OSLO"}, 0.4),
        ({"price": 1000, "city": None}, -2),
    ):
        found = model.predict(record)
        assert found["prediction"] is (logit > 0)
        assert found["probability_True"] == pytest.approx(1 / (1 + np.exp(-logit)))
    stored = manifest.read(testdata / "export-v3")
    assert (stored.outputs[0]["classes"], stored.rules()["price"].decimal) == ([False, True], ",")
