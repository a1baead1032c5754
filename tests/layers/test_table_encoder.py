import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf

from tfops import export, layers, runtime, vocab

pytestmark = pytest.mark.both_keras

HOMES = """\
area,city,sold,price,grade,share
50,Oslo,13/01/2024,3,low,1
80,Lima,01/02/2024,1,high,2
,Oslo,,4,mid,0.5
120,,20/03/2024,,low,1
"""
LEFT_OUT = ["price", "grade", "share"]
NAT = np.iinfo(np.int64).min
ARRAYS = {
    "area": np.float32([50, 80, np.nan, 120]),
    "city": np.array(["Oslo", "Lima", "Oslo", ""], object),
    "sold": np.array([1_705_104_000, 1_706_745_600, NAT, 1_710_892_800]),
}


@pytest.fixture
def homes(tmp_path):
    (tmp_path / "homes.csv").write_text(HOMES)
    return tmp_path / "homes.csv"


def adapted(source, **settings):
    encoder = layers.TableEncoder(**{"exclude": LEFT_OUT, **settings})
    encoder.adapt(source)
    return encoder


def assert_same(found, expected):
    assert {n: x.dtype for n, x in found.items()} == {n: x.dtype for n, x in expected.items()}
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values)


@pytest.mark.parametrize(
    "read",
    [
        str,
        pd.read_csv,
        pl.read_csv,
        lambda path: pa.table(pd.read_csv(path)),
        lambda path: pd.read_csv(path).to_dict("list"),
    ],
)
def test_any_source_gives_the_same_arrays(homes, read):
    encoder = adapted(read(homes))
    assert_same(encoder.arrays(read(homes)), ARRAYS)
    types = {name: str(tf.as_dtype(x.dtype).name) for name, x in encoder.inputs().items()}
    assert types == {"area": "float32", "city": "string", "sold": "int64"}


def test_new_rows_are_read_as_the_first_were(homes, tmp_path):
    (tmp_path / "new.csv").write_text("SOLD;City;note;area\n02/01/1970;7;x;1,5\n")
    with pytest.warns(UserWarning, match=r"Skipped the columns \['note'\]"):
        found = adapted(homes).arrays(tmp_path / "new.csv")
    expected = {
        "area": np.float32([1.5]),
        "city": np.array(["7"], object),
        "sold": np.array([86_400]),
    }
    assert_same(found, expected)


def test_ops_override_a_column_and_printing_says_so(homes):
    ops = {
        "area": layers.QuantileNormalize(num_quantiles=2, with_z_score=False),
        "city": tf.keras.layers.StringLookup(output_mode="one_hot"),
        "share": layers.Category(),
        "sold": layers.Discard(),
    }
    encoder = adapted(homes, ops=ops, exclude=["price", "grade"])
    assert encoder.feature_layers["area"].edges.tolist() == [80]
    assert encoder.feature_layers["share"].values == ["1", "0.5", "2"]
    assert encoder(pd.read_csv(homes)).shape == (4, 3 + 3 + 5)
    lines = str(encoder).splitlines()
    assert lines[1].split()[:3] == ["area", "number", "QuantileNormalize,"] and "`ops`" in lines[1]
    assert lines[-1] == "Left out: price, grade, sold"


def test_a_vocabulary_is_kept_and_only_the_rest_is_fitted(homes):
    given = vocab.fit_table({"city": ["Rome"], "price": [1]})
    assert list(layers.TableEncoder(given, exclude="price").inputs()) == ["city"]
    encoder = adapted(homes, vocab=given)
    assert encoder.feature_layers["city"].values == ["Rome"]
    assert encoder.vocabulary["area"].max == 120


def test_datasets_give_labels_classes_and_weights(homes):
    encoder = adapted(homes)
    with pytest.warns(UserWarning, match="Skipped 1 row .*no label"):
        batches = encoder.dataset(homes, 2, label="price", weight="share")
    assert len(batches) == 2
    assert [(y.tolist(), w.tolist()) for _, y, w in batches.as_numpy_iterator()] == [
        ([3, 1], [1, 2]),
        ([4], [0.5]),
    ]
    ((_, grades),) = encoder.dataset(pd.read_csv(homes)[2:], label="grade")
    assert (encoder.classes("grade"), grades.numpy().tolist()) == (["high", "low", "mid"], [2, 1])


def test_a_seed_fixes_a_shuffle_that_keeps_rows_whole():
    table = {"x": np.arange(50) / 2, "y": np.arange(50)}
    encoder = adapted(table, exclude="y")
    one, other = (next(iter(encoder.dataset(table, label="y", shuffle=50, seed=1))) for _ in "ab")
    assert one[1].numpy().tolist() == other[1].numpy().tolist() != sorted(one[1].numpy())
    np.testing.assert_array_equal(one[0]["x"] * 2, one[1])


@pytest.mark.parametrize(
    ("name", "values", "doubt"),
    [
        ("row", np.arange(100), "an ID"),
        ("customer_id", np.arange(100) ** 3, "an ID"),
        ("code", [f"A{at}" for at in range(100)], "an ID"),
    ],
)
def test_warns_of_an_id(name, values, doubt):
    with pytest.warns(UserWarning, match=f"'{name}' looks like {doubt}"):
        adapted({name: values}, exclude=[])


@pytest.mark.filterwarnings("error::UserWarning")
def test_close_large_numbers_get_float64_and_no_warning():
    table = {"stamp": 1.7e9 + np.arange(100) / 2, "wage": np.arange(100) ** 3}
    arrays = adapted(table, exclude=[]).arrays(table)
    assert (arrays["stamp"].dtype, arrays["wage"].dtype) == (np.float64, np.float32)


def test_a_numbered_column_is_left_out_by_its_number():
    assert list(adapted(pd.DataFrame(np.eye(3)), exclude=[2]).inputs()) == ["0", "1"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e, path: e.dataset(path, label="area"), "label 'area' is also an input"),
        (lambda e, path: e.dataset(path, label="prise"), "no column 'prise'.*nearest is 'price'"),
        (lambda e, path: e.dataset(path, weight="share"), "needs a `label`"),
        (lambda e, path: e.arrays({"area": [1], "sold": [None]}), "no column 'city'"),
        (
            lambda e, path: e.dataset(
                ARRAYS | {"sold": [None] * 4, "grade": [*"abcd"]}, label="grade"
            ),
            "Received 'a'",
        ),
        (
            lambda e, path: e.dataset(
                pd.read_csv(path).assign(share=-1), label="grade", weight="share"
            ),
            "Received -1",
        ),
        (
            lambda e, path: adapted(path, exclude=["prise"]),
            "no column 'prise', which is in `exclude`",
        ),
        (
            lambda e, path: e.dataset(pd.read_csv(path).assign(price=-np.inf), label="price"),
            "label 'price' .* must be finite.*Received -inf",
        ),
        (lambda e, path: adapted(iter([{"a": [1]}])), "cannot be an iterator"),
        (lambda e, path: layers.TableEncoder().inputs(), "Call `adapt"),
    ],
)
def test_refuses(homes, call, message):
    with pytest.raises(ValueError, match=message):
        call(adapted(homes), homes)


def test_a_trained_model_agrees_everywhere_on_unseen_words_and_gaps(homes, tmp_path):
    homes.write_text(HOMES.replace("area", "Área (m²/flat)"))
    encoder = adapted(homes)
    inputs = encoder.inputs()
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(3)(encoder(inputs)))
    model.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(encoder.dataset(homes, label="grade"), epochs=3, verbose=0)
    new = pd.DataFrame(
        {"Área (m²/flat)": [None, 1e9], "city": ["Århus", None], "sold": ["2031-01-01", None]}
    )
    expected = model.predict(new, verbose=0)
    model.save(str(tmp_path / "model.keras"))
    loaded = tf.keras.models.load_model(str(tmp_path / "model.keras"))
    (twin,) = (each for each in loaded.layers if isinstance(each, layers.TableEncoder))
    assert (str(twin), twin.classes("grade")) == (str(encoder), ["high", "low", "mid"])
    assert export.save(loaded, tmp_path / "export").ok
    found = runtime.load(tmp_path / "export")(twin.arrays(new))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_float64_arrays_stay_exact_in_fit_evaluate_and_predict():
    table = {"t": 1.7e12 + np.arange(8.0)}
    encoder = adapted(table, exclude=(), ops={"t": layers.QuantileTransform(7)})
    inputs, arrays, ranks = encoder.inputs(), encoder.arrays(table), np.arange(8.0)[:, None] / 7
    head = tf.keras.layers.Dense(1, kernel_initializer="ones")
    model = tf.keras.Model(inputs, head(encoder(inputs)))
    np.testing.assert_allclose(model.predict(arrays, 3, verbose=0), ranks, atol=1e-6)
    model.compile(tf.keras.optimizers.SGD(0.0), "mae", run_eagerly=True)
    np.testing.assert_allclose(model.predict_on_batch(arrays), ranks, atol=1e-6)
    labels = ranks + (ranks > 0.8)  # The last quarter is off by one.
    found = model.fit(arrays, labels, validation_split=0.25, verbose=0).history
    np.testing.assert_allclose([found["loss"], found["val_loss"]], [[0], [1]], atol=1e-6)
    weights = np.r_[np.ones(6), 2, 2]
    assert model.evaluate(arrays, labels, sample_weight=weights, verbose=0) == pytest.approx(0.5)


def test_a_sequential_takes_a_frame_or_its_columns_and_loads_again(homes, tmp_path):
    model, frame = tf.keras.Sequential([adapted(homes)]), pd.read_csv(homes)
    expected = model(dict(ARRAYS))
    np.testing.assert_array_equal(model.predict(frame, verbose=0), expected)
    np.testing.assert_array_equal(model({name: frame[name] for name in ARRAYS}), expected)
    model.save(tmp_path / "m.keras")
    loaded = tf.keras.models.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(dict(ARRAYS)), expected)


def test_a_keras_layer_beside_a_vocabulary_waits_for_adapt(homes):
    lookup = tf.keras.layers.StringLookup(output_mode="one_hot")
    encoder = layers.TableEncoder(vocab.fit_table(homes), {"city": lookup}, LEFT_OUT)
    with pytest.raises(ValueError, match="Call `adapt"):
        encoder.inputs()
    encoder.adapt(homes)
    assert lookup.get_vocabulary() == ["[UNK]", "Oslo", "Lima"]


def test_weights_bring_their_classes_and_refuse_others(tmp_path):
    def made(*words):
        encoder = adapted({"x": [1, 2], "grade": words}, exclude=["grade"])
        inputs = encoder.inputs()
        return encoder, tf.keras.Model(inputs, encoder(inputs))

    (encoder, model), path = made("a", "b"), str(tmp_path / "m.weights.h5")
    encoder.classes("grade")
    model.save_weights(path)
    encoder, model = made("b", "c")
    model.load_weights(path)
    assert encoder.classes("grade") == ["a", "b"]
    encoder, model = made("b", "c")
    encoder.classes("grade")
    with pytest.raises(ValueError, match=r"trained on the classes \['a', 'b'\]"):
        model.load_weights(path)


def test_a_table_with_no_rows_says_so(homes):
    with pytest.raises(ValueError, match="has no rows"):
        adapted(homes).arrays(pd.read_csv(homes)[:0])


def test_numbered_columns_are_named_by_their_numbers():
    frame = pd.DataFrame([[1, 2], [3, 4]])
    encoder = adapted(frame, ops={0: layers.Identity()}, exclude=[1])
    inputs, labels = next(iter(encoder.dataset(frame, label=1)))
    assert (encoder(inputs).numpy().tolist(), labels.numpy().tolist()) == ([[1], [3]], [2, 4])
