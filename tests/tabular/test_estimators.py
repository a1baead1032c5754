"""TableRegressor and TableClassifier, on made-up tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from tfops import runtime
from tfops.sklearn import TableClassifier, TableRegressor, TableTransformer
from tfops.tabular import rows as encoded_rows


def homes(rows, seed=0):
    random = np.random.default_rng(seed)
    area, city = random.lognormal(4.4, 0.4, rows).round(), random.choice(["Oslo", "NA"], rows)
    price = pd.Series(area * np.where(city == "Oslo", 6000, 2000), name="price")
    return pd.DataFrame({"area": area, "city": city, "noise": random.random(rows)}), price


@pytest.mark.both_keras
def test_a_regressor_answers_in_the_labels_units_and_so_does_its_export(tmp_path):
    (x, y), (new, truth) = homes(600), homes(200, seed=1)
    regressor = TableRegressor(max_steps=150, random_state=0).fit(x, y)
    predicted = regressor.predict(new[["noise", "city", "area"]])
    assert np.median(abs(predicted / truth - 1)) < 0.03
    errors = regressor.errors_
    assert errors["constant"]["rmse"] == pytest.approx(y.std(ddof=0), rel=1e-4)
    assert errors["model"]["rmse"] < 0.15 * errors["constant"]["rmse"]
    report = regressor.export(tmp_path / "model")
    assert report.ok and list(report.skipped) == ["XLA"]
    served = runtime.load(tmp_path / "model").predict(new)["prediction"]
    np.testing.assert_allclose(served, predicted, rtol=1e-4)


def test_a_file_is_learned_however_little_of_it_is_held_in_memory(tmp_path, monkeypatch):
    x, y = homes(1500)
    x.assign(kind=np.where(y > 300_000, "dear", "cheap")).to_parquet(tmp_path / "homes.parquet")
    monkeypatch.setattr(encoded_rows, "_BYTES_MIXED", 4096)
    classifier = TableClassifier(max_steps=100, random_state=0)
    classifier.fit(tmp_path / "homes.parquet", "kind")
    assert classifier.classes_.tolist() == ["cheap", "dear"]
    assert classifier.score(x, np.where(y > 300_000, "dear", "cheap")) > 0.97


def test_a_seed_repeats_a_fit_and_leaves_the_global_generator_alone():
    x, y = homes(100)
    before = np.random.get_state()[1].copy()
    first, same, other = (
        TableRegressor(max_steps=20, random_state=seed).fit(x, y).predict(x) for seed in (1, 1, 2)
    )
    assert (first == same).all() and (first != other).any()
    assert (np.random.get_state()[1] == before).all()


def test_weights_move_the_estimate_to_the_weighted_mean():
    x, y = pd.DataFrame({"x": [0, 0, 1, 1] * 50}), np.array([0, 10, 20, 20] * 50)
    regressor = TableRegressor(max_steps=150, random_state=0)
    regressor.fit(x, y, sample_weight=[1, 4, 1, 1] * 50)
    np.testing.assert_allclose(regressor.predict(x[1:3]), [8, 20], atol=0.7)


def test_classes_keep_their_type_in_cross_validation():
    x, y = homes(300)
    classes = np.digitize(y, [200_000, 450_000]) + 1
    assert cross_val_score(TableClassifier(max_steps=100), x, classes, cv=2).min() > 0.85


def test_folds_by_group_do_not_reward_knowing_the_group():
    random = np.random.default_rng(0)
    shop = np.arange(400) // 10
    x = pd.DataFrame({"shop": shop, "owner": [f"owner {each}" for each in shop]})
    y = random.normal(size=40)[shop]
    errors = [
        TableRegressor(max_steps=60, random_state=0, **how).fit(x, y).errors_["model"]["rmse"]
        for how in ({"exclude": ["shop"]}, {"group": "shop"})
    ]
    assert errors[0] < 0.3 * y.std() and errors[1] > 0.9 * y.std()


def series(slope):
    days = pd.date_range("2020-01-01", periods=1600)
    at, noise = np.arange(1600), np.random.default_rng(0).normal(0, 2, 1600)
    level = slope * at if slope else 40 * (np.minimum(at, 600) / 600)
    return pd.DataFrame({"day": days}), 100 + level + 10 * np.sin(at * 2 * np.pi / 365.25) + noise


def test_a_forecast_follows_a_trend_that_the_latest_rows_bear_out_but_not_for_ever():
    x, y = series(slope=0.05)
    regressor = TableRegressor(time="day", random_state=0).fit(x[:1300], y[:1300])
    at = np.arange(1600)
    known = np.c_[at, np.sin(at * 2 * np.pi / 365.25), np.cos(at * 2 * np.pi / 365.25)]
    peer = Ridge().fit(known[:1300], y[:1300]).predict(known[1300:])
    assert np.std(regressor.predict(x[1300:]) - y[1300:]) < 1.3 * np.std(peer - y[1300:])
    assert abs(np.mean(regressor.predict(x[1300:]) - y[1300:])) < 2.5
    assert regressor.predict({"day": ["9999-12-31"]})[0] < 300


def test_a_forecast_stays_level_where_the_trend_has_ended():
    x, y = series(slope=0)
    regressor = TableRegressor(time="day", random_state=0).fit(x[:1300], y[:1300])
    assert abs(np.mean(regressor.predict(x[1300:]) - y[1300:])) < 2.5


def test_a_forecast_names_an_empty_column_and_an_id_but_not_its_time():
    x = pd.DataFrame({"day": np.arange(40), "empty": None, "row": np.arange(40) * 7 % 40})
    with pytest.warns(UserWarning) as caught:
        regressor = TableRegressor(time="day", max_steps=2).fit(x, np.arange(40))
    empty, row = (str(each.message) for each in caught if each.category is UserWarning)
    assert "'empty'" in empty and "'row' looks like an ID" in row
    assert list(regressor.encoder_.schema) == ["day", "row"]


def test_records_and_the_nullable_types_of_pandas_are_taken_as_they_are():
    records = [{"x": at, "city": "ab"[at % 2]} for at in range(40)]
    labels, weights = pd.Series(TWO, dtype="boolean"), pd.Series([1] * 40, dtype=object)
    classifier = TableClassifier(max_steps=2).fit(records, labels, weights)
    assert classifier.predict(records).dtype == bool
    by_frame = classifier.predict_proba(pd.DataFrame(records))
    assert (classifier.predict_proba(records) == by_frame).all()


X = pd.DataFrame({"x": np.arange(40.0), "same": 1})
TWO = [0, 1] * 20


@pytest.mark.parametrize(
    ("estimator", "x", "y", "extra", "message"),
    [
        (TableRegressor(), X, [7.0] * 40, {}, "is 7 in every row"),
        (TableRegressor(), X, "same", {}, "'same' is 1 in every row"),
        (TableClassifier(), X, ["a"] * 20 + ["b"] * 19 + ["c"], {}, r"one row of \['c'\]"),
        (TableClassifier(), X, ["a", None] * 20, {}, "missing value, in row 1"),
        (TableRegressor(), X[["same"]], X["x"], {}, "nothing to learn from"),
        (TableClassifier(), X, pd.array(["a", None] * 20, "string"), {}, "value, in row 1"),
        (TableRegressor(), X, X["x"], {}, "X holds the label 'x'"),
        (TableRegressor(), [{"x": 1}, {"y": 2}], [1, 2], {}, "Only one of records 0 and 1"),
        (TableTransformer(read_options={"exclude": ["x"]}), X, TWO, {}, "TableTransformer itself"),
        (TableRegressor(), X, TWO[:30], {}, "40 rows, and the label has 30"),
        (TableRegressor(), X, TWO, {"sample_weight": [-1] * 40}, "zero or more. Received -1"),
        (TableRegressor(group="same"), X, TWO, {}, "no group can be held out"),
        (TableRegressor(time="same"), X, TWO, {}, "no later rows"),
        (TableRegressor(time="x", group="same"), X, TWO, {}, "a group or a time"),
        (TableRegressor(time="when"), X, TWO, {}, "'when', which is the time"),
        (TableRegressor(), X, "price", {}, "'price', which is the label"),
        (TableRegressor(time="x"), X, "x", {}, "another column than the label"),
    ],
)
def test_bad_input_is_refused_with_its_cause(estimator, x, y, extra, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(x, y, **extra)
