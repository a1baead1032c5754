"""Which outputs get classes."""

import numpy as np
import pytest
import tensorflow as tf

from tfops import export, layers

keras = tf.keras
L = keras.layers

TABLE = {
    "size": [1.0, 2.0, 3.0, 4.0],
    "price": [10.0, 20.0, 30.0, 45.0],
    "plan": ["free", "pro", "free", "pro"],
    "region": ["north", "south", "west", "west"],
}

pytestmark = pytest.mark.both_keras


def encoder_of(*labels):
    encoder = layers.TableEncoder(exclude=["price", "plan", "region"])
    encoder.adapt(TABLE)
    for label in labels:
        encoder.dataset(TABLE, label=label)
    return encoder


def model_of(encoder, end, loss=None):
    inputs = encoder.inputs()
    model = keras.Model(inputs, end(encoder(inputs)))
    if loss:
        model.compile("adam", loss)
    return model


def columns(model, **options):
    return list(export.to_runtime(model, **options).predict({"size": 2}))


def test_each_head_on_one_encoder_has_its_own_label():
    encoder = encoder_of("price", "plan", "region")
    assert columns(model_of(encoder, encoder.head("price"))) == ["prediction"]
    assert columns(model_of(encoder, encoder.head("plan")))[1:] == [
        "probability_free",
        "probability_pro",
    ]
    both = model_of(encoder, lambda x: {n: encoder.head(n)(x) for n in ("plan", "price")})
    assert columns(both) == ["plan", "plan_probability_free", "plan_probability_pro", "price"]


def test_what_is_computed_from_a_head_has_no_classes():
    encoder = encoder_of("plan")
    model = model_of(encoder, lambda x: encoder.head("plan")(x) * 2)
    assert columns(model) == ["prediction_0", "prediction_1"]


@pytest.mark.parametrize(
    ("labels", "units", "activation", "loss", "expected"),
    [
        (["plan"], 1, "sigmoid", None, ["probability_pro"]),
        (["plan"], 1, None, keras.losses.BinaryCrossentropy(from_logits=True), ["score_pro"]),
        (["region", "plan"], 1, "sigmoid", "binary_crossentropy", ["probability_pro"]),
        (["plan"], 1, None, None, []),
        (["plan"], 1, "sigmoid", "mse", []),
        (["price", "plan"], 1, None, "mse", []),
        (["price", "plan"], 1, "sigmoid", "binary_crossentropy", []),
    ],
)
def test_a_model_with_no_head_gets_classes_only_where_they_are_certain(
    labels, units, activation, loss, expected
):
    model = model_of(encoder_of(*labels), L.Dense(units, activation), loss)
    assert columns(model) == ["prediction", *expected]


def test_an_average_of_sigmoids_is_not_read_as_a_logit(caplog):
    x = keras.Input([1], name="size")
    model = keras.Model(x, L.Average()([L.Activation("sigmoid")(x - 3) for _ in range(3)]))
    answer = export.to_runtime(model, classes=["no", "yes"]).predict({"size": 2})
    assert answer == {"prediction": pytest.approx(1 / (1 + np.e))}
    assert "may be a probability or a logit" in caplog.text
    told = export.to_runtime(model, classes=["no", "yes"], scores="probability")
    model.compile("adam", "binary_crossentropy")
    for policy in (told, export.to_runtime(model, classes=["no", "yes"])):
        assert policy.predict({"size": [2, 4]})["prediction"].tolist() == ["no", "yes"]


@pytest.mark.parametrize("classes", [[1, 2, 3], [False, True], ["a", "b"]])
def test_a_class_keeps_its_type(classes):
    x = keras.Input([len(classes)], name="scores")
    policy = export.to_runtime(keras.Model(x, layers.ClassHead(classes, takes="scores")(x)))
    scores = list(range(len(classes)))
    assert repr(policy.predict({"scores": scores})["prediction"]) == repr(classes[-1])
    found = policy.predict({"scores": [scores, [np.nan] * len(classes)]})["prediction"]
    assert found.tolist() == [classes[-1], None]
    assert type(found.tolist()[0]) is type(classes[-1])


def test_two_encoders_on_one_column_share_their_words_or_are_refused():
    def model_on(*tables):
        encoders = [layers.TableEncoder() for _ in tables]
        for encoder, table in zip(encoders, tables, strict=True):
            encoder.adapt(table)
        inputs = encoders[0].inputs()
        return keras.Model(inputs, L.Concatenate()([encoder(inputs) for encoder in encoders]))

    served = export.to_runtime(model_on({"city": ["Oslo", "Lima"]}, {"city": ["Pune", "Lima"]}))
    assert served.predict({"city": "OSLO"}) == served.predict({"city": "Oslo"})
    assert served.predict({"city": "OSLO"}) != served.predict({"city": "Kyiv"})
    orders = {"sold": ["13/02/2024", "14/03/2024"]}, {"sold": ["02/13/2024", "03/14/2024"]}
    with pytest.raises(ValueError, match="read column 'sold' differently: its `day_first`"):
        export.to_runtime(model_on(*orders))
