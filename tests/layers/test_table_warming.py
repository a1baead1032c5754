"""Adapting a TableEncoder again, after a model has been trained on it."""

import numpy as np
import pandas as pd
import pytest

from tfops import layers
from tfops.layers.backend.framework import keras

pytestmark = [pytest.mark.both_keras, pytest.mark.backends]

BONUS = {"Oslo": 1.0, "Lima": -1.0, "Pune": 0.0, "Kyiv": 2.0}
KINDS = {"tags": "tags", "shop": "id"}


def month(cities, areas, first_day, tags, shops):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "area": random.uniform(*areas, 600),
            "city": random.choice(cities, 600),
            "shop": random.choice(shops, 600),
            "sold": np.datetime64(first_day) + random.integers(0, 30, 600),
            "tags": random.choice(tags, 600),
        }
    )
    bonus = rows["city"].map(BONUS) + rows["tags"].str.contains("sea") - (rows["shop"] == 2)
    return rows.assign(price=np.sin(rows["area"]) + bonus)


OLD = month(["Oslo", "Oslo", "Lima", "Pune"], (0, 3), "2024-01-01", ["a", "a,b"], [1, 3])
NEW = month(["Lima", "Lima", "Kyiv", "Oslo"], (1, 6), "2024-02-01", ["b", "a,sea"], [1, 2, 3])


def predictions(model, rows):
    return model.predict(rows.drop(columns="price"), batch_size=600, verbose=0)[:, 0]


@pytest.mark.filterwarnings("error:.*was traced")
def test_a_model_answers_as_before_and_trains_on_with_its_optimizer(tmp_path):
    encoder = layers.TableEncoder(exclude=["price"])
    encoder.adapt(OLD, kinds=KINDS)
    inputs, head = encoder.inputs(), encoder.head("price")
    model = keras.Model(inputs, head(encoder(inputs)))
    optimizer = keras.optimizers.Adam(0.01)
    model.compile(optimizer, head.loss)
    model.fit(encoder.dataset(OLD, 60, label="price"), epochs=5, verbose=0)
    both = pd.concat([OLD, NEW])
    before, moments = predictions(model, both), optimizer.variables[-1].numpy()

    encoder.adapt(NEW.assign(city=NEW["city"].replace("Oslo", "OSLO")))
    assert encoder.feature_layers["city"].values == ["Oslo", "Pune", "Lima", "Kyiv"]
    np.testing.assert_allclose(predictions(model, both), before, atol=1e-5)
    assert int(optimizer.iterations.numpy()) == 50
    np.testing.assert_array_equal(optimizer.variables[-1].numpy(), moments)

    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(predictions(loaded, both), before, atol=1e-5)

    model.fit(encoder.dataset(NEW, 60, label="price"), epochs=20, verbose=0)
    assert np.std(before[600:] - NEW["price"]) > 1
    assert np.std(predictions(model, NEW) - NEW["price"]) < 0.15


def test_a_loaded_model_takes_in_more_each_time(tmp_path):
    encoder = layers.TableEncoder(exclude=["y"], members=2)
    encoder.adapt({"x": [0.0, 1, 2], "word": ["a", "b", "a"], "y": ["no", "yes", "no"]})
    inputs, head = encoder.inputs(), encoder.head("y")
    model = keras.Model(inputs, head(keras.layers.Flatten()(encoder(inputs))))
    model.compile("adam", head.loss)
    model.fit({"x": [0.0, 9], "word": ["a", "z"]}, ["no", "yes"], verbose=0)
    model.save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    encoder, rows = model.layers[2], {"x": [-5, 0.5, 1.5, 50], "word": ["a", "b", "c", "d"]}
    before = model.predict(rows, verbose=0)
    for at, word in enumerate("cd", 1):
        later = {"x": np.linspace(-at, 9 * at, 60), "word": [word] * 60, "y": ["yes"] * 60}
        encoder.adapt(later)
        np.testing.assert_allclose(model.predict(rows, verbose=0), before, atol=1e-6)
    assert encoder.feature_layers["x"].edges[[0, -1]].tolist() == [-2, 18]
    model.fit(encoder.dataset(later, label="y"), verbose=0)
    assert model.predict(rows, verbose=0)[3, 1] > before[3, 1]

    encoder.adapt({**later, "y": ["maybe"] * 60})
    assert encoder.classes("y") == ["no", "yes", "maybe"]
    with pytest.raises(ValueError, match="one of the classes .*Received 'maybe'"):
        model.fit(encoder.dataset(later, label="y"))


def test_says_what_a_built_encoder_cannot_take_in():
    encoder = layers.TableEncoder(ops={"word": layers.Category()})
    encoder.adapt({"word": ["a"], "x": [1]})
    encoder(encoder.inputs())
    with pytest.warns(UserWarning, match=r"new words \['b'\]. They count as unseen"):
        encoder.adapt({"word": ["b"], "x": [1]})
    with pytest.raises(ValueError, match="built with 'x' of the kind 'number'"):
        encoder.adapt({"word": ["a"], "x": [1]}, kinds={"x": "word"})
    with pytest.raises(ValueError, match="no column 'x', which is an input"):
        encoder.adapt({"word": ["a"]})
