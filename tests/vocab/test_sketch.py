import itertools
import math
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfops import vocab

INT64 = st.integers(-(2**63), 2**63 - 1)


def fit_one(values, num_quantiles, **options):
    return vocab.fit({"x": values}, num_quantiles, **options)["x"]


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_one_to_eight_in_batches_of_any_size(size):
    batches = ({"x": np.arange(1, 9)[start : start + size]} for start in range(0, 8, size))
    x = vocab.fit(batches, num_quantiles=4)["x"]
    assert x.edges.tolist() == [2.75, 4.5, 6.25]
    assert (x.count, x.missing, x.min, x.max, x.mean, x.exact) == (8, 0, 1, 8, 4.5, True)
    assert x.std == pytest.approx(math.sqrt(5.25))


def test_nan_is_skipped_and_counted():
    x = fit_one(np.array([0, np.nan, 2, np.nan, 4]), 2)
    assert (x.edges.tolist(), x.count, x.missing) == ([2], 3, 2)


@given(
    st.lists(st.integers(-40_000, 40_000), min_size=1)
    | st.lists(st.integers(0, 9), min_size=1)
    | st.lists(st.floats(-1e300, 1e300), min_size=1),
    st.integers(2, 200),
)
def test_edges_equal_numpy_to_the_bit(values, n):
    expected = np.quantile(values, np.arange(1, n) / n)
    np.testing.assert_array_equal(fit_one(np.array(values), n).edges, expected)


@given(st.lists(INT64, min_size=1), st.integers(2, 20))
def test_huge_integers_fall_in_the_buckets_of_exact_arithmetic(values, n):
    values = sorted(value for value in [*values, 2**62] if abs(value) > 2**53)
    expected = []
    for k in range(1, n):
        rank, part = divmod(Fraction(k, n) * (len(values) - 1), 1)
        after = values[min(rank + 1, len(values) - 1)]
        expected.append(math.ceil(values[rank] + (after - values[rank]) * part))
    assert fit_one(np.array(values), n).edges.tolist() == expected


def test_neighbouring_huge_integers_stay_apart():
    x = fit_one(2**62 + np.arange(5), 4)
    assert x.edges.dtype == np.int64
    assert (x.edges - 2**62).tolist() == [1, 2, 3]
    assert (x.max - 2**62, x.std) == (4, pytest.approx(math.sqrt(2)))


def test_infinities_keep_their_rank_and_edges_stay_finite():
    x = fit_one([-np.inf, 1, 2, 3, np.inf, np.inf, np.inf], 6)
    assert x.edges.tolist() == [1, 2, 3, 3, 3]
    assert (x.count, x.min, x.max, x.mean) == (7, -np.inf, np.inf, 2)


def test_the_largest_floats_do_not_overflow():
    x = fit_one([-1.7e308, 1.7e308], 4)
    assert x.edges == pytest.approx([-0.85e308, 0, 0.85e308])
    assert (x.mean, x.std) == (0, pytest.approx(1.7e308))


@pytest.mark.parametrize("num_quantiles", [4, 10, 1000])
def test_distinct_gives_rare_values_their_own_buckets(num_quantiles):
    edges = fit_one([0] * 97 + [1, 2, 3], num_quantiles, distinct=True).edges
    assert edges.size == num_quantiles - 1
    assert len(set(np.searchsorted(edges, [0, 1, 2, 3], "right"))) == 4


def test_exact_shards_merge_to_the_one_pass_result_in_any_order():
    random = np.random.default_rng(0)
    shards = [
        {"x": random.zipf(2, 300_000), "y": random.normal(size=50)},
        {"x": random.zipf(2, 70), "y": [np.nan, -0.0, 0.0]},
        {"x": random.zipf(2, 9_000), "z": [3]},
    ]
    whole = vocab.fit(shards)
    sketches = [vocab.Sketch().update(shard) for shard in shards]
    for order in itertools.permutations(sketches):
        merged = vocab.Sketch()
        for sketch in order:
            merged.merge(sketch)
        assert merged.finish() == whole


def test_a_sketch_survives_finishing_pickling_and_merging_with_itself():
    sketch = vocab.Sketch().update({"x": [1, 2, 3, 4]})
    assert sketch.finish(2)["x"].edges.tolist() == [2.5]
    sketch = pickle.loads(pickle.dumps(sketch.update({"x": [5, 6, 7]})))
    x = sketch.merge(sketch).finish(2)["x"]
    assert (x.edges.tolist(), x.count) == ([4], 14)


def test_a_caller_may_reuse_its_array():
    sketch, batch = vocab.Sketch(), np.zeros(3)
    sketch.update({"x": batch})
    batch[:] = 10
    assert sketch.update({"x": batch}).finish(2)["x"].edges.tolist() == [5]


def test_a_refused_batch_changes_nothing():
    sketch = vocab.Sketch().update({"a": [1]})
    with pytest.raises(ValueError, match="'b' must hold real numbers. Received 'two'"):
        sketch.update({"a": [5, 6], "b": [1, "two"]})
    assert sketch.finish(2) == vocab.fit({"a": [1]}, 2)


def test_features_fitted_on_threads_equal_those_fitted_alone():
    random = np.random.default_rng(0)
    columns = {f"f{i}": random.geometric(0.1 / (i + 1), 300_000) for i in range(4)}
    for name, feature in vocab.fit(columns).items():
        assert feature == fit_one(columns[name], 1000)


@pytest.mark.parametrize("data", [{}, [], {"x": []}, [{"x": np.empty((0, 3))}]])
def test_no_rows_is_an_error(data):
    with pytest.raises(ValueError, match="no rows"):
        vocab.fit(data)


def test_a_feature_with_no_finite_value_is_named():
    with pytest.raises(ValueError, match="'y' needs .* 3 missing or infinite"):
        vocab.fit({"x": [1, 2, 3], "y": [np.nan, None, np.inf]})


@pytest.mark.parametrize("num_quantiles", [1, 0, -3, 2.5, "4", None, True, 10**9])
def test_bad_num_quantiles_is_refused_before_any_data_is_read(num_quantiles):
    with pytest.raises(ValueError, match="`num_quantiles` must be an integer from 2"):
        vocab.fit(itertools.repeat({"x": [1]}), num_quantiles)


def test_limits_on_features_names_and_edges():
    with pytest.raises(ValueError, match="limit is 100,000 features. Received 100,001"):
        vocab.fit(dict.fromkeys(map(str, range(100_001)), [1]))
    with pytest.raises(ValueError, match="limit is 1,000 characters a name"):
        vocab.fit({"x" * 1001: [1]})
    with pytest.raises(ValueError, match="name must be a string. Received 3"):
        vocab.fit({3: [1]})
    with pytest.raises(ValueError, match="limit is 100,000,000 edges in all"):
        vocab.fit(dict.fromkeys(map(str, range(200)), [1]), 1_000_000)


def test_importing_loads_no_heavy_library():
    code = "import sys, tfops.cli.fit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "tfops.vocab" in loaded
    assert not {"tensorflow", "pandas", "pyarrow", "distributed", "matplotlib"} & set(loaded)
