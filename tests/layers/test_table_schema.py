"""A TableEncoder reads a cell by its stored rule, on every route and after every restore."""

import datetime
import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tfops import export, layers, runtime
from tfops.layers.backend.framework import IS_LEGACY_KERAS, keras
from tfops.layers.table import batches

pytestmark = pytest.mark.both_keras

TRAINING = """\
area;city;code;sold;grade
1.299,50;Oslo;007;13/01/2024;low
2.400;Oslo ;010;01/02/2024;high
-999;Lima;007;20/03/2024;low
7,25;True;010;;high
"""
RAW = {
    "area": ["2.400", -999.0, None],
    "city": ["OSLO", True, "n/a"],
    "code": [7, 10.0, "-999"],
    "sold": ["01/02/2024", datetime.date(2024, 3, 20), None],
}
CLEAN = {
    "area": np.float32([2400, np.nan, np.nan]),
    "city": np.array(["Oslo", "true", ""], object),
    "code": np.array(["007", "010", ""], object),
    "sold": np.array([1_706_745_600, 1_710_892_800, np.iinfo(np.int64).min]),
}


def model_on(source, ops=None, exclude=("grade",), **options):
    encoder = layers.TableEncoder(ops=ops, exclude=exclude)
    encoder.adapt(source, **options)
    inputs = encoder.inputs()
    return encoder, keras.Model(inputs, keras.layers.Dense(1)(encoder(inputs)))


def with_random_weights(model):
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.05, weight.shape).astype(np.float32))
    return model


def on_tensors(model, arrays):
    """No rule reads a tensor, so this is what the graph alone does."""
    import tensorflow as tf

    return model({name: tf.constant(x) for name, x in arrays.items()}).numpy()


@pytest.fixture
def training(tmp_path):
    (tmp_path / "training.csv").write_text(TRAINING)
    return tmp_path / "training.csv"


def test_raw_values_get_one_answer_on_every_route(training, tmp_path):
    encoder, model = model_on(training, missing=["-999"])
    expected = on_tensors(with_random_weights(model), CLEAN)
    frame = pd.DataFrame(RAW)
    for arrays in encoder.arrays(RAW), encoder.arrays(frame), encoder.arrays(CLEAN):
        np.testing.assert_equal(arrays, CLEAN)
    assert export.save(model, tmp_path / "model").ok
    answers = [
        model.predict(RAW, verbose=0),
        model.predict(frame, verbose=0),
        model.predict(encoder.dataset(frame), verbose=0),
        model({name: np.array(cells, object) for name, cells in RAW.items()}),
        runtime.load(tmp_path / "model").predict(frame)["prediction"][:, None],
    ]
    for found in answers:
        np.testing.assert_allclose(found, expected, atol=1e-6)
    one = {name: cells[0] for name, cells in RAW.items()}
    np.testing.assert_allclose(model.predict(one, verbose=0), expected[:1], atol=1e-6)


@pytest.mark.parametrize("city", [None, "one_hot", "hashed"])
def test_the_graph_knows_each_spelling_and_mark(training, city, tmp_path):
    own = {
        "one_hot": keras.layers.StringLookup(output_mode="one_hot"),
        "hashed": keras.layers.Hashing(1000),
    }
    ops = {"city": own[city]} if city else None
    model = with_random_weights(model_on(training, ops, missing=["-999"])[1])
    spelled = {
        **CLEAN,
        "area": np.float32([2400, -999, np.nan]),
        "city": np.array(["Oslo ", "True", "NA"], object),
        "code": np.array(["007", "010", "-999"], object),
    }
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(on_tensors(loaded, spelled), on_tensors(model, CLEAN))
    if city == "one_hot":
        assert export.save(loaded, tmp_path / "export").runtimes["TFLite"].status == "ok"


def test_weights_bring_the_rules_for_reading(tmp_path):
    rows = {"sold": ["01/02/2024", "03/04/2024"], "area": ["2.400", "1.500"]}
    encoder, model = model_on(rows, exclude=(), day_first=True, decimal=",", missing=["7"])
    with_random_weights(model).save_weights(str(tmp_path / "m.weights.h5"))
    twin, twins_model = model_on(rows, exclude=(), day_first=False, decimal=".")
    twins_model.load_weights(str(tmp_path / "m.weights.h5"))
    new = {"sold": ["02/01/1970", "03/04/2024"], "area": ["2.000", "7"]}
    np.testing.assert_array_equal(twin.arrays(new)["area"], [2000, np.nan])
    assert (twin.arrays(new)["sold"][0], twin.schema) == (86_400, encoder.schema)
    np.testing.assert_array_equal(twins_model(new), model(new))


@pytest.mark.parametrize("as_weights", [False, True])
def test_opens_version_2_with_its_rules_for_reading(testdata, tmp_path, as_weights):
    (tmp_path / "old.csv").write_text(
        "area;city;sold;grade;note\n1.299,50;Oslo;13/01/2024;low;a\n2.400;Lima;01/02/2024;high;b\n"
        "-999;Oslo;20/03/2024;low;c\n7,25;Pune;;high;d\n"
    )
    stem = testdata / f"layers/table-{'legacy' if IS_LEGACY_KERAS else 'keras3'}-v2"
    if as_weights:
        encoder = layers.TableEncoder(exclude=["grade", "note"])
        encoder.adapt(tmp_path / "old.csv", missing=["-999"])
        inputs = encoder.inputs()
        model = keras.Model(inputs, keras.layers.Dense(2, "softmax")(encoder(inputs)))
        model.load_weights(f"{stem}.weights.h5")
    else:
        model = keras.models.load_model(f"{stem}.keras")
        encoder = model.layers[-2]
    # What the release that saved them answered.
    expected = [0.62229, 0.33481, 0.33005] if IS_LEGACY_KERAS else [0.60638, 0.39130, 0.19041]
    rows = {
        "area": ["1.299,50", "2.400", -999],
        "city": ["OSLO", "Lima", "Oslo"],
        "sold": ["13/01/2024", "01/02/2024", "2024-03-20"],
    }
    np.testing.assert_allclose(model.predict(rows, verbose=0)[:, 0], expected, atol=1e-5)
    assert encoder.classes("grade") == ["high", "low"]
    assert str(encoder).endswith("Left out: grade, note")


def test_a_kind_for_a_label_does_not_make_it_an_input():
    table = {"x": [1.5, 2.5, 3.5], "y": [10, 2, 10]}
    encoder, _ = model_on(table, exclude=["y"], kinds={"y": "word"})
    ((inputs, labels),) = encoder.dataset(table, label="y")
    assert (list(inputs), encoder.classes("y")) == (["x"], ["10", "2"])
    assert np.asarray(labels).tolist() == [0, 1, 0]


@pytest.mark.parametrize("in_file", [False, True])
def test_na_is_a_class_in_a_frame_or_with_the_usual_marks_off(tmp_path, in_file):
    source = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": pd.Categorical(["EU", "NA", "AS"])})
    options = {"default_missing": False} if in_file else {}
    if in_file:
        source.to_csv(source := tmp_path / "regions.csv", index=False)
    encoder, _ = model_on(source, exclude=["y"], **options)
    ((_, labels),) = encoder.dataset(source, label="y")
    assert encoder.head("y").classes == ["AS", "EU", "NA"]
    assert np.asarray(labels).tolist() == [1, 2, 0]


def test_each_model_on_one_encoder_exports_its_own_classes(tmp_path):
    table = {"x": [1.5, 2.5], "price": [5e5, 7e5], "plan": ["pro", "free"], "kept": [True, False]}
    encoder = layers.TableEncoder(exclude=["price", "plan", "kept"])
    encoder.adapt(table)
    inputs, heads = encoder.inputs(), [encoder.head(name) for name in ("price", "plan", "kept")]
    policies = [export.to_runtime(keras.Model(inputs, head(encoder(inputs)))) for head in heads]
    price, plan, kept = (policy.predict({"x": 2})["prediction"] for policy in policies)
    assert 4e5 < price < 8e5 and plan in ("free", "pro") and isinstance(kept, bool)


def test_a_table_of_long_words_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_BYTES_KEPT", 2**20)
    notes = [f"{at:04}" * 500 for at in range(4000)]  # 8 MB, in 4,000 rows.
    pd.DataFrame({"note": notes, "y": 1.5}).to_csv(tmp_path / "long.csv", index=False)
    encoder = layers.TableEncoder(ops={"note": layers.Category(["a"])}, exclude=["y"])
    encoder.adapt({"note": ["a"], "y": [1.5]})
    encoder.dataset({"note": ["a"], "y": [1.5]}, label="y")  # Imports all that it needs.
    tracemalloc.start()
    rows = encoder.dataset(tmp_path / "long.csv", label="y")
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2 * 2**20
    assert sum(len(labels) for _, labels in rows) == 4000


def test_a_checkpoint_holds_the_weights_of_every_inner_layer(tmp_path):
    import tensorflow as tf

    def made():
        ops = {"n": keras.layers.Embedding(3, 2), "x": layers.LearnedBins([0, 1, 2])}
        return model_on(rows, ops, exclude=())[1]

    rows = {"tags": [["a"], ["a", "b"]], "n": [1, 2], "x": [0.5, 1.5]}
    model, twin = with_random_weights(made()), made()
    path = tf.train.Checkpoint(model=model).save(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(model=twin).restore(path).assert_consumed()
    np.testing.assert_array_equal(twin(rows), model(rows))


def test_opens_version_3_with_each_kind_and_head(testdata):
    name = "legacy" if IS_LEGACY_KERAS else "keras3"
    model = keras.models.load_model(testdata / f"layers/table-{name}-v3.keras")
    row = {
        "area": "2.400",
        "at": "2:30 pm",
        "city": "OSLO",
        "note": "Red door",
        "tags": "b",
        "user": 7,
    }
    found = model({column: [cell] for column, cell in row.items()})
    # What the model answered before it was saved.
    expected = [180445.3, 0.498980] if IS_LEGACY_KERAS else [180445.3, 0.498980]
    np.testing.assert_allclose([found["price"][0, 0], found["grade"][0, 0]], expected, rtol=1e-5)
    assert model.get_layer("grade").classes == ["high", "low"]
