"""Runs models whose answers can be worked out by hand."""

import csv
import gzip
import json
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from click.testing import CliRunner

from tfops import export, layers, runtime
from tfops.cli.main import main
from tfops.schema import Rule, Schema, Seen

L = tf.keras.layers


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(model, text, *options, out="out.csv"):
    if text is not None:
        with open("new.csv", "w", newline="") as file:
            file.write(text)
        options = ("new.csv", *options)
    return CliRunner().invoke(main, ["predict", str(model), "--out", out, *options])


def rows(result):
    assert result.exit_code == 0, result.stderr
    with open("out.csv", newline="") as file:
        return list(csv.reader(file))


def dense(kernel, activation=None):
    start = tf.keras.initializers.Constant(kernel)
    return L.Dense(len(kernel[0]), activation, kernel_initializer=start)


def saved(folder, inputs, outputs, classes=None, **rules):
    description = {"schema": Schema(rules).to_json()} if rules else None
    model = tf.keras.Model(inputs, outputs)
    export.to_runtime(model, classes=classes, description=description).save(folder)
    return folder


@pytest.fixture(scope="module")
def price(tmp_path_factory):
    """10 × rooms + area, plus 100 in Paris and 200 in Zürich."""
    kinds = {"rooms": "int64", "area": "float32", "city": "string"}
    x = {name: tf.keras.Input([1], dtype=dtype, name=name) for name, dtype in kinds.items()}
    city = L.StringLookup(vocabulary=["paris", "zürich"])(x["city"])
    joined = tf.concat([tf.cast(part, "float32") for part in (x["rooms"], x["area"], city)], 1)
    return saved(tmp_path_factory.mktemp("price"), x, dense([[10], [1], [100]])(joined))


def test_columns_are_bound_by_name_and_ids_are_kept_as_written(price):
    text = "city;id;Area;note;rooms\nzürich;007;1,5;a;2\n;1e3;-40;b;3\noslo;;0,25;c;0\n"
    result = predict(price, text, "--keep", "id,rooms")
    assert rows(result) == [
        ["id", "rooms", "prediction"],
        ["007", "2", "221.5"],
        ["1e3", "3", "-10"],
        ["", "0", "0.25"],
    ]
    assert "Not read by the model, and not kept: note\n" in result.stderr
    assert result.stdout == "Wrote 3 rows to out.csv, with the columns id, rooms, prediction\n"


def test_rows_keep_their_order_over_blocks_and_files(price, monkeypatch):
    monkeypatch.setattr("tfops.data.blocks.BLOCK_BYTES", 1 << 12)
    area = np.arange(20_000)
    for name, part in {"b.parquet": area[:15_000], "a.parquet": area[15_000:]}.items():
        columns = {"area": part, "rooms": part * 0, "city": ["paris"] * len(part)}
        pyarrow.parquet.write_table(pa.table(columns), name)
    result = predict(price, None, "b.parquet", "a.parquet", "--json", out="out.parquet")
    assert json.loads(result.stdout)["rows"] == 20_000
    assert pyarrow.parquet.read_table("out.parquet").to_pydict() == {"prediction": [*(area + 100)]}


def test_text_never_becomes_a_formula(price):
    risky = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "\t1", "＝1", '=A("b,c")\nd']
    with open("new.csv", "w", newline="") as file:
        ids = [*risky, "-5", "a=b"]
        csv.writer(file).writerows(
            [["=id", "rooms", "area", "city"], *([i, 0, -1, ""] for i in ids)]
        )
    header, *found = rows(predict(price, None, "new.csv", "--keep", "=id"))
    assert header == ["'=id", "prediction"]
    assert found == [[text, "-1"] for text in [*(f"'{each}" for each in risky), "-5", "a=b"]]
    predict(price, None, "new.csv", "--keep", "=id", out="out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["=id"].to_pylist() == ids


def test_a_gap_that_the_model_cannot_fill_is_counted(price):
    result = predict(price, "rooms,area,city\n1,,paris\n1,2,paris\n", out="out.tsv.gz")
    assert "1 of the rows have NaN" in result.stderr
    with gzip.open("out.tsv.gz", "rt") as file:
        assert file.read().split() == ['"prediction"', "nan", "112"]


@pytest.mark.parametrize(
    ("kernel", "activation", "header"),
    [
        ([[1]], "sigmoid", ["probability_yes"]),
        ([[1]], None, ["score_yes"]),
        ([[0, 1]], "softmax", ["probability_=no", "probability_yes"]),
        ([[0, 1]], None, ["score_=no", "score_yes"]),
    ],
)
def test_classes_are_given_as_words(tmp_path, kernel, activation, header):
    x = tf.keras.Input([1], name="x")
    model = saved(tmp_path, x, dense(kernel, activation)(x), classes=["=no", "yes"])
    found = rows(predict(model, "x\n0.25\n-0.25\nNA\n"))
    assert found[0] == ["prediction", *header]
    assert [row[0] for row in found[1:]] == ["yes", "'=no", ""]
    assert float(found[1][-1]) == pytest.approx(0.562177 if activation else 0.25)


def test_columns_are_read_as_they_were_in_training(tmp_path):
    x = {"sold": tf.keras.Input([], dtype="int64"), "zip": tf.keras.Input([], dtype="string")}
    outputs = {"seconds": x["sold"] + 0, "zip": L.StringLookup(vocabulary=["75"])(x["zip"])}
    model = saved(tmp_path, x, outputs, sold=Rule("date", day_first=True), zip=Rule("word"))
    found = rows(predict(model, "zip,sold\n75.0,02/01/1970\n"))
    assert found == [["seconds", "zip"], ["86400", "1"]]


def test_a_matrix_takes_the_columns_that_are_named(tmp_path):
    x = tf.keras.Input([2], name="x")
    model, text = saved(tmp_path, x, dense([[1, 0], [10, 1]])(x)), "a,b\n1,2\n"
    assert "Name its columns in order with `columns` (--columns)" in predict(model, text).stderr
    assert "must name 2 columns. Received 3" in predict(model, text, "--columns", "a,b,a").stderr
    found = rows(predict(model, text, "--columns", "b,a"))
    assert found == [["prediction_0", "prediction_1"], ["12", "1"]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("room,area,city\n1,2,a\n", [], "new.csv has no column 'rooms'. The nearest"),
        ("rooms,area,city\n1,2,a\n1,big,a\n", [], "new.csv, line 3"),
        (
            "rooms,area,city\n1.5,2,a\n",
            [],
            "new.csv: Feature 'rooms' must hold int64. Received 1.5",
        ),
        ("rooms,area,city\n1,2,a\n,2,a\n", [], "'rooms' is int64, so it cannot have missing"),
        ("rooms,area,city\n", [], "new.csv is empty"),
        ("rooms,area,city\n1,2,a\n", ["--keep", "id"], "no column 'id'"),
        ("rooms,area,city,prediction\n1,2,a,3\n", ["--keep", "prediction"], "Cannot keep"),
        ("rooms,area,city\n1,2,a\n", ["--columns", "area"], "for a model with one input"),
        ("rooms,area,city\n1,2,a\n", ["--out", "new.csv"], "must not be one of the inputs"),
        ("rooms,area,city\n1,2,a\n", ["--out", "out.xlsx"], "must end in .csv"),
    ],
)
def test_bad_input_is_named_and_the_old_output_stays(price, tmp_path, text, options, message):
    (tmp_path / "out.csv").write_text("old")
    result = predict(price, text, *options)
    assert result.exit_code == 1 and message in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "out.csv": "old",
        "new.csv": text,
    }


def test_a_released_export_predicts_without_tensorflow(testdata, tmp_path):
    (tmp_path / "new.csv").write_text("users,edge_count\n1,2\n0,8\n3,2\n")
    script = "import sys; sys.modules['tensorflow'] = None; from tfops.cli.main import main; main()"
    command = ["predict", testdata / "export", "new.csv", "--out", "out.csv"]
    subprocess.run([sys.executable, "-c", script, *command], check=True)
    assert (tmp_path / "out.csv").read_text().split() == ['"prediction"', "0", "1", "1"]


def test_a_matrix_takes_its_columns_by_the_names_that_its_encoder_knows(tmp_path):
    x = tf.keras.Input([2], name="x")
    encoder = layers.FeatureEncoder({"rooms": [1, 2], "area": [10, 20, 30, 40]})
    model = saved(tmp_path, x, encoder(x)[:, ::4])
    assert rows(predict(model, "rooms,area\n1,35\n"))[1] == ["0.75", "0.5"]


def test_a_released_model_from_jax_takes_words_as_positions_and_dates_in_32_bits(tmp_path):
    x = {name: tf.keras.Input([], dtype="int32") for name in ("city", "sold")}
    rules = {"city": Rule("word", words=["rome", "oslo"]), "sold": Rule("date")}
    model = saved(tmp_path, x, {name: each + 0 for name, each in x.items()}, **rules)
    found = rows(predict(model, "city,sold\noslo,1970-01-02\nbern,\n,1970-01-01\n"))
    assert found[1:] == [["3", "86400"], ["1", str(-(2**31))], ["0", "0"]]
    assert "'sold' must hold int32" in predict(model, "city,sold\noslo,2040-01-01\n").stderr


@pytest.mark.both_keras
def test_a_table_encoders_model_gives_the_same_classes_in_every_runtime():
    random = np.random.default_rng(0)
    with open("homes.csv", "w") as file:
        file.write("area,rooms,city,sold,deal\n")
        for at in range(200):
            area, city = random.lognormal(4), ["paris", "zürich", "rome"][at % 3]
            deal = "good" if area > 55 else "poor"
            file.write(f"{area},{at % 5},{city},{at % 28 + 1}/{at % 12 + 1}/2024,{deal}\n")
    encoder = layers.TableEncoder(exclude=["deal"])
    encoder.adapt("homes.csv")
    inputs = encoder.inputs()
    model = tf.keras.Model(inputs, L.Dense(2, "softmax")(L.Dense(8, "relu")(encoder(inputs))))
    model.compile(tf.keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
    model.fit(encoder.dataset("homes.csv", 50, label="deal"), epochs=5, verbose=0)
    assert export.save(model, "model").skipped.keys() == {"XLA"}

    text = "sold,city,rooms,area\n01/02/2024,oslo,2,900\n,,,3\n03/04/2031,zürich,7,\n"
    header, *found = rows(predict("model", text))
    assert header == ["prediction", "probability_good", "probability_poor"]
    assert [row[0] for row in found[:2]] == ["good", "poor"]
    arrays = encoder.arrays("new.csv")
    assert arrays["sold"][0] == np.datetime64("2024-02-01", "s").astype(int)
    lite = Interpreter("model/model.tflite").get_signature_runner()
    encoded = {**arrays, "city": np.array([word.encode() for word in arrays["city"]], object)}
    for result in (
        tf.saved_model.load("model").serve(tf.nest.map_structure(tf.constant, arrays)),
        lite(**encoded)["output_0"],
        runtime.load("model")(arrays),
        np.array(found)[:, 1:].astype(float),
    ):
        np.testing.assert_allclose(result, model.predict(arrays, verbose=0), atol=1e-5)


def test_kept_cells_are_unchanged_whatever_the_model_makes_of_them(price):
    columns = {"rooms": [1, 2], "area": [12345678901234.0, 1.125], "City": ["paris", " x "]}
    columns |= {"id": [b"\x00\xff", b"a7"], "share": pa.array([0.1, None], pa.float32())}
    columns["at"] = pa.array([86_400 * 10**9, 5], pa.timestamp("ns"))
    pyarrow.parquet.write_table(pa.table(columns), "new.parquet")
    found = rows(predict(price, None, "new.parquet", "--keep", "area,CITY,id,share,at"))
    assert [row[:-1] for row in found] == [
        ["area", "CITY", "id", "share", "at"],
        ["12345678901234", "paris", "00ff", "0.1", "1970-01-02 00:00:00"],
        ["1.125", " x ", "a7", "", "1970-01-01 00:00:00.000000005"],
    ]
    book = openpyxl.Workbook()
    for row in (["rooms", "area", "city"], [1, 1.125, "a"], [2, 10.0625, "b"]):
        book.active.append(row)
    book.save("new.xlsx")
    found = rows(predict(price, None, "new.xlsx", "--keep", "area"))
    assert [row[0] for row in found] == ["area", "1.125", "10.0625"]
    found = rows(predict(price, "rooms,area,city\n01,1.50,a\n", "--keep", "rooms,area"))
    assert found[1] == ["01", "1.50", "11.5"]


@pytest.fixture(scope="module")
def rank(tmp_path_factory):
    """The share of the edges 5 and 9 that `size` reaches, plus 10 for the word Total."""
    x = {"name": tf.keras.Input([], dtype="string"), "size": tf.keras.Input([])}
    ops = {"name": layers.Category(["Total"]), "size": layers.QuantileNormalize([5, 9])}
    output = dense([[0], [0], [10], [1], [0], [0], [0]])(layers.FeatureEncoder(ops=ops)(x))
    name = Rule("word", words=["Total", "Shell", "BP"], seen=Seen(100, 0))
    size = Rule("number", missing=["-999"], seen=Seen(90, 10, low=0, high=20))
    return saved(tmp_path_factory.mktemp("rank"), x, output, name=name, size=size)


def test_no_row_is_dropped_and_empty_ones_are_counted(rank):
    columns = {"name": ["Shell", None, "BP", "Total"], "size": [5, None, 9, 14]}
    pyarrow.parquet.write_table(pa.table(columns), "new.parquet")
    for text, files in ("name,size\nShell,5\n,\nBP,9\nTotal,14\n", []), (None, ["new.parquet"]):
        result = predict(rank, text, *files)
        assert rows(result)[1:] == [["0.5"], ["0.5"], ["1"], ["11"]]
        assert "1 of the rows have no value in any input" in result.stderr
        assert ("Kept what look like totals" in result.stderr) == (text is not None)


def test_it_ends_with_the_columns_that_differ_from_training(rank):
    text = "name,size\n" + "BP,5\n" * 10 + "Aral,-999\n" * 20 + "bp,50\n" * 10
    assert predict(rank, text).stdout.splitlines()[1:] == [
        "These columns differ from the training data:",
        "  name: 50.0% of the values (20) were unseen, against 0.0% in training.",
        "  size: 50.0% of the values (20) were missing, against 10.0% in training.",
        "  size: 25.0% of the values (10) were beyond the training range, against 0.0% in "
        "training.",
    ]
    assert len(json.loads(predict(rank, text, "--json").stdout)["unusual"]) == 3


def test_advice_names_only_options_that_the_command_has(rank):
    own = set(re.findall(r"--[a-z-]+", CliRunner().invoke(main, ["predict", "--help"]).stdout))
    for text in ("name,size\nBP,5\nBP,big\n", "name,size,size\nBP,1,2\n", "name,x\nBP,1\n"):
        result = predict(rank, text)
        assert result.exit_code == 1 and "'size'" in result.stderr
        assert set(re.findall(r"--[a-z-]+", result.stderr)) <= own


@pytest.mark.parametrize(
    ("kernel", "activation"),
    [([[1]], "sigmoid"), ([[1]], None), ([[0, 1]], "softmax")],
)
def test_a_threshold_is_a_probability_of_the_second_class(tmp_path, kernel, activation):
    x = tf.keras.Input([1], name="x")
    model = saved(tmp_path, x, dense(kernel, activation)(x), classes=[0, 1])
    # The probabilities are 0.27, 0.73 and 0.88.
    for threshold, expected in {"0.2": "111", "0.5": "011", "0.8": "001", "1": "000"}.items():
        found = rows(predict(model, "x\n-1\n1\n2\n", "--threshold", threshold))
        assert "".join(row[0] for row in found[1:]) == expected
        one = runtime.load(model).predict({"x": 1}, threshold=float(threshold))
        assert one["prediction"] == int(expected[1])


def test_a_threshold_needs_two_classes(price):
    result = predict(price, "rooms,area,city\n1,2,a\n", "--threshold", "0.3")
    assert "is for a model that gives the probabilities of two classes" in result.stderr


@pytest.mark.parametrize("header", ["size[1],size[0]", "size[2],size[1]"])
def test_an_array_is_found_under_the_numbered_names_of_its_elements(tmp_path, header):
    x = tf.keras.Input([2], name="size")
    model = saved(tmp_path, x, dense([[1], [10]])(x))
    assert rows(predict(model, f"{header}\n3,4\n"))[1] == ["34"]
