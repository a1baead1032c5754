"""The scikit-learn transformers, beside scikit-learn's own rules and beside the layers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.utils import estimator_checks

from tfops import layers
from tfops import sklearn as ours

NUMBERS = ["PiecewiseLinear", "QuantileNormalize", "QuantileTransform"]
HOMES = pd.DataFrame({"area": [0.0, 10, 100], "rooms": [1, 2, 2], "city": ["a", "b", "a"]})


def skewed(seed, rows=3000):
    rng = np.random.default_rng(seed)
    return np.c_[rng.lognormal(0, 2, rows), rng.poisson(2, rows), rng.poisson(3, rows) / 10]


@pytest.mark.parametrize("name", [*NUMBERS, "TableTransformer"])
def test_it_passes_the_checks_of_scikit_learn(name):
    transformer = getattr(ours, name)(**{"num_quantiles": 8} if name in NUMBERS else {})
    estimator_checks.check_estimator(transformer, on_skip=None)
    if name in NUMBERS:  # A table's columns are matched by name, in any order.
        estimator_checks.check_dataframe_column_names_consistency(name, transformer)
    estimator_checks.check_transformer_get_feature_names_out(name, transformer)
    estimator_checks.check_transformer_get_feature_names_out_pandas(name, transformer)


@pytest.mark.parametrize("output", ["uniform", "normal"])
def test_ranks_and_their_inverse_are_those_of_quantile_transformer(output):
    x, new = skewed(0), skewed(1, 500)
    theirs = QuantileTransformer(n_quantiles=1001, output_distribution=output).fit(x)
    mine, expected = ours.QuantileTransform(output=output).fit(x), theirs.transform(new)
    np.testing.assert_allclose(mine.transform(new), expected, atol=0.01)
    np.testing.assert_allclose(
        mine.inverse_transform(expected), theirs.inverse_transform(expected), rtol=0.01, atol=1e-3
    )


@pytest.mark.parametrize(
    "name, settings",
    [
        ("QuantileTransform", {"output": "centred", "distinct": True}),
        ("QuantileNormalize", {"ties": "mid", "with_missing": True, "with_sqrt": False}),
        ("PiecewiseLinear", {"with_missing": True}),
    ],
)
def test_it_gives_the_numbers_of_its_layer(name, settings):
    x, new = skewed(0), np.r_[skewed(1, 50), [[np.nan, np.inf, -5]]].astype(np.float32)
    x[::7, 0] = np.nan
    layer = getattr(layers, name)(**settings, **{"flatten": True} if "Trans" not in name else {})
    layer.adapt(x)
    found = getattr(ours, name)(**settings).fit(x).transform(new)
    np.testing.assert_allclose(found, layer(new), rtol=1e-6, atol=1e-6)


def test_columns_are_named_in_a_column_transformer():
    steps = [
        ("bins", ours.PiecewiseLinear(2), ["area"]),
        ("rank", ours.QuantileTransform(2), ["rooms"]),
    ]
    encoder = ColumnTransformer(steps, verbose_feature_names_out=False)
    found = encoder.set_output(transform="pandas").fit_transform(HOMES).to_dict("list")
    assert found == {"area_bin0": [0, 1, 1], "area_bin1": [0, 0, 1], "rooms": [0, 1, 1]}


def test_it_serves_for_a_skewed_target():
    model = TransformedTargetRegressor(LinearRegression(), transformer=ours.QuantileTransform(2))
    model.fit([[0], [1], [2]], [0, 10, 1000])
    np.testing.assert_allclose(model.predict([[0.5], [1.5]]), [5, 505], rtol=1e-5)


def test_large_integers_stay_apart():
    x = 2**60 + np.arange(6)[:, None]
    q = ours.QuantileNormalize(5).fit_transform(x)[:, 0]
    assert q.tolist() == [0, 0.25, 0.5, 0.75, 1, 1]


@pytest.mark.parametrize(
    "transformer, message",
    [
        (ours.QuantileTransform(output="gaussian"), "`output` must be one of .*'gaussian'"),
        (ours.QuantileNormalize(ties="lower"), "`ties` must be one of .*'lower'"),
        (ours.PiecewiseLinear(0), "`num_quantiles` must be"),
    ],
)
def test_a_wrong_setting_is_named(transformer, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit([[1], [2]])


def test_an_empty_column_is_named():
    with pytest.raises(ValueError, match="Column 'pool' must hold a finite number"):
        ours.QuantileTransform().fit(HOMES[["area"]].assign(pool=np.nan))


def test_a_raw_table_reaches_a_linear_model_in_cross_validation():
    random, rows = np.random.default_rng(0), 300
    liked = random.random(rows) < 0.5
    filler = ["".join(random.choice(list("abcdefgh"), 5)) for _ in range(rows)]
    table = pd.DataFrame(
        {
            "area": pd.array(random.choice([30, 60, None], rows), "Int64"),
            "city": random.choice(["Oslo", "Lima"], rows),
            "sold": pd.date_range("2024-01-01", periods=rows).strftime("%d %b %Y"),
            "at": [f"{hour}:30" for hour in random.integers(0, 24, rows)],
            "tags": [["pool"] if each else ["lift", "view"] for each in random.random(rows) < 0.5],
            "review": [
                f"we found this home {'lovely' if each else 'dreadful'} and would say {word} too"
                for each, word in zip(liked, filler, strict=True)
            ],
        }
    )
    y = table["area"].fillna(45) / 30 + (table["city"] == "Oslo") + liked + table["tags"].map(len)
    y += (np.arange(rows) % 7 == 2) + table["at"].str[:-3].astype(int) / 24
    pipeline = make_pipeline(ours.TableTransformer(), Ridge(0.01))
    folds = KFold(2, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, table, y.astype(float), cv=folds).min() > 0.98
