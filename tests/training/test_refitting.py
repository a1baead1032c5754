import numpy as np
import pytest

from tfops import training


def refitter(**settings):
    return training.Refitter(
        lambda rows, names: {n: rows[n] for n in names}, ["x", "y"], **settings
    )


def rows(start, count):
    return dict.fromkeys("xy", np.arange(start, start + count, dtype=float))


def test_the_edges_are_quantiles_of_the_finite_values():
    seen = refitter()
    seen.add({"x": np.r_[np.arange(33), np.nan, np.inf], "y": np.full(35, np.nan)})
    assert seen.edges["x"].tolist() == [*range(0, 33, 2)] and not seen.edges["y"].any()


def test_a_refit_waits_for_a_tenth_more_and_leaves_fixed_features():
    seen = refitter(fixed=["y"])
    assert [seen.add(rows(*each)) for each in [(0, 100), (100, 9), (109, 2)]] == [True, False, True]
    assert (seen.edges["x"][-1], seen.edges["y"][-1]) == (110, 99)


@pytest.mark.parametrize("every", [1, 5])
def test_the_first_half_of_a_run_counts_twice_as_much_even_if_the_second_is_thinned(every):
    seen = refitter()
    seen.add(rows(0, 100_000))
    seen.add({n: x[::every] for n, x in rows(100_000, 100_000).items()}, stand_for=100_000)
    assert (seen.rows["x"] < 100_000).mean() == pytest.approx(2 / 3, abs=0.03)
    assert len(seen.rows["x"]) == 4096 and np.array_equal(seen.rows["x"], seen.rows["y"])


def test_a_restored_refitter_goes_on_as_the_first():
    first, second = refitter(), refitter()
    first.add(rows(0, 5000))
    second.restore({**first.arrays(), "weights": np.zeros(1)})
    for each in first, second:
        each.add(rows(5000, 5000))
    np.testing.assert_equal(first.arrays(), second.arrays())
