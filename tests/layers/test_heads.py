import numpy as np
import pandas as pd
import pytest

from tfops import layers
from tfops.layers.backend.framework import NOT_TENSORFLOW, keras

pytestmark = [pytest.mark.both_keras, pytest.mark.backends]

SHOPS = np.tile(["a", "b", "c"], 40)
STEPS = np.tile([0.0, 1.0, 3.0], 40)


def model_for(labels, metrics=None, **settings):
    """A shop's label is all that there is to learn."""
    table = pd.DataFrame({"shop": SHOPS, "y": labels})
    encoder = layers.TableEncoder(exclude=["y"])
    encoder.adapt(table)
    inputs, head = encoder.inputs(), encoder.head("y", **settings)
    model = keras.Model(inputs, head(encoder(inputs)))
    rate = keras.optimizers.schedules.CosineDecay(0.02, 150)
    model.compile(keras.optimizers.Adam(rate), head.loss, metrics=metrics, steps_per_execution=50)
    return table, encoder, head, model


def test_the_loss_of_a_number_is_in_scales_and_takes_weights():
    loss = layers.NumberHead(5e9, 1e9).loss
    labels, answers = np.float32([4e9, 8e9]), np.float32([[5e9], [5e9]])
    assert float(loss(labels, answers)) == pytest.approx((1 + 9) / 2)
    assert float(loss(labels, answers, np.float32([2, 0]))) == pytest.approx(1)


@pytest.mark.parametrize(
    ("classes", "labels"),
    [(["no", "yes"], [1, 0]), ([False, True], [True, False]), ([2, 1], [1, 2]), ([-1, 7], [7, -1])],
)
def test_the_loss_of_classes_is_the_log_loss(classes, labels):
    loss, answers = layers.ClassHead(classes).loss, np.float32([[0.5, 0.5], [0.25, 0.75]])
    for form in (np.array(labels), loss.targets(labels)):
        assert float(loss(form, answers)) == pytest.approx(np.log(8) / 2)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (SHOPS, ["a", "b", "c"]),
        (STEPS > 0, [False, True]),
        (STEPS + 1, [1, 2, 4]),
        (STEPS / 2, None),
        (STEPS * 1000, None),
        (np.arange(120) % 11, None),
    ],
)
def test_chooses_classes_or_a_number(labels, classes):
    encoder = layers.TableEncoder(exclude=["y"])
    encoder.adapt({"shop": SHOPS, "y": labels})
    found = encoder.head("y").export_meaning()
    assert repr(found) == repr({"label": "y", "classes": classes})


def test_members_have_weights_of_their_own_and_share_the_fixed_columns():
    table = {"a": [1.0, 2, 3], "b": [3.0, 1, 2], "c": [7.0, 8, 9], "shop": ["x", "y", "x"]}
    encoder = layers.TableEncoder(ops={"c": layers.Identity()}, members=3)
    encoder.adapt(table)
    inputs = encoder.inputs()
    model = keras.Model(inputs, encoder(inputs))
    before = model.predict_on_batch(encoder.arrays(table))
    assert before.shape == (3, 3, 8 + 8 + 1 + 4)
    assert before[:, :, 16].tolist() == [[7] * 3, [8] * 3, [9] * 3]
    # Only the second member has an error, so only its columns may move.
    wanted = before + np.float32([0, 1, 0])[:, None]
    model.compile(keras.optimizers.SGD(0.01), "mse")
    model.train_on_batch(encoder.arrays(table), wanted)
    moved = np.abs(model.predict_on_batch(encoder.arrays(table)) - before).max(axis=0) > 1e-6
    assert moved.sum(axis=1).tolist() == [0, 20, 0]


@pytest.mark.parametrize(("offset", "unit"), [(250_000, 80_000), (0, 1e-8), (1.7e9, 7)])
def test_answers_in_the_labels_own_units(offset, unit):
    labels = offset + unit * STEPS
    if NOT_TENSORFLOW and offset > 1e9:
        with pytest.raises(ValueError, match="float32 cannot resolve"):
            model_for(labels, kind="number")
        return
    table, encoder, _, model = model_for(labels, kind="number")
    rows = encoder.dataset(pd.concat([table] * 5), 12, label="y")
    model.fit(rows, epochs=3, verbose=0)
    found = model.predict(table[:3].drop(columns="y"), verbose=0)[:, 0]
    np.testing.assert_allclose((found.astype(float) - offset) / unit, [0, 1, 3], atol=0.02)
    assert model.evaluate(encoder.arrays(table), labels, verbose=0) < 1e-3


def test_estimates_the_weighted_mean_of_a_skewed_label():
    labels = np.where(np.arange(120) < 12, 1e6, 1e3)  # The median of each shop is 1,000.
    table, encoder, _, model = model_for(labels)
    weights = np.where(labels > 1e3, 3.0, 1.0)
    arrays = {name: np.tile(x, 50) for name, x in encoder.arrays(table).items()}
    labels, weights = np.tile(labels, 50), np.tile(weights, 50)
    model.fit(arrays, labels, 120, 3, 0, sample_weight=weights, shuffle=False)
    expected = (12 * 3 * 1e6 + 108 * 1e3) / (12 * 3 + 108)
    np.testing.assert_allclose(model.predict(arrays, 6000, verbose=0), expected, rtol=0.02)


@pytest.mark.parametrize("labels", [np.char.upper(SHOPS), STEPS.astype(int) + 1])
def test_trains_on_classes_as_they_are_with_the_right_accuracy(labels, tmp_path):
    table, encoder, head, model = model_for(labels, metrics=["accuracy"])
    model.fit(encoder.dataset(pd.concat([table] * 5), 12, label="y"), epochs=2, verbose=0)
    assert model.evaluate(encoder.dataset(table, label="y"), verbose=0)[1] == 1
    model.save(tmp_path / "model.keras")
    loaded, inputs = keras.models.load_model(tmp_path / "model.keras"), table.drop(columns="y")
    assert loaded.evaluate(inputs, table["y"], verbose=0)[1] == 1
    found = np.take(loaded.layers[-1].classes, loaded.predict(inputs, verbose=0).argmax(axis=1))
    assert found.tolist() == labels.tolist()
    with pytest.raises(ValueError, match="one of the classes"):
        model.fit(encoder.dataset(table.assign(y=9), label="y"))
    with pytest.raises(ValueError, match="one of the classes .*Received '?9"):
        model.fit(inputs, np.full(120, 9))


def test_refuses_a_dataset_that_numbers_the_classes_otherwise():
    table, encoder, _, model = model_for(SHOPS)
    model.compile("adam", layers.ClassHead(["c", "b", "a"]).loss)
    with pytest.raises(ValueError, match="numbers the classes as"):
        model.fit(encoder.dataset(table, label="y"))


@pytest.mark.parametrize("unit", [1e5, 1e-5])
def test_a_model_with_no_head_is_told_of_a_label_far_from_one(unit):
    table, encoder, _, _ = model_for(STEPS * unit)
    inputs = encoder.inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(encoder(inputs)))
    model.compile("adam", "mse")
    for data in [encoder.dataset(table, label="y")], [encoder.arrays(table), STEPS * unit]:
        with pytest.warns(UserWarning, match=r"End it with `head = encoder.head\(label\)`"):
            model.fit(*data, verbose=0)


def test_weights_bring_the_labels_units(tmp_path):
    model, twin = model_for(STEPS * 1e4)[-1], model_for(STEPS * 5e3 - 7)[-1]
    model.save_weights(str(tmp_path / "m.weights.h5"))
    twin.load_weights(str(tmp_path / "m.weights.h5"))
    rows = {"shop": ["a", "c"]}
    np.testing.assert_array_equal(twin.predict(rows, verbose=0), model.predict(rows, verbose=0))


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (np.full(120, 2.5), {}, "'y' is 2.5 in every row"),
        (np.full(120, "a"), {}, "'y' is 'a' in every row"),
        (SHOPS, {"kind": "number"}, "must hold numbers"),
        (np.tile(["2024-01-13", "2024-01-14"], 60), {}, "must hold numbers or words"),
    ],
)
def test_refuses(labels, settings, message):
    with pytest.raises(ValueError, match=message):
        model_for(labels, **settings)
