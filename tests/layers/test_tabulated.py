import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.layers import runtimes
from tfops import layers, vocab


class Steps(layers.Tabulated):
    """Takes an argument that it does not save."""

    def __init__(self, height):
        super().__init__(num_quantiles=2)
        self.height = height

    def tabulate(self, feature):
        return feature.edges, self.height * np.arange(len(feature.edges) + 1), None


small = st.integers(-20, 20)


@given(st.lists(small, min_size=1, max_size=6), st.integers(0, 2**32), st.sampled_from("ilfd"))
def test_follows_its_formula(cuts, seed, dtype):
    cuts = np.sort(cuts) / 2
    rows, slopes = np.random.default_rng(seed).integers(-9, 9, (2, len(cuts) + 1, 2))
    x = np.arange(-12, 12, 0.5).astype(dtype)
    k = (cuts <= x[:, None]).sum(axis=1)
    expected = rows[k] + slopes[k] * (x - cuts[np.maximum(k - 1, 0)])[:, None]
    (definition,) = layers.Tabulated(cuts, rows, slopes).encodings()
    np.testing.assert_array_equal(definition(x), expected)


@pytest.mark.parametrize("run", runtimes.ALL)
def test_large_integers_keep_their_last_digits(run):
    layer = layers.Tabulated([2**60, 2**60 + 4], [0, 1, 9], [0, 0.5, 0])
    assert run(layer, 2**60 + np.array([-1, 0, 3, 4])).tolist() == [[0], [1], [2.5], [9]]


def test_nan_gives_zeros_and_infinity_stays_finite():
    output = layers.Tabulated([0], [[1, 1], [2, 2]], [[0, 1], [0, 1]])([np.nan, np.inf]).numpy()
    assert output.tolist() == [[0, 0], [2, np.float32(1e30)]]


@pytest.mark.both_keras
def test_a_subclass_is_fitted_by_adapt_or_from_a_vocabulary():
    layer = Steps(5)
    layer.adapt([[1, 10], [3, 30]])
    assert layer([[2, 19]]).numpy().tolist() == [[[5], [0]]]
    encoder = layers.FeatureEncoder(vocab.fit({"a": [1, 3]}, 2), {"a": Steps(7)})
    assert encoder({"a": [1, 2]}).numpy().tolist() == [[0], [7]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([2, 1], [0, 1, 2]), "`cuts` must be sorted"),
        (([1], [0, 1, 2]), "`rows` must have one more row"),
        (([1], [0, 1], [[0, 0], [0, 0]]), "`slopes` must have"),
        (([1], [0, np.nan]), "`rows` must be finite. Received nan"),
        (([1],), "both `cuts` and `rows`"),
    ],
)
def test_refuses_a_wrong_table(arguments, message):
    with pytest.raises(ValueError, match=message):
        layers.Tabulated(*arguments)


class Above(layers.Tabulated):
    def __init__(self, share, feature=None):
        self.share = share
        super().__init__(feature)

    def tabulate(self, feature):
        return [feature.max * self.share], [0, 1], None


@pytest.mark.both_keras
def test_a_subclass_with_arguments_of_its_own_is_cloned():
    layer = Above(0.5)
    layer.adapt([0, 10])
    clone = tf.keras.models.clone_model(tf.keras.Sequential([tf.keras.Input(()), layer]))
    assert clone(np.float32([4, 5])).numpy().tolist() == [[0], [1]]


def test_a_subclass_takes_an_entry_that_has_only_edges():
    assert Above(0.5, vocab.Feature([0, 10]))([4, 5]).numpy().tolist() == [[0], [1]]
