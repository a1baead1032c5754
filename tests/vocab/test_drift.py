import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfops import vocab

SMALL = st.lists(st.integers(0, 20), min_size=1, max_size=100)


def drift(old, new, **options):
    return vocab.measure_drift(vocab.fit({"x": old}, **options), {"x": new})[0]


@given(SMALL, SMALL)
def test_drift_is_the_kolmogorov_smirnov_distance(old, new):
    gaps = [np.mean(np.array(old) <= x) - np.mean(np.array(new) <= x) for x in range(21)]
    assert drift(old, new).drift == pytest.approx(np.abs(gaps).max())


def test_a_normal_shifted_by_one_drifts_by_its_known_distance():
    random = np.random.default_rng(0)
    found = drift(random.normal(0, 1, 200_000), random.normal(1, 1, 200_000))
    assert found.drift == pytest.approx(0.3829, abs=0.01)  # 2 Φ(0.5) - 1
    assert found.at == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("options", [{}, {"distinct": True}, {"num_quantiles": 2}])
def test_the_fitted_data_has_no_drift_whatever_the_edges(options):
    values = [0] * 900 + [*range(100), np.nan, np.inf]
    assert drift(values, values, **options) == vocab.Drift("x", 0, None, 1001, 1 / 1002, 0)


def test_features_are_ranked_and_absent_ones_come_first():
    old = dict.fromkeys(["same", "gone", "holes", "shifted", "void"], [1, 2, 3, 4])
    new = {
        "same": [4, 3, 2, 1],
        "holes": [1, 2, 3, 4, np.nan],
        "shifted": [3, 4, 5, 6],
        "void": [np.nan],
        "extra": [1],
    }
    found = vocab.measure_drift(vocab.fit(old), new)
    assert [(each.name, each.drift, each.outside_share) for each in found] == [
        ("gone", 1, None),
        ("void", 1, None),
        ("shifted", 0.5, 0.5),
        ("holes", 0.2, 0),
        ("same", 0, 0),
    ]


def test_edges_alone_measure_drift_to_within_a_bucket():
    plain = vocab.Vocabulary({"x": [0, 0, 0, 0, 0, 1, 1, 2, 5]})
    assert (
        vocab.measure_drift(plain, {"x": [0] * 55 + [1] * 20 + [2] * 10 + [5] * 15})[0].drift == 0
    )
    assert vocab.measure_drift(plain, {"x": [3]})[0].drift == pytest.approx(0.8)


def test_no_new_rows_is_an_error():
    with pytest.raises(ValueError, match="no rows"):
        drift([1], [])


def test_the_drift_of_words_is_the_share_of_cells_that_must_change():
    fitted = vocab.fit_table({"w": list("aaaaaabbcc")})
    (found,) = vocab.measure_drift(fitted, {"w": list("aabbbbbccx")})
    assert (found.drift, found.at, found.unseen_share) == (pytest.approx(0.4), "a", 0.1)


def test_new_ids_are_unseen_but_are_no_drift():
    old, new = ({"id": [f"{letter}{n}" for n in range(200)]} for letter in "ab")
    (found,) = vocab.measure_drift(vocab.fit_table(old), new)
    assert (found.unseen_share, found.drift) == (1, 0)


def test_a_released_program_that_gives_only_numbers_is_compared_on_those():
    fitted = vocab.fit_table({"x": [1, 2], "city": ["Oslo", "Lima"]})
    assert [(each.name, each.drift) for each in vocab.measure_drift(fitted, {"x": [1, 2]})] == [
        ("x", 0)
    ]
    assert list(vocab.check_health(fitted)) == ["x"]


@pytest.mark.parametrize(
    ("kind", "old", "alike", "other"),
    [
        ("time", "9:{:02}", "9:{:02}:30", "21:{:02}"),
        ("text", "a fine flat {}", "flat, a fine {}", "ein altes Haus {}"),
        ("tags", "gym|pool|lift|{}", "lift|pool|gym|{}", "barn|shed|well|{}"),
    ],
)
def test_cells_that_never_recur_are_compared_by_their_parts(kind, old, alike, other):
    def table(pattern):
        return {"x": [pattern.format(at) for at in range(60)]}

    fitted = vocab.fit_table(table(old), kinds={"x": kind})
    assert vocab.measure_drift(fitted, table(alike))[0].drift == 0
    assert vocab.measure_drift(fitted, table(other))[0].drift >= 0.75
