"""`load_weights` brings the edges that the weights were trained with, or says why it cannot."""

import numpy as np
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import layers

pytestmark = pytest.mark.both_keras

X = np.float32([[5], [15]])
FILES = ["w.weights.h5", *([] if hasattr(tf.keras, "ops") else ["w.h5", "checkpoint"])]


def model_for(layer, values, inputs=X):
    layer.adapt(values)
    head = tf.keras.layers.Dense(1, kernel_initializer="ones")
    return runtimes.model_of(layer, inputs, head)


def ranks():
    return layers.QuantileTransform(2)


@pytest.mark.parametrize("file", FILES)
def test_a_twin_gets_the_saved_edges(tmp_path, file):
    model_for(ranks(), [0, 10, 20]).save_weights(str(tmp_path / file))
    twin = model_for(ranks(), [100, 200, 300])
    twin.load_weights(str(tmp_path / file))
    assert twin(X).numpy().tolist() == [[0.25], [0.75]]


@pytest.mark.skipif(hasattr(tf.keras, "ops"), reason="Only legacy Keras writes this format.")
@pytest.mark.parametrize("version", [1, 2])
def test_opens_legacy_weights_of_each_version(testdata, version):
    twin = model_for(ranks(), [100, 200, 300])
    # Its edges are 0, 10 and 20.
    twin.load_weights(str(testdata / f"layers/legacy-weights-v{version}.h5"))
    assert twin(X).numpy().tolist() == [[0.25], [0.75]]


@pytest.mark.parametrize("file", FILES)
def test_an_encoder_gets_the_saved_edges_and_words(tmp_path, file):
    def model(numbers, words):
        encoder = layers.FeatureEncoder(ops={"w": layers.Category(dim=1)}, default=ranks())
        return model_for(encoder, {"x": numbers, "w": words}, inputs)

    inputs = {"x": X, "w": np.array(["b", "a"], object)}
    saved, twin = model([0, 10, 20], [*"aab"]), model([1, 2, 3], [*"ccd"])
    saved.set_weights([np.array([[0], [0], [1], [2]]), *saved.get_weights()[1:]])
    saved.save_weights(str(tmp_path / file))
    twin.load_weights(str(tmp_path / file))
    # An embedded row is four times its weights.
    assert twin(runtimes.tensors(twin, inputs)).numpy().tolist() == [[8.25], [4.75]]


@pytest.mark.parametrize("file", FILES)
def test_a_layer_inside_another_gets_the_saved_edges(tmp_path, file):
    def model(values):
        (inner := ranks()).adapt(values)
        encoder = layers.FeatureEncoder(ops={"x": tf.keras.Sequential([inner])})
        return model_for(encoder, {"x": values}, {"x": X})

    model([0, 10, 20]).save_weights(str(tmp_path / file))
    twin = model([100, 200, 300])
    twin.load_weights(str(tmp_path / file))
    assert twin({"x": X}).numpy().tolist() == [[0.25], [0.75]]


@pytest.mark.parametrize("file", FILES)
def test_two_learned_layers_in_ops_keep_their_weights(tmp_path, file):
    def model():
        ops = {name: layers.LearnedBins([0, 20], dim=1) for name in inputs}
        return runtimes.model_of(layers.FeatureEncoder(ops=ops), inputs)

    inputs = {"a": X, "b": X}
    saved, twin = model(), model()
    saved.save_weights(str(tmp_path / file))
    twin.load_weights(str(tmp_path / file))
    np.testing.assert_array_equal(twin(dict(inputs)), saved(dict(inputs)))


def test_a_model_that_has_run_refuses_other_edges(tmp_path):
    path = str(tmp_path / FILES[0])
    model_for(ranks(), [0, 10, 20]).save_weights(path)
    same, other = model_for(ranks(), [0, 10, 20]), model_for(ranks(), [1, 2, 3])
    for model in same, other:
        model.predict(X, verbose=0)
    same.load_weights(path)
    with pytest.raises(ValueError, match="edges do not match the saved ones. The model has run"):
        other.load_weights(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [({"x": [0, 1, 2, 3]}, "Feature 'x': It has another number"), ({"y": [0] * 4}, "feature 'x'")],
)
def test_another_width_or_feature_is_named(tmp_path, data, message):
    def model(data):
        encoder = layers.FeatureEncoder(default=layers.PiecewiseLinear(num_quantiles=3))
        encoder.adapt(data)
        return runtimes.model_of(encoder, dict.fromkeys(data, X))

    model({"x": [0, 0, 0, 0]}).save_weights(str(tmp_path / FILES[0]))
    with pytest.raises(ValueError, match=message):
        model(data).load_weights(str(tmp_path / FILES[0]))


ROWS = {"x": np.float32([5, 15]), "y": np.float32([5, 15])}
legacy_only = pytest.mark.skipif(hasattr(tf.keras, "ops"), reason="Legacy Keras wrote this file.")
# What the models in the two files below answered in release 813eaf9, which wrote them.
RELEASED = [[24.768799], [-9.871617]]


def learned_twin(values):
    ops = {"y": layers.LearnedBins(None, 2, 1)}
    encoder = layers.FeatureEncoder(ops=ops, default=layers.LearnedBins(None, 2, 1))
    return model_for(encoder, {"x": values, "y": values}, ROWS)


@legacy_only
def test_opens_a_checkpoint_whose_edges_lie_beside_it(testdata):
    twin = learned_twin([1, 2, 30])
    twin.load_weights(str(testdata / "layers/legacy-checkpoint-v1")).assert_consumed()
    np.testing.assert_allclose(twin(dict(ROWS)), RELEASED, rtol=1e-5)


@legacy_only
def test_opens_a_model_of_version_2_in_which_one_feature_was_marked_frozen(testdata):
    model = tf.keras.models.load_model(str(testdata / "layers/legacy-frozen-v2.h5"))
    np.testing.assert_allclose(model(dict(ROWS)), RELEASED, rtol=1e-5)
