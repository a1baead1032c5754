"""Saved layers in other processes, and files from earlier releases."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tests.layers.test_tabulated import Steps
from tfops import runtime
from tfops.layers import FeatureEncoder, QuantileNormalize, TableEncoder

pytestmark = pytest.mark.both_keras

INPUTS = {"size": [2, 3, 7], "cost": [1.0, 450.0, float("nan")]}
Q = [[0, 0], [2 / 3, 1 / 3], [0.5, 1]]

# The SavedModel comes first, while tfops cannot be imported.
ELSEWHERE = """
import json, sys
sys.modules["tfops"] = None
import numpy as np, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

given = json.loads(sys.argv[1])
inputs = {"size": np.int64(given["size"]), "cost": np.float32(given["cost"])}
lite = Interpreter(model_content=tf.lite.TFLiteConverter.from_saved_model("exported").convert())
outputs = {
    "SavedModel": tf.saved_model.load("exported").encode(inputs).numpy(),
    "TFLite": lite.get_signature_runner()(**inputs)["output_0"],
}
del sys.modules["tfops"]
import tfops.layers
outputs[".keras"] = tf.keras.models.load_model("model.keras")(inputs).numpy()
outputs["subclass"] = tf.keras.models.load_model("subclass.keras")(np.float32([1, 2])).numpy()
print(json.dumps({name: output.tolist() for name, output in outputs.items()}))
"""


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    encoder = FeatureEncoder(default=QuantileNormalize(num_quantiles=4))
    encoder.adapt({"size": np.arange(1, 9), "cost": 100.0 * np.arange(1, 9)})
    inputs = {"size": np.int64(INPUTS["size"]), "cost": np.float32(INPUTS["cost"])}
    model = runtimes.model_of(encoder, inputs)
    model.save(str(folder / "model.keras"))
    module = tf.Module()
    module.model = model
    module.encode = tf.function(lambda x: model(x), input_signature=[runtimes.specs(inputs)])
    tf.saved_model.save(module, str(folder / "exported"), signatures=module.encode)
    alone, inner = Steps(5), FeatureEncoder(default=Steps(7))
    alone.adapt([1, 3])
    inner.adapt({"a": [4, 6]})
    x = tf.keras.Input(())
    tf.keras.Model(x, inner({"a": alone(x)})).save(str(folder / "subclass.keras"))
    command = [sys.executable, "-c", ELSEWHERE, json.dumps(INPUTS)]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stderr[-3000:]
    return encoder(inputs).numpy(), json.loads(run.stdout.splitlines()[-1])


@pytest.mark.parametrize("form", [".keras", "SavedModel", "TFLite"])
def test_a_new_process_gives_the_same_output(round_trip, form):
    before, after = round_trip
    np.testing.assert_allclose(np.array(after[form])[:, ::4], Q, rtol=1e-6)
    np.testing.assert_array_equal(after[form], before)


def test_a_saved_model_opens_without_its_subclass_of_tabulated(round_trip):
    assert round_trip[1]["subclass"] == [[0], [7]]


@pytest.mark.filterwarnings("ignore:.*HDF5")
def test_an_encoder_survives_an_hdf5_file(tmp_path):
    ops = {"b": tf.keras.layers.Discretization([0.0, 2.0])}
    inputs = {"a": np.array([3]), "b": np.float32([3])}
    runtimes.model_of(FeatureEncoder({"a": [1, 3]}, ops), inputs).save(str(tmp_path / "model.h5"))
    loaded = tf.keras.models.load_model(str(tmp_path / "model.h5"))
    assert loaded(inputs).numpy().tolist() == [[1, 1, 1, 1, 2]]


def test_opens_a_file_of_version_1(testdata):
    name = "legacy" if os.environ.get("TF_USE_LEGACY_KERAS") == "1" else "keras3"
    model = tf.keras.models.load_model(str(testdata / f"layers/{name}-v1.keras"))
    inputs = dict.fromkeys(["bins", "id", "plain", "size", "squared"], np.array([3]))
    output = model({**inputs, "wide": np.array([2**60 + 1])})
    expected = [0.75, 0, 3, *(1, 1, 1, 1), *(3.5, 0), *(0.5, 0.25, 0.5**0.5, 0)]
    np.testing.assert_allclose(output[0], expected, rtol=1e-6)


def test_opens_a_file_of_version_2(testdata):
    name = "legacy" if os.environ.get("TF_USE_LEGACY_KERAS") == "1" else "keras3"
    model = tf.keras.models.load_model(str(testdata / f"layers/{name}-v2.keras"))
    (encoder,) = (layer for layer in model.layers if isinstance(layer, TableEncoder))
    rows = {"area": [30], "city": ["Lima"], "own": [3], "rank": [5], "sold": ["1970-01-03"]}
    arrays = encoder.arrays(rows)
    # Every weight is 1/4. On the middle edge the rank and z are 0, and the two steps stand at
    # 1/3 and -1/3. A word's row is 4 * 1/4 * (1 + 30/4).
    expected = [[0, 7, 0.25, 8.5, 0, 0]]
    np.testing.assert_allclose(model.predict(arrays, verbose=0), expected, atol=1e-5)
    np.testing.assert_allclose(
        runtime.load(testdata / "layers/v2.tfops")(arrays), expected, atol=1e-5
    )
    assert encoder.classes("grade") == ["high", "low"]


def test_opens_a_file_of_version_3_whose_encoders_share_layers(testdata):
    name = "legacy" if os.environ.get("TF_USE_LEGACY_KERAS") == "1" else "keras3"
    model = tf.keras.models.load_model(str(testdata / f"layers/shared-{name}-v3.keras"))
    first, second = model.get_layer("ab").feature_layers, model.get_layer("cd").feature_layers
    assert first["a"] is second["c"] and first["b"] is second["d"]
    assert all((weight == 0.25).all() for weight in model.get_weights())
    rows = dict(zip("abcd", np.float32([[3], [5], [7], [5]]), strict=True))
    a, b, c, d = model(rows).numpy()[0]
    # The Dense layer gives x/4 + 1/4.
    assert (a, c) == (1, 2) and b == d != 0
