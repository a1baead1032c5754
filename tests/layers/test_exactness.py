"""Values that other tools put in the wrong bucket, or give the wrong z."""

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf

from tests.layers import exact, runtimes
from tfops.encodings import Encoding
from tfops.layers import FeatureEncoder, PiecewiseLinear, QuantileNormalize

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot hold the edge")

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
TINY = float(np.finfo(np.float32).smallest_subnormal)
HARD_EDGES = {
    "narrow": [-3, -0.5, 0, 0, 0.1, 0.7, 1, 1.1, 127, 255, 2049],
    "tiny": [-TINY, -5e-324, 0.0, 5e-324, TINY, 3 * TINY, 6e-8, 1.0],
    "wide": [-(2**63), -(2**31), 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 2, 2**63 - 1],
    "unsigned": [2**63, 2**63 + 1, 2**64 - 1],
    "beyond": [-np.inf, -1e300, 1e300, np.inf],
    "many": np.sort(np.random.default_rng(0).standard_t(1, 60) * 1e5).tolist(),
}


def test_edges_are_not_cut_to_integers():
    assert QuantileNormalize([0.1, 1.1])(np.arange(4))[:, 0].numpy().tolist() == [0, 0.5, 1, 1]


@pytest.mark.both_keras
def test_int64_is_not_compared_through_float32():
    layer = QuantileNormalize([16777217])
    for encode in (layer, tf.keras.Sequential([layer])):
        output = encode(np.array([[16777216], [16777217]]))
        assert (output.dtype, output[:, 0, 0].numpy().tolist()) == (tf.float32, [0, 1])


@pytest.mark.parametrize("dtype", ["int64", "float32"])
@pytest.mark.both_keras
def test_mixed_precision_does_not_reach_the_comparison(dtype):
    x, edges = np.array([2049, 70000], dtype), [2048, 2049, 69999, 70000]
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        layer, encoder = QuantileNormalize(edges), FeatureEncoder({"x": edges})
        outputs = [layer(x), runtimes.predict(layer, x), runtimes.predict(encoder, {"x": x})]
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")
    for output in map(np.asarray, outputs):
        assert (output.dtype, output[:, 0].tolist()) == (np.float32, [0.5, 1])


def test_z_of_a_constant_feature_is_the_plain_difference():
    assert QuantileNormalize([0, 0, 0])([1])[0, 3] == 1
    assert QuantileNormalize([0.1, 0.1, 0.1])([0.1])[0, 3] == 0


def test_z_keeps_small_differences_between_large_integers():
    layer = QuantileNormalize([1e9, 1e9 + 1, 1e9 + 2])
    assert layer(np.array([10**9 + 2]))[0, 3].numpy() == pytest.approx(1.224745, abs=1e-6)


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_a_row_does_not_depend_on_its_batch(dtype):
    """The batch is large enough to be compiled, and the row is not."""
    random = np.random.default_rng(0)
    table = {name: random.lognormal(3, 2, 1000).astype(dtype) for name in "abcde"}
    encoder = FeatureEncoder(ops={"e": PiecewiseLinear()})
    encoder.adapt(table)
    whole = encoder(table).numpy()
    for row in range(0, 1000, 37):
        alone = encoder({name: column[row : row + 1] for name, column in table.items()})
        np.testing.assert_array_equal(alone[0], whole[row])


def hard_features(dtypes, ties="upper"):
    """An encoder of each list of hard edges in each type, its inputs, and their true q."""
    edges = {f"{kind}_{dtype}": each for kind, each in HARD_EDGES.items() for dtype in dtypes}
    inputs = {n: np.resize(exact.around(e, n.split("_")[1]), 200) for n, e in edges.items()}
    expected = np.stack([exact.q(edges[n], inputs[n], ties) for n in sorted(edges)], axis=1)
    template = QuantileNormalize(with_sqrt=False, with_z_score=False, ties=ties)
    return FeatureEncoder(edges, default=template), inputs, expected


@pytest.fixture
def any_type(monkeypatch):
    """A model refuses a type that merges edges. The arithmetic must be exact even for those."""
    monkeypatch.setattr(Encoding, "confused_in", lambda self, dtype: None)


@pytest.mark.parametrize("run", runtimes.ALL)
def test_every_runtime_picks_the_exact_bucket(run, any_type):
    encoder, inputs, expected = hard_features(["int64", "float32", "float64"])
    np.testing.assert_array_equal(run(encoder, inputs)[:, ::2], expected)


@pytest.mark.parametrize(
    ("run", "ties"), [(runtimes.eager, "mid"), (runtimes.numpy, "mid"), (runtimes.tflite, "upper")]
)
def test_every_type_gets_the_exact_bucket(run, ties, any_type):
    encoder, inputs, expected = hard_features(["bool", *INTEGERS, *FLOATS], ties)
    np.testing.assert_array_equal(run(encoder, inputs)[:, ::2], expected)


@pytest.mark.both_keras
def test_bfloat16_gets_the_exact_bucket():
    output = QuantileNormalize([1, 1.001, 300])(tf.constant([0.5, 1, 2, 300], tf.bfloat16))
    np.testing.assert_allclose(output[:, 0], [0, 1 / 3, 2 / 3, 1])


@hypothesis.settings(max_examples=15)
@hypothesis.given(
    st.sampled_from(["int32", "int64", "float32", "float64"]),
    st.sampled_from([0, 1, -1e9, 1e15]),
    st.sampled_from([1e-3, 1e3, 1e7]),
    st.integers(0, 99),
)
def test_bisection_finds_random_edges(dtype, centre, spread, seed):
    edges = np.sort(centre + spread * np.random.default_rng(seed).normal(size=100)).tolist()
    values = exact.around(edges, dtype)
    output = QuantileNormalize(edges, with_z_score=False)(values)
    np.testing.assert_array_equal(output[:, 0], exact.q(edges, values))


HARD_Z = {
    "billion": ([10**9, 10**9 + 1, 10**9 + 3], np.array([10**9 + 2, 0, -(2**63), 2**63 - 1])),
    "top": ([2**63 - 4, 2**63 - 2, 2**63 - 1], np.array([2**63 - 3, 2**63 - 1, -(2**63), 0])),
    "unsigned": ([2**64 - 4, 2**64 - 1], np.array([2**64 - 2, 2**64 - 4, 0, 2**63], np.uint64)),
    "million": ([10**6, 10**6 + 1, 10**6 + 3], np.int32([10**6 + 1, 10**6 + 2, -(2**31), 0])),
    "single": ([1000.1, 1000.2, 1000.4], np.float32([1000.2, 1000.25, 0, 1e20])),
    "seconds": ([1.7e9 + 0.1, 1.7e9 + 9, 1.7e9 + 30], 1.7e9 + np.array([0.1, 13, 100.5, -1.7e9])),
    "negative": ([-1e7 - 2.5, -1e7 - 0.1], np.array([-1e7 - 1, -1e7 - 63.3, 0, 1e-20])),
}
HARD_P = {
    "years": ([1990, 2000, 2003, 2020], np.array([2003, 2004, 0, 10**9])),
    "small": ([1e-7, 2e-7, 5e-6], np.float32([0, 1e-6, 0.13, 3])),
    "billion": ([10**9, 10**9 + 1, 10**9 + 3], np.array([10**9 + 2, 10**9, 0, 5])),
}


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.xla, runtimes.tflite, runtimes.numpy])
def test_z_is_accurate_far_from_zero(run):
    cases = {name: (*case, None) for name, case in HARD_Z.items()}
    cases |= {f"{n}_{p}": (*case, p) for n, case in HARD_P.items() for p in ("log1p", "square")}
    ops = {
        name: QuantileNormalize(edges, with_quantile=False, preprocessing_fn=p)
        for name, (edges, _, p) in cases.items()
    }
    output = run(FeatureEncoder(ops=ops), {name: case[1] for name, case in cases.items()})
    for name, column in zip(sorted(cases), output.T, strict=True):
        np.testing.assert_allclose(
            column, exact.z(*cases[name]), rtol=3e-6, atol=1e-6, err_msg=name
        )


@pytest.mark.parametrize("edges", [[1e15, 1e15 + 1, 1e15 + 3], [-1e300, 1e299], [1e-300, 4e-300]])
def test_z_falls_back_on_float64_beyond_float32(edges):
    output = QuantileNormalize(edges, eps=0)(edges)
    np.testing.assert_allclose(output[:, 3], exact.z(edges, edges, eps=0), rtol=1e-6)


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.xla, runtimes.tflite, runtimes.numpy])
def test_nan_is_the_middle_and_infinities_are_the_ends(run):
    ops = {
        f"{dtype}_{p}": QuantileNormalize(exact.EDGES, with_missing=True, preprocessing_fn=p)
        for dtype in ("float32", "float64")
        for p in (None, "log1p", "square")
    }
    inputs = {name: np.array([np.nan, -np.inf, np.inf], name.split("_")[0]) for name in ops}
    nan, low, high = run(FeatureEncoder(ops=ops), inputs).reshape(3, len(ops), 5)
    np.testing.assert_allclose(nan, [[0.5, 0.25, 0.5**0.5, 0, 1]] * len(ops))
    assert low[:, [0, 4]].tolist() == [[0, 0]] * len(ops)
    assert high[:, [0, 4]].tolist() == [[1, 0]] * len(ops)
    np.testing.assert_allclose(low[:, 3], [-1e30, 0, 1e30] * 2, rtol=1e-6)
    assert ((high[:, 3] > 50) & (high[:, 3] < 1.1e30)).all()


def test_float32_lies_below_the_decimal_edge_that_it_rounds_down_from():
    x = np.float32([0.1, 0.7])
    assert QuantileNormalize([0.1, 0.7])(x)[:, 0].numpy().tolist() == [0.5, 0.5]
    assert QuantileNormalize([0.1, 0.7], round_edges=True)(x)[:, 0].numpy().tolist() == [0.5, 1]


@pytest.mark.parametrize("fitted_on", ["float32", "float64"])
def test_tied_decimals_keep_their_q_when_keras_casts_them_to_float32(fitted_on):
    data = np.repeat([0.1, 0.6, 0.7], 10).astype(fitted_on)
    layer = QuantileNormalize(num_quantiles=8)
    layer.adapt(data)
    for dtype in (fitted_on, "float32"):
        np.testing.assert_allclose(layer(data[::10].astype(dtype))[:, 0], [2 / 7, 5 / 7, 1])


def test_warns_when_integers_arrive_in_a_float_too_narrow_for_the_edges():
    with pytest.warns(RuntimeWarning, match="float32, which cannot hold the edge 16777217"):
        QuantileNormalize([16777217])(np.float32([1]))


@hypothesis.given(
    st.integers(0, 2**32), st.sampled_from(["f4", "f8", "i8"]), st.sampled_from([0, 1e6])
)
def test_a_first_guess_across_a_wide_gap_finds_every_bucket(seed, dtype, shift):
    random = np.random.default_rng(seed)
    edges = random.standard_t(3, 999) * 10.0 ** random.integers(-3, 4)
    edges = np.sort(edges + shift * (edges > 0)).astype(dtype)
    beside = (
        [np.nextafter(edges, np.array(s, dtype)) for s in (-np.inf, np.inf)]
        if dtype != "i8"
        else [edges - 1]
    )
    x = np.concatenate([edges, *beside, np.linspace(edges[0], edges[-1], 999).astype(dtype)])
    (definition,) = QuantileNormalize(edges).encodings()
    np.testing.assert_array_equal(
        np.rint(definition(x)[:, 0] * 999), edges.searchsorted(x, "right")
    )
