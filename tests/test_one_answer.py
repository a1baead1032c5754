"""A row gets one prediction, whatever its format, its library, its route and its neighbours.

The tables are random and seeded. The expected answers come from arrays that are made here from the
true values, with no reader.
"""

import csv
import datetime
import json
import random

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from click.testing import CliRunner

from tfops import export, layers, runtime
from tfops.cli.main import main

keras = tf.keras

pytestmark = pytest.mark.filterwarnings("ignore:Read column .answer.")

WORDS = {
    "city": ["Oslo", "Lima", "São Paulo", "None", "a,b", 'the "Hague"'],
    "code": ["007", "010", "120", "A1"],
    "answer": ["True", "False", "Maybe"],
}


def random_rows(rng, count):
    """True values, with None for a gap. `id` is never missing, so that no row is blank."""
    draws = {
        "price": lambda: rng.choice([round(rng.lognormvariate(7, 2), 2), 2400.0, 1.125]),
        "rooms": lambda: rng.randrange(-2, 9),
        "stamp": lambda: 1_700_000_000 + rng.randrange(2000),
        "sold": lambda: datetime.date(2023, 1, 1) + datetime.timedelta(rng.randrange(700)),
        "seen": lambda: datetime.datetime(2024, 3, 1) + datetime.timedelta(0, rng.randrange(10**6)),
        **{name: lambda words=words: rng.choice(words) for name, words in WORDS.items()},
    }
    return [
        {"id": at} | {name: draw() if rng.random() > 0.15 else None for name, draw in draws.items()}
        for at in range(count)
    ]


class Style:
    """How one office writes its text files."""

    def __init__(self, decimal, date):
        self.decimal, self.date = decimal, date
        self.separator = ";" if decimal == "," else ","

    def text(self, name, value):
        if value is None:
            return "-999" if name == "rooms" else ""
        if name == "price":
            written = f"{value:,}".removesuffix(".0")
            return written.translate(str.maketrans(",.", ".,")) if self.decimal == "," else written
        return value.strftime(self.date) if name == "sold" else str(value)

    def write(self, path, rows, separator=None):
        with open(path, "w", newline="") as file:
            writer = csv.writer(file, delimiter=separator or self.separator)
            writer.writerow(rows[0])
            writer.writerows([self.text(*cell) for cell in row.items()] for row in rows)
        return path


STYLES = [Style(",", "%d.%m.%Y"), Style(".", "%m/%d/%Y")]


def cleaned(rows, types):
    def value(name, cell):
        if name in WORDS:
            return cell or ""
        if name in ("sold", "seen"):
            return -(2**63) if cell is None else np.datetime64(cell, "s").astype(np.int64)
        return np.nan if cell is None else cell

    return {
        name: np.array([value(name, row[name]) for row in rows], object if t == "string" else t)
        for name, t in types.items()
    }


def files(folder, rows, style):
    """The rows in each format."""
    yield style.write(folder / "rows.csv", rows)
    yield style.write(folder / "rows.tsv", rows, "\t")
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet")
    yield folder / "rows.parquet"
    lines = (json.dumps(row, default=lambda date: date.isoformat()) + "\n" for row in rows)
    (folder / "rows.jsonl").write_text("".join(lines))
    yield folder / "rows.jsonl"
    book = openpyxl.Workbook()
    for cells in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(cells))
    book.save(folder / "rows.xlsx")
    yield folder / "rows.xlsx"


def tables(folder, rows, style):
    """The rows in memory, as each library has them."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    yield "dict", columns
    yield "text", {name: [style.text(name, x) for x in cells] for name, cells in columns.items()}
    yield "pandas", pd.DataFrame(columns)
    yield "pandas with NA", pd.DataFrame(columns).convert_dtypes()
    yield "Polars", pl.DataFrame(columns)
    yield "arrays", {name: cells.to_numpy() for name, cells in pd.DataFrame(columns).items()}
    # It turns 007 into 7 and True into a boolean wherever the other rows allow that.
    marks = {"decimal": style.decimal, "thousands": "." if style.decimal == "," else ","}
    gaps = {"keep_default_na": False, "na_values": [""], "dtype": {"sold": str}}
    yield "read_csv", pd.read_csv(folder / "rows.csv", sep=style.separator, **marks, **gaps)


def shake(model, seed):
    """Gives every weight a size, so that a wrong value in any column shows."""
    rng = np.random.default_rng(seed)
    for weight in model.trainable_weights:
        weight.assign(rng.uniform(0.01, 0.1, weight.shape) * rng.choice([-1, 1], weight.shape))


@pytest.fixture(scope="module", params=[pytest.param(0, marks=pytest.mark.both_keras), 1])
def trained(request, tmp_path_factory):
    rng, style = random.Random(request.param), STYLES[request.param]
    folder = tmp_path_factory.mktemp("trained")
    encoder = layers.TableEncoder(exclude=["id"])
    encoder.adapt(style.write(folder / "train.csv", random_rows(rng, 300)), missing=["-999"])
    inputs = encoder.inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(encoder(inputs)))
    shake(model, request.param)
    assert export.save(model, folder / "model").runtimes["predict"].status == "ok"
    return style, encoder, model, folder / "model"


@pytest.mark.parametrize(("seed", "count"), enumerate([1, 2, 30]))
def test_every_route_gives_each_row_the_same_prediction(trained, tmp_path, seed, count):
    style, encoder, model, exported = trained
    rng = random.Random(seed)
    rows = random_rows(rng, count)
    order = rng.sample(list(rows[0]), len(rows[0]))
    rows = [{name: row[name] for name in order} for row in rows]
    expected = np.asarray(model(cleaned(rows, encoder.input_types)))[:, 0]
    saved, found = runtime.load(exported), {}

    for path in files(tmp_path, rows, style):
        found[f"predict, {path.name}"] = saved.predict(path)["prediction"]
        found[f"Keras, {path.name}"] = model.predict_on_batch(encoder.arrays(path))[:, 0]
        out = tmp_path / "out.parquet"
        result = CliRunner().invoke(main, ["predict", str(exported), str(path), "--out", str(out)])
        assert result.exit_code == 0, result.stderr
        found[f"the command, {path.name}"] = pyarrow.parquet.read_table(out)["prediction"]
    for name, table in tables(tmp_path, rows, style):
        found[f"predict, {name}"] = saved.predict(table)["prediction"]
        found[f"the plain call, {name}"] = saved(table)[:, 0]
        found[f"Keras, {name}"] = model.predict(table, verbose=0)[:, 0]
    as_json = json.loads(json.dumps(rows, default=str))
    for name, records in {"Python": rows, "JSON": as_json}.items():
        found[f"{name} records"] = saved.predict(records)["prediction"]
        found[f"each {name} record"] = [saved.predict(each)["prediction"] for each in records]

    wrong = [name for name, x in found.items() if not np.allclose(x, expected, 1e-5, 1e-5)]
    assert not wrong


def test_the_graphs_know_the_spellings_and_marks_that_training_saw(trained):
    _, encoder, model, exported = trained
    row = random_rows(random.Random(0), 1)[0] | {"answer": "True", "rooms": None, "sold": None}
    clean = cleaned([row], encoder.input_types)
    expected = model({**clean, "answer": np.array(["true"], object)})
    raw = {**clean, "rooms": np.array([-999], clean["rooms"].dtype)}
    as_bytes = {
        n: np.char.encode(x.astype(str)) if x.dtype == object else x for n, x in raw.items()
    }
    lite = Interpreter(str(exported / "model.tflite")).get_signature_runner()
    serve = tf.saved_model.load(exported).serve
    for found in (lite(**as_bytes)["output_0"], serve(tf.nest.map_structure(tf.constant, raw))):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_the_check_refuses_a_graph_that_does_not_know_a_mark(tmp_path):
    encoder = layers.TableEncoder()
    encoder.adapt({"size": [1.5, 2.5, -999]}, missing=["-999"])
    inputs = encoder.inputs()
    beside = keras.layers.Lambda(lambda size: tf.cast(size == -999, tf.float32))(inputs["size"])
    with pytest.raises(export.VerificationError, match="predict: 'size' = -999.0 gives"):
        export.save(keras.Model(inputs, [encoder(inputs), beside]), tmp_path)


def test_text_tags_times_ids_and_vectors_take_every_route_through_an_ensemble(tmp_path):
    rng, words = (
        random.Random(0),
        ["good", "bad", "tasty", "awful", "fresh", "stale", "quick", "slow", "very", "not"],
    )
    rows = [
        {
            "review": " ".join(rng.choices(words, k=9)),
            "tags": rng.sample("abcd", rng.randrange(3)),
            "at": f"{rng.randrange(24):02}:{rng.randrange(60):02}",
            "user": rng.choice([1007, 52_000, 88_123]),
            "place": [rng.random(), rng.random()],
        }
        for _ in range(60)
    ]
    frame, encoder = pd.DataFrame(rows), layers.TableEncoder(members=2)
    encoder.adapt(frame, kinds={"review": "text", "user": "id"}, missing=["-999"])
    inputs = encoder.inputs()
    mean = layers.Ensemble(3, [4], members=2, activation="softmax")(encoder(inputs))
    model = keras.Model(inputs, layers.ClassHead([1, 2, 3], takes="probabilities")(mean))
    shake(model, seed=0)
    assert export.save(model, tmp_path, data=frame).skipped.keys() <= {"XLA"}

    saved, expected = runtime.load(tmp_path), model.predict(frame, verbose=0)[:, 2]
    frame.to_parquet(tmp_path / "rows.parquet")
    found = [saved.predict(x)["probability_3"] for x in (rows, frame, tmp_path / "rows.parquet")]
    found += [[saved.predict(row)["probability_3"] for row in rows], [saved(x)[2] for x in rows]]
    np.testing.assert_allclose(found, [expected] * 5, rtol=1e-5)
