"""What is particular to Keras on JAX and PyTorch. The conformance table runs there too."""

import contextlib
import sys

import numpy as np
import pytest

from tests.layers import runtimes
from tfops import layers, runtime
from tfops.layers.backend.framework import BACKEND, keras
from tfops.layers.inputs import datasets

pytestmark = pytest.mark.backends
if runtimes.BACKEND == "tensorflow":
    pytest.skip("run by `make test-jax` and `make test-torch`", allow_module_level=True)

LARGE = 2**60 + np.arange(3)
HOMES = {
    "area": [50, 80, None, 120],
    "city": ["Oslo", "Lima", "Oslo", None],
    "sold": ["2024-01-13", "2024-02-01", None, "2024-03-20"],
    "price": [3, 1, 4, 2],
}


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.dataset])
def test_64_bit_arrays_and_datasets_stay_exact(run):
    if reason := runtimes.why_not(run, layers.Identity(), LARGE):
        pytest.skip(reason)
    output = run(layers.Tabulated([2**60 + 1], [0, 1], [0, 1]), LARGE)
    assert output.tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: runtimes.model_of(layers.Identity(), LARGE).predict(LARGE),
        lambda: runtimes.model_of(layers.Identity(), np.zeros(1, np.float64)),
        lambda: runtimes.model_of(layers.QuantileNormalize([2**40]), LARGE),
        lambda: runtimes.native(layers.QuantileNormalize([2**40]), np.int32([1])),
        lambda: runtimes.native(layers.QuantileNormalize([2**24 + 1]), np.float32([1])),
    ],
)
def test_what_keras_would_narrow_is_refused_with_the_remedy(call):
    with pytest.raises(ValueError, match="Set (JAX_ENABLE_X64=1|KERAS_X64_MODE=explicit_x64) "):
        call()


@contextlib.contextmanager
def wide_types():
    with contextlib.ExitStack() as stack:
        if BACKEND == "jax":
            stack.enter_context(sys.modules["jax"].enable_x64())
        else:
            stack.callback(keras.config.set_x64_mode, "off")
            keras.config.set_x64_mode("explicit_x64")
        yield


def test_a_model_with_64_bit_types_is_exact():
    layer = layers.Tabulated([2**60 + 1], [0, 1], [0, 1])
    with wide_types():
        output = runtimes.model_of(layer, LARGE).predict(LARGE, verbose=0)
    assert output.tolist() == [[0], [1], [2]]


def test_time_steps_and_one_of_keras_layers():
    embedding = keras.layers.Embedding(3, 1, embeddings_initializer="ones")
    encoder = layers.FeatureEncoder(
        {"a": [0, 4]}, {"b": embedding}, default=layers.PiecewiseLinear()
    )
    inputs = {"a": keras.Input((None,)), "b": keras.Input((None,), dtype="int32")}
    model = keras.Model(inputs, encoder(inputs))
    batch = {"a": np.float32([[1, 2]]), "b": np.int32([[0, 2]])}
    assert model.predict(batch, verbose=0).tolist() == [[[0.25, 1], [0.5, 1]]]


def test_float64_arrays_stay_whole_in_fit_and_predict_with_64_bit_types():
    close, layer = 1.7e9 + np.arange(5.0), layers.QuantileTransform(4)
    layer.adapt(close)
    with pytest.raises(ValueError, match="Set (JAX_ENABLE_X64=1|KERAS_X64_MODE=explicit_x64) "):
        keras.Sequential([layer]).predict(close[:, None], verbose=0)
    with wide_types():
        ranks = runtimes.model_of(layer, close).predict(close, verbose=0)
    assert ranks.tolist() == [0, 0.25, 0.5, 0.75, 1]


@pytest.fixture(scope="module")
def trained():
    encoder = layers.TableEncoder(exclude="price")
    encoder.adapt(HOMES)
    inputs = encoder.inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(encoder(inputs)))
    # At a constant rate, Adam never settles.
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.02, 200)), "mse")
    many = {name: column * 50 for name, column in HOMES.items()}
    model.fit(encoder.dataset(many, 4, label="price", shuffle=20, seed=0), epochs=4, verbose=0)
    return encoder, model


def test_a_table_model_trains_from_a_dataset_and_saves_and_loads(trained, tmp_path):
    encoder, model = trained
    expected = model.predict(encoder.dataset(HOMES, 3), verbose=0)
    np.testing.assert_allclose(expected[:, 0], HOMES["price"], atol=0.05)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded.predict(HOMES, verbose=0), expected, atol=1e-5)


@pytest.mark.skipif(not runtimes.HAS_TENSORFLOW, reason="An export needs TensorFlow.")
def test_the_export_of_a_table_model_takes_words(trained, tmp_path):
    from tfops import export

    encoder, model = trained
    assert export.save(model, tmp_path / "export").ok
    arrays = {**encoder.arrays(HOMES), "city": np.array(["Oslo", "Lima", "Oslo", ""], object)}
    arrays["sold"] = np.array(HOMES["sold"], "datetime64[s]").view(np.int64)
    found = runtime.load(tmp_path / "export")(arrays)
    np.testing.assert_allclose(found, model.predict(HOMES, verbose=0), atol=1e-4)


def test_passes_mix_all_rows_anew_in_each_epoch():
    rows = {"x": np.arange(10)}, np.arange(10) * 2
    passes = datasets.Passes([rows], 4, shuffle=10, seed=0, rows=10, like=rows)
    epochs = []
    for _ in range(2):
        batches = [passes[at] for at in range(len(passes))]
        assert [len(y) for _, y in batches] == [4, 4, 2]
        assert all((x["x"] * 2 == y).all() for x, y in batches)
        assert passes[1][1].tolist() == batches[1][1].tolist()
        epochs.append(np.concatenate([x["x"] for x, _ in batches]).tolist())
        passes.on_epoch_end()
    assert epochs[0] != epochs[1] and sorted(epochs[0]) == sorted(epochs[1]) == [*range(10)]
