"""One row takes a path of its own, which must give what the layers give."""

import numpy as np
import pytest
import tensorflow as tf

from tfops import export, layers
from tfops.envs.actions import Actions
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Network
from tfops.envs.spaces import Reading

keras = tf.keras
EDGES = [-3, 0.7, 0.7, 2, 5, 2**40]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_every_kind_of_table_gives_the_layers_columns(dtype):
    ops = {
        "bins": layers.LearnedBins(EDGES),
        "code": layers.Category([5, 2]),
        "plain": layers.Identity(),
        "ramps": layers.PiecewiseLinear(EDGES),
        "rank": layers.QuantileNormalize(EDGES[:-1]),
        "smooth": layers.QuantileTransform(edges=EDGES),
        "unused": layers.Discard(),
    }
    if dtype == "int64":
        ops["date"] = layers.Calendar({"edges": [0, 2**31], "cycles": ["week", "day"]})
        values = np.array([-(2**63), -4, -3, 0, 1, 2, 5, 6, 90_000, 2**40, 2**63 - 1])
    else:
        values = np.array([-np.inf, -3, 0, 0.7, 0.71, 2, 5, 2**40, 1e30, np.inf, np.nan], dtype)
    inputs = {name: keras.Input([], dtype=dtype) for name in ops}
    model = keras.Model(inputs, layers.FeatureEncoder(ops=ops)(inputs))
    policy = export.to_runtime(model)
    found = [policy(dict.fromkeys(ops, value)) for value in values]
    np.testing.assert_allclose(found, model(dict.fromkeys(ops, values)), rtol=1e-5, atol=1e-6)


def test_a_value_on_two_ties_that_float32_merges_is_ranked_as_in_a_batch():
    network = Network.of({"x": Reading((), np.dtype("f4"))}, Actions(2), encoding="centred")
    near = 0.7 + 1e-12
    encoder = nodes.build_encoder(network, {"x": [0, 0.7, 0.7, near, near, 1, 2]})
    values = np.float32([0, 0.7, 1, 2])
    one_by_one = np.ravel([encoder({"x": value}) for value in values])
    np.testing.assert_allclose(one_by_one, encoder({"x": values}).ravel(), rtol=1e-6)
    # The ends count twice, so there are eight steps. 0.7 ends the first tie, and the ends are ties.
    np.testing.assert_allclose(one_by_one, (np.array([0.5, 3, 6, 7.5]) / 8 - 0.5) * 12**0.5, 1e-6)


def test_values_that_are_made_from_parameters_alone_follow_them():
    class Doubled(keras.layers.Dense):
        def call(self, x):
            return tf.matmul(x, self.kernel * 2)

    x = keras.Input([1])
    policy = export.to_runtime(keras.Model(x, Doubled(1, use_bias=False)(x)))
    for weight in (3, 5):
        policy.parameters[0] = weight
        assert policy([10.0]).tolist() == [20 * weight]


def test_an_index_out_of_range_is_refused():
    x = keras.Input([], dtype="int32")
    policy = export.to_runtime(keras.Model(x, keras.layers.Embedding(3, 2)(x)))
    for index in (-1, 3):
        with pytest.raises(ValueError, match=f"indices from 0 to 2. Received {index}"):
            policy(np.int32(index))
