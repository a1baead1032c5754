import numpy as np
import pytest
import tensorflow as tf
from tf_agents import specs, trajectories
from tf_agents.networks import actor_distribution_network

from tfops import agents, layers
from tfops.agents import networks

SIZE = {"size": tf.TensorSpec([], tf.int64)}
EDGES = {"size": [2, 2, 2, 3, 4, 5, 8, 16, 51], "unused": [1]}


def act(policy, **features):
    observation = {name: tf.constant(np.array(rows)) for name, rows in features.items()}
    rows = len(next(iter(features.values())))
    return policy.action(trajectories.restart(observation, rows)).action.numpy().tolist()


@pytest.mark.parametrize(
    ("encoding", "columns"),
    [
        ("quantile", [0.777778, 0.604938, 0.881917, -0.155671]),
        ("zscore", [-0.155671]),
        ("piecewise", [1, 1, 1, 1, 0, 0]),
        ("raw", [8]),
    ],
)
def test_each_encoding_gives_its_columns_for_the_specs_features_alone(encoding, columns):
    encoder = agents.make_encoder(SIZE, EDGES, encoding=encoding)
    np.testing.assert_allclose(encoder({"size": [8]}), [columns], atol=1e-6)


def test_the_seed_decides_the_weights():
    first, other, again = (
        networks.get_parameters(agents.make_policy(SIZE, 2, EDGES, hidden=3, seed=seed)).tolist()
        for seed in (1, 2, 1)
    )
    assert first == again != other and len(first) == (4 * 3 + 3) + (3 * 2 + 2)


def test_the_policy_takes_the_best_allowed_action_counted_from_the_specs_minimum():
    inputs = {"size": specs.ArraySpec((), np.int64), "free": specs.ArraySpec((1, 3), bool)}
    action = specs.BoundedArraySpec((), np.int32, -1, 1)
    policy = agents.make_policy(inputs, action, {}, hidden=(), encoding="raw", mask="free")
    networks.set_parameters(policy, np.array([1, 2, 3, 0, 0, 0]))
    free = np.array([[[1, 1, 1]], [[1, 1, 0]], [[1, 1, 1]]], bool)
    assert act(policy, size=[1, 1, -1], free=free) == [1, 0, -1]


def test_the_network_takes_a_time_axis_and_gives_gradients():
    network = agents.network_of(agents.make_policy(SIZE, 2, EDGES))
    steps = tf.constant([[2, 8, 60], [3, 4, 5]], tf.int64)
    with tf.GradientTape() as tape:
        logits, _ = network({"size": steps})
    flat, _ = network({"size": tf.reshape(steps, [-1])})
    np.testing.assert_allclose(logits, tf.reshape(flat, [2, 3, 2]), atol=1e-7)
    assert all(g is not None for g in tape.gradient(logits, network.trainable_variables))


def test_an_encoder_is_the_preprocessing_of_tf_agents_own_networks():
    inputs = {**SIZE, "load": tf.TensorSpec([2], tf.float32)}
    encoder = agents.make_encoder(inputs, EDGES, ops={"load": layers.Identity()})
    network = actor_distribution_network.ActorDistributionNetwork(
        inputs, specs.BoundedTensorSpec((), tf.int64, 0, 2), preprocessing_combiner=encoder
    )
    observation = {"size": tf.ones([5, 7], tf.int64), "load": tf.ones([5, 7, 2])}
    distribution, _ = network(observation, tf.ones([5, 7], tf.int32), ())
    assert distribution.logits.shape == (5, 7, 3)
    assert network.trainable_variables[0].shape[0] == 2 + 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vocab": {"sizes": [1]}}, "'size' is not in the vocabulary. The nearest is 'sizes'"),
        ({"ops": {"sise": layers.Discard()}}, "`ops` names 'sise'.*nearest is 'size'"),
        ({"mask": "size"}, "'size' must have a value for each of 2 actions"),
        ({"encoding": "rank"}, "one of 'quantile', .*. Received 'rank'"),
        ({"hidden": (8, 0)}, "`hidden` must be a whole number, 1 or more. Received 0"),
        ({"observation_spec": SIZE["size"]}, "must be a dict"),
        ({"observation_spec": {"size": tf.TensorSpec([None])}}, "'size' needs one spec of known"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        agents.make_policy(**{"observation_spec": SIZE, "action_spec": 2, "vocab": EDGES, **change})
