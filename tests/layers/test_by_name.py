"""A frame's columns are matched by name, wherever the frame is given."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import layers

pytestmark = pytest.mark.both_keras

HOMES = {"rooms": [1.0, 2.0, 3.0], "area": [100.0, 200.0, 300.0]}
NEW = {"rooms": [1.5, 3.0], "area": [300.0, 100.0]}
# The ranks of area, and then of rooms.
RANKS = [[1, 0.25], [0, 1]]
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def encoder(frame=pd.DataFrame):
    layer = layers.FeatureEncoder(default=layers.QuantileTransform(2))
    layer.adapt(frame(HOMES))
    return layer


@pytest.mark.parametrize("frame", FRAMES)
def test_an_encoder_adapts_to_any_frame_and_takes_one(frame):
    np.testing.assert_allclose(encoder(frame)(frame(NEW)), RANKS)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_layer_takes_the_adapted_columns_in_any_order(frame):
    layer = layers.QuantileTransform(2)
    layer.adapt(frame(flipped(HOMES)))
    twin = layers.QuantileTransform.from_config(layer.get_config())
    np.testing.assert_allclose(twin(frame(NEW)), RANKS)
    with pytest.raises(ValueError, match="'aera'.*nearest is 'area'"):
        layer(frame({"aera": [1.0], "rooms": [1.0]}))


def flipped(columns):
    return dict(reversed(columns.items()))


def test_batches_of_adapt_may_differ_in_order():
    layer = layers.QuantileNormalize(num_quantiles=2)
    layer.adapt([pd.DataFrame(HOMES), pd.DataFrame(flipped(HOMES))])
    assert layer.edges.tolist() == [[2], [200]]


def sequential(layer):
    return tf.keras.Sequential([layer])


def functional(layer):
    return runtimes.model_of(layer, np.ones((1, 2)))


def on_a_dict(layer):
    return runtimes.model_of(layer, {name: np.float32(x) for name, x in NEW.items()})


@pytest.mark.parametrize("make", [sequential, functional, on_a_dict])
def test_a_model_gives_a_frame_the_result_of_a_dict(make):
    model, frame, ranks = make(encoder()), pd.DataFrame(NEW), np.array(RANKS)
    np.testing.assert_allclose(model.predict(frame, verbose=0), RANKS)
    model.compile("sgd", "mae")
    assert model.evaluate(x=frame, y=ranks, verbose=0) == 0


def test_fit_matches_training_and_validation_frames():
    head = tf.keras.layers.Dense(1, kernel_initializer=tf.keras.initializers.Constant([[1], [0]]))
    model, frame = tf.keras.Sequential([encoder(), head]), pd.DataFrame(NEW)
    model.compile(tf.keras.optimizers.SGD(0.0), "mae")
    area = np.array([1.0, 0.0])
    history = model.fit(frame, area, validation_data=(frame, area), verbose=0).history
    assert history == {"loss": [0], "val_loss": [0]}


def test_a_stacked_array_is_in_name_order_and_is_refused_after_a_frame_in_another_order():
    stacked = np.array([NEW["area"], NEW["rooms"]]).T
    np.testing.assert_allclose(sequential(encoder(dict)).predict(stacked, verbose=0), RANKS)
    for call in encoder(), sequential(encoder()).predict, functional(encoder()):
        with pytest.raises(ValueError, match="this array could be in either"):
            call(pd.DataFrame(NEW).to_numpy())


@pytest.mark.skipif(not hasattr(tf.keras, "ops"), reason="Legacy Keras has no such wrapper.")
@pytest.mark.parametrize("frame", [pd.DataFrame, dict])
def test_keras_scikit_learn_wrapper_swaps_no_columns(frame):
    import keras

    def regressor(layer):
        first = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant([[1], [0]]))
        model = keras.Sequential([keras.Input((2,)), layer, first])
        model.compile(keras.optimizers.SGD(0.0), "mae")
        return keras.wrappers.SKLearnRegressor(model, warm_start=True, fit_kwargs={"verbose": 0})

    with pytest.raises(ValueError, match="takes the columns .'area', 'rooms'.*another order"):
        regressor(encoder(frame)).fit(pd.DataFrame(NEW), [1.0, 0.0])
    in_order = pd.DataFrame(flipped(NEW))
    fitted = regressor(encoder(lambda x: frame(flipped(x)))).fit(in_order, [1.0, 0.0])
    assert fitted.predict(in_order).tolist() == [1, 0]


def test_a_model_that_may_use_positions_refuses_another_order():
    model = tf.keras.Sequential([tf.keras.layers.Rescaling(1.0), encoder()])
    with pytest.raises(ValueError, match="Pass a dict of the columns"):
        model.predict(pd.DataFrame(NEW), verbose=0)
    np.testing.assert_allclose(model.predict(pd.DataFrame(flipped(NEW)), verbose=0), RANKS)


def test_a_repeated_name_is_refused():
    with pytest.raises(ValueError, match="'area' twice"):
        encoder()(pd.DataFrame([[1, 2, 3]], columns=["area", "rooms", "area"]))


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_frame_among_several_inputs_is_matched(as_dict):
    inputs = {"homes": tf.keras.Input((2,), name="homes"), "z": tf.keras.Input((1,), name="z")}
    pack = dict if as_dict else lambda named: list(named.values())
    model = tf.keras.Model(pack(inputs), encoder()(inputs["homes"]) + inputs["z"])
    given = pack({"homes": pd.DataFrame(NEW), "z": np.zeros((2, 1))})
    np.testing.assert_allclose(model.predict(given, verbose=0), RANKS)


def test_a_list_of_named_inputs_takes_a_frame():
    inputs = {name: tf.keras.Input((), name=name) for name in NEW}
    model = tf.keras.Model(list(inputs.values()), encoder()(inputs))
    np.testing.assert_allclose(model(pd.DataFrame(flipped(NEW))), RANKS)


def test_a_lazy_frame_and_the_row_labels_in_an_arrow_table_add_no_feature():
    labelled = pa.Table.from_pandas(pd.DataFrame(HOMES, index=[5, 1, 7]))
    for frame in (pl.LazyFrame, lambda _: labelled):
        np.testing.assert_allclose(encoder(frame)(NEW), RANKS)


def test_a_frame_with_words_reaches_a_model_that_has_no_input():
    layer = layers.FeatureEncoder(ops={"city": layers.Category(["Oslo"]), "n": layers.Identity()})
    found = sequential(layer).predict(pd.DataFrame({"n": [7], "city": ["Oslo"]}), verbose=0)
    assert found.tolist() == [[0, 0, 1, 7]]
