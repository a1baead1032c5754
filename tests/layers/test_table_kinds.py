"""Free text, tags, times of day, IDs and trends in a TableEncoder."""

import numpy as np
import pandas as pd
import pytest

from tests.layers.runtimes import to_numpy
from tfops import layers, runtime
from tfops.layers.backend.framework import NOT_TENSORFLOW, keras

pytestmark = [pytest.mark.both_keras, pytest.mark.backends]

FILLER = "the a box of tea came today and it was as it is with my order"


def orders(rows, seed):
    """Each column adds to the score in a way that only its own kind of layer can learn."""
    random = np.random.default_rng(seed)
    is_good, minute = random.random(rows) < 0.5, random.integers(0, 1440, rows)
    user, is_gift = random.integers(1, 41, rows), random.random(rows) < 0.5
    verdicts = np.where(is_good, "delicious", "awful")
    return pd.DataFrame(
        {
            "review": [" ".join(random.permutation([*FILLER.split(), each])) for each in verdicts],
            "tags": [
                ["gift"] * gift + [*random.choice([*"abcdef"], 2)] for gift in is_gift.tolist()
            ],
            "placed": [f"{each // 60:02}:{each % 60:02}" for each in minute],
            "user_id": user,
            "score": 1.0 * is_good + is_gift + np.cos(minute / 1440 * 2 * np.pi) + user % 2,
        }
    )


def encoded(encoder, rows):
    return to_numpy(keras.Sequential([encoder])(rows))


def test_each_kind_is_learnt_and_goes_through_every_export(tmp_path):
    table, new = orders(1500, 0), orders(200, 1)
    encoder = layers.TableEncoder(exclude=["score"])
    encoder.adapt(table)
    assert [line.split("  ")[0].strip() for line in str(encoder).splitlines()[1:-1]] == [
        *("placed", "user_id", "review", "tags")
    ]
    for chosen in (
        "time    LearnedBins + Tabulated, 12 wide",
        "number  LearnedBins + Category, 12 wide",
        "text    Bag, 4 wide",
        "tags    Bag, 8 wide",
    ):
        assert chosen in str(encoder)
    inputs, head = encoder.inputs(), encoder.head("score")
    model = keras.Model(inputs, head(encoder(inputs)))
    model.compile(keras.optimizers.Adam(0.01), head.loss)
    model.fit(encoder.dataset(table, 100, label="score"), epochs=8, verbose=0)
    scores = new.pop("score")
    found = model.predict(new, batch_size=200, verbose=0)[:, 0]
    assert np.std(found - scores) < 0.2  # With one column unlearnt it is 0.5 or more.

    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    export = pytest.importorskip("tfops.export", reason="An export needs TensorFlow.")
    report = export.save(loaded, tmp_path / "export")
    assert report.ok and (tmp_path / "export/model.tflite").exists()
    served = runtime.load(tmp_path / "export").predict(new)["prediction"]
    np.testing.assert_allclose(served, found, atol=1e-4)


def test_midnight_is_no_edge_for_a_time_of_day():
    encoder = layers.TableEncoder()
    encoder.adapt({"at": ["06:00", "14:35", "23:10", None]})
    columns = encoded(encoder, {"at": ["23:59:59", "0:00", "6 am", None]})
    assert encoder.column_names[8:10] == ["at (clock)/day_sin", "at (clock)/day_cos"]
    np.testing.assert_allclose(columns[:, 8:10], [[0, 1], [0, 1], [1, 0], [0, 0]], atol=1e-3)


def test_a_trend_goes_on_for_as_far_again_and_no_further():
    days = np.datetime64("2000-01-01") + np.arange(11)
    encoder = layers.TableEncoder(trend=["day", "step"], members=2)
    encoder.adapt({"day": days.repeat(10), "step": np.arange(11).repeat(10)})
    steps = [0, 10, 15, 20, 5000, -5000]
    rows = {"day": [*(days[0] + steps), None], "step": [*steps, None]}
    columns = encoded(encoder, rows) / 3**0.5
    assert columns.shape == (7, 2, len(encoder.column_names))
    for name in "day", "step":
        trend = columns[:, 1, encoder.column_names.index(f"{name} (trend)/trend")]
        np.testing.assert_allclose(trend, [-1, 1, 2, 3, 3, -3, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trend": ["city"]}, "`trend` must hold numbers or dates. Received 'city'"),
        ({"trend": ["are"]}, "no column 'are', which is in `trend`"),
        ({"trend": ["area"], "exclude": ["area"]}, "both `trend` and `exclude`"),
        ({"members": 0}, "`members` must be"),
    ],
)
def test_refuses(settings, message):
    with pytest.raises(ValueError, match=message):
        layers.TableEncoder(**settings).adapt({"area": [1, 2], "city": ["a", "b"]})


def test_a_bag_in_ops_makes_a_column_text():
    encoder = layers.TableEncoder(ops={"title": layers.Bag(dim=3)})
    encoder.adapt({"title": ["red shoe", "blue shoe"]})
    shoes = encoded(encoder, {"title": ["Red  SHOE!", "red shoe", None]})
    assert shoes.shape == (3, 3) and (shoes[0] == shoes[1]).all() and not shoes[2].any()


def test_blocks_give_other_columns_beside_the_inputs():
    table = {"x": [1.5, 2.5], "shop": ["a", "b"], "day": ["2 Jan 1970", "3 Jan 1970"]}
    encoder = layers.TableEncoder(exclude=["shop", "day"])
    encoder.adapt(table)
    ((inputs, others),) = encoder.blocks(table, ["shop", "day"])
    assert (inputs["x"].tolist(), others["shop"].tolist()) == ([1.5, 2.5], ["a", "b"])
    assert others["day"].astype(int).tolist() == [86_400, 172_800]


@pytest.mark.skipif(NOT_TENSORFLOW, reason="float64 needs a switch there")
def test_float64_marks_and_labels_go_through_every_export(tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    table = {
        "stamp": [*(1.7e9 + np.arange(47)), None, 1.7e9 + 3, -999],
        "later": 1.7e9 + np.arange(50),
    }
    encoder = layers.TableEncoder(exclude=["later"])
    encoder.adapt(table, missing=["-999"])
    inputs = encoder.inputs()
    model = keras.Model(inputs, encoder.head("later")(encoder(inputs)))
    export = pytest.importorskip("tfops.export", reason="An export needs TensorFlow.")
    report = export.save(model, tmp_path / "export")
    assert report.ok and (tmp_path / "export/model.tflite").exists(), report
    rows = {"stamp": table["stamp"]}
    served = runtime.load(tmp_path / "export").predict(rows)["prediction"]
    expected = model.predict(rows, verbose=0)[:, 0]
    np.testing.assert_allclose(served, expected, rtol=0, atol=1e-4)
    lite = Interpreter(str(tmp_path / "export/model.tflite")).get_signature_runner()
    np.testing.assert_allclose(
        lite(stamp=np.array(rows["stamp"], float))["output_0"][:, 0], expected, 0, 1e-4
    )
