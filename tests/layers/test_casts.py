"""Keras' casts never change what a layer sees in silence."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tfops import layers

pytestmark = pytest.mark.both_keras

keras = tf.keras
CLOSE = 1.7e9 + np.arange(5.0)
RANKS = [[0], [0.25], [0.5], [0.75], [1]]


class Subclassed(keras.Model):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def call(self, x):
        return self.layer(x)


class Wrapper(keras.layers.Layer):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def call(self, x):
        return self.layer(x)


def sequential(layer):
    return keras.Sequential([layer])


def wrapped(layer):
    return keras.Sequential([Wrapper(layer)])


def encoder_of(values):
    encoder = layers.FeatureEncoder(default=layers.QuantileTransform(4))
    encoder.adapt({"t": values})
    return encoder


def layer_of(values):
    layer = layers.QuantileTransform(4)
    layer.adapt(values)
    return layer


@pytest.fixture
def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    yield
    keras.mixed_precision.set_global_policy("float32")


@pytest.mark.parametrize("make", [sequential, Subclassed])
@pytest.mark.parametrize("form", ["dict", "frame", "matrix"])
def test_float64_values_reach_a_layer_whole(make, form):
    x = {"dict": {"t": CLOSE}, "frame": pd.DataFrame({"t": CLOSE}), "matrix": CLOSE[:, None]}[form]
    model = make(encoder_of(CLOSE))
    assert model.predict(x, verbose=0).tolist() == RANKS
    assert model.predict_on_batch(x).tolist() == RANKS
    assert model(x).numpy().tolist() == RANKS


def test_float64_values_pass_through_a_layer_of_the_users():
    assert wrapped(encoder_of(CLOSE)).predict({"t": CLOSE}, verbose=0).tolist() == RANKS


@pytest.mark.parametrize("make", [sequential, Subclassed])
def test_mixed_precision_leaves_the_inputs_alone(make, mixed_precision):
    x = np.float32([1e5, 3e5, 5e5, 7e5, 9e5])
    assert make(encoder_of(x)).predict({"t": x}, verbose=0).tolist() == RANKS
    assert make(layer_of(x)).predict(x[:, None], verbose=0).tolist() == RANKS


@pytest.mark.parametrize(
    ("make", "values", "dtype"),
    [
        (layer_of, CLOSE, "float32"),
        (layer_of, 2**24 + np.arange(5), "float32"),
        (layer_of, 1000 + np.arange(5) / 1e6, "float32"),
        (layer_of, np.arange(1, 6) * 1e5, "float16"),
        (layer_of, np.arange(1, 6) * 2**32, "int32"),
        (layer_of, 2**60 + np.arange(5), "float64"),
        (layers.PiecewiseLinear, CLOSE, "float32"),
        (layers.LearnedBins, CLOSE, "float32"),
        (layers.Category, np.array([3, 2**24 + 1]), "float32"),
    ],
)
def test_an_input_that_cannot_tell_the_edges_apart_is_refused(make, values, dtype):
    inputs = keras.Input((), dtype=dtype)
    model = keras.Model(inputs, make(values)(inputs))
    with pytest.raises(ValueError, match=f"is {dtype}, which cannot tell the edge"):
        model.predict(values, verbose=0)


def test_fitted_edges_refuse_a_narrow_array_outside_a_model_too():
    with pytest.raises(ValueError, match="'t' is float32, which cannot tell the edge 1700000000 "):
        encoder_of(CLOSE)({"t": np.float32(CLOSE)})


def test_edges_that_differ_only_by_the_error_of_a_sum_are_no_reason_to_refuse():
    layer = layer_of([0, 0.3, 0.1 + 0.2, 0.5, 1])
    assert layer(np.float32([0, 1])).numpy().tolist() == [0, 1]


def two_outputs(kind=keras.Model):
    """Both outputs are the rank of the float64 column `t`."""
    encoder = layers.TableEncoder(default=layers.QuantileTransform(4), ops={"n": layers.Identity()})
    encoder.adapt({"t": CLOSE, "n": np.zeros(5)})
    inputs = encoder.inputs()
    rank = keras.layers.Dense(1, kernel_initializer="ones")(encoder(inputs))
    model = kind(inputs, [rank, keras.layers.Activation("linear")(rank)])
    model.compile(keras.optimizers.SGD(0.0), ["mae", "mae"])
    return model, {"t": CLOSE, "n": np.zeros(5)}


def test_a_float64_column_leaves_labels_and_weights_to_keras():
    model, x = two_outputs()
    y = [pd.Series(np.ravel(RANKS)), pd.Series(np.ravel(RANKS) + 1)]
    assert model.evaluate(x, y, verbose=0)[0] == 1
    assert model.evaluate(x, y, sample_weight=[None, np.full(5, 3.0)], verbose=0)[0] == 3
    history = model.fit(x, y, validation_split=0.4, verbose=0).history
    assert (history["loss"], history["val_loss"]) == ([1], [1])


def test_a_custom_loss_gets_float32_labels_beside_a_float64_column():
    class Custom(keras.Model):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            loss = tf.reduce_max(tf.abs(y[0] - y_pred[0][:, 0]) + x["n"])
            tf.debugging.assert_equal(loss, 0.0)
            return loss

    model, x = two_outputs(Custom)
    model.fit(x, [np.ravel(RANKS)] * 2, verbose=0)
    assert model.predict(x, verbose=0)[0].tolist() == RANKS
