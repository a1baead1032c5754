"""The fit at the exact limit and past it."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from tests.vocab.ranks import rank_error
from tfops import vocab

N = 600_000
HARD = {
    "skewed": lambda r: r.lognormal(0, 3, N),
    "float32": lambda r: r.normal(size=N).astype(np.float32),
    "ascending": lambda r: np.sort(r.normal(size=N)),
    "closing in on zero": lambda r: r.normal(size=N) * np.exp(np.linspace(0, -40, N)),
    "every magnitude": lambda r: r.choice([-1, 1], N) * 10 ** r.uniform(-308, 308, N),
    "neighbouring floats": lambda r: 1 + r.integers(0, 100_000, N) * 2.0**-52,
    "a tie in the middle": lambda r: np.where(r.random(N) < 0.4, 0.1, r.normal(size=N)),
    "thousands of ties": lambda r: np.append(r.integers(0, 8000, N) / 8000, r.random(N // 2)),
    "timestamps": lambda r: 1_700_000_000_000_000_000 + r.integers(0, 100_000, N),
    "two huge clusters": lambda r: (
        r.choice([-(2**63), 2**63 - 70_000], N) + r.integers(0, 70_000, N)
    ),
    "hashes": lambda r: r.integers(-(2**63), 2**63 - 1, N),
    "row numbers": lambda r: np.arange(N),
}
HUGE = "timestamps", "two huge clusters", "hashes"


def streamed(values, **options):
    return vocab.fit(iter([{"x": values}]), **options)["x"]


@pytest.mark.parametrize("kind", HARD)
def test_rank_error_stays_within_a_thousandth_in_one_pass_and_merged(kind):
    random = np.random.default_rng(1)
    values = HARD[kind](random)
    shards = np.split(values, [5, 30_000, 60_000, 150_000, 450_000])
    merged = vocab.Sketch()
    for index in random.permutation(len(shards)):
        merged.merge(vocab.Sketch().update({"x": shards[index]}))
    for x in streamed(values), merged.finish()["x"]:
        assert not x.exact
        assert rank_error(values, x.edges) <= 0.001
        assert (x.count, x.min, x.max) == (values.size, values.min(), values.max())
        assert x.distinct == pytest.approx(np.unique(values).size, rel=0.06)


@pytest.mark.parametrize("kind", [kind for kind in HARD if kind not in HUGE])
def test_data_in_memory_gets_exact_edges_and_stays_as_it_was(kind):
    values = HARD[kind](np.random.default_rng(1))
    before, wide = values.copy(), values.astype(np.float64)
    x = vocab.fit({"x": values})["x"]
    np.testing.assert_array_equal(x.edges, np.quantile(wide, np.arange(1, 1000) / 1000))
    np.testing.assert_array_equal(values, before)
    assert (x.exact, x.distinct) == (True, np.unique(values).size)
    if kind != "every magnitude":
        assert (x.mean, x.std) == pytest.approx((wide.mean(), wide.std()), rel=1e-4)
    assert vocab.fit([{"x": part} for part in np.split(values, 4)])["x"] == x


def test_distinct_is_exact_in_memory():
    values = np.random.default_rng(0).random(200_000).astype(np.float32)
    values[::2], values[:3] = 0, np.inf
    once = np.unique(values)[:-1].astype(np.float64)
    edges = vocab.fit({"x": values}, 10, distinct=True)["x"].edges
    np.testing.assert_array_equal(edges, np.quantile(once, np.arange(1, 10) / 10))


def test_an_exact_sketch_copies_its_batches_and_takes_in_no_summary():
    batch, sketch = np.arange(100_000.0), vocab.Sketch(exact=True)
    sketch.update({"x": batch})
    batch += 100_000
    x = sketch.update({"x": batch}).finish(2)["x"]
    assert (x.edges.tolist(), x.exact) == ([99_999.5], True)
    assert vocab.Sketch().merge(sketch).finish(2)["x"].edges == pytest.approx(100_000, abs=200)
    with pytest.raises(ValueError, match="only take in another such sketch"):
        sketch.merge(vocab.Sketch())


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_65536_distinct_values_are_exact(dtype):
    values = np.random.default_rng(0).permutation(np.arange(65_536).repeat(5) ** 2).astype(dtype)
    x = streamed(values)
    assert x.exact
    np.testing.assert_array_equal(x.edges, np.quantile(values, np.arange(1, 1000) / 1000))


@pytest.mark.parametrize("held", [list, iter])
def test_ties_infinities_and_moments_survive_many_values(held):
    finite = np.random.default_rng(0).normal(1e6, 1, 400_000)
    finite[::2] = 1e6
    x = vocab.fit(held([{"x": np.concatenate([[np.inf] * 4000, finite, [-np.inf, np.nan]])}]))["x"]
    assert set(x.edges[260:730]) == {1e6}
    assert (x.edges[-1], x.min, x.max, x.missing) == (finite.max(), -np.inf, np.inf, 1)
    assert (x.mean, x.std) == pytest.approx((finite.mean(), finite.std()), rel=1e-9)


def test_integers_may_turn_into_floats_midway():
    random = np.random.default_rng(0)
    batches = [random.integers(0, 10**9, 300_000), random.uniform(0, 2e9, 300_000)]
    edges = vocab.fit({"x": batch} for batch in batches)["x"].edges
    assert rank_error(np.concatenate(batches), edges) <= 0.001


def test_distinct_counts_a_frequent_value_once_past_the_limit():
    values = np.random.default_rng(0).random(600_000)
    values[::2] = 0
    edges = streamed(values, distinct=True).edges
    assert rank_error(np.unique(values), edges) <= 0.001


@pytest.mark.parametrize("kind", ["skewed", "timestamps"])
def test_batch_size_early_finishes_and_pickling_do_not_change_the_result(kind):
    values, sketch = HARD[kind](np.random.default_rng(0)), vocab.Sketch()
    for index, batch in enumerate(np.array_split(values, 23)):
        sketch.update({"x": batch})
        if index == 12:
            sketch.finish()
            sketch = pickle.loads(pickle.dumps(sketch))
    assert sketch.finish()["x"] == streamed(values)


def test_a_new_process_gives_the_same_vocabulary(tmp_path):
    fit = "vocab.fit(iter([{'x': np.random.default_rng(0).lognormal(0, 3, 2_000_000)}]))"
    code = f"import numpy as np; from tfops import vocab; {fit}.save('v')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    values = np.random.default_rng(0).lognormal(0, 3, 2_000_000)
    assert vocab.load(tmp_path / "v")["x"] == streamed(values)


def test_memory_stays_flat_as_rows_grow():
    def peak(batches):
        random = np.random.default_rng(0)
        tracemalloc.start()
        try:
            x = vocab.fit({"x": random.random(100_000)} for _ in range(batches))["x"]
            # The values are uniform, so an edge is its own rank, give or take sampling.
            assert x.edges == pytest.approx(np.arange(1, 1000) / 1000, abs=0.002)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(400) < 1.2 * peak(40)


@pytest.mark.parametrize("held", [list, iter])
@pytest.mark.parametrize("far", [2**31 - 1, 2**31, -(2**31), -(2**31) - 1])
def test_integers_at_the_ends_of_int32_keep_their_values(held, far):
    x = vocab.fit(held([{"x": np.arange(5000, dtype=np.int32)}, {"x": [far] * 3}]), 2)["x"]
    both = np.append(np.arange(5000), [far] * 3)
    assert (x.min, x.max, x.edges[0]) == (both.min(), both.max(), np.median(both))
    assert (x.mean, x.std) == pytest.approx((both.mean(), both.std()), rel=1e-12)


def test_many_floats_with_gaps_and_a_common_value_are_described_exactly():
    values = np.concatenate([[-np.inf] * 3, np.zeros(60_000), np.arange(1, 4001), [np.nan] * 7])
    x = vocab.fit({"x": np.random.default_rng(0).permutation(values)}, 4)["x"]
    assert (x.count, x.missing, x.distinct, x.integer) == (64_003, 7, 4002, True)
    assert x.crowd == (1, 4000, 1)
