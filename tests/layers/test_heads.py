import numpy as np
import pandas as pd
import pytest

from tfops import layers
from tfops.layers.backend.framework import keras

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
        (STEPS > 0, [0, 1]),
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
