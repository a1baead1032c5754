import numpy as np
import pytest
import tensorflow as tf
from tf_agents import specs, trajectories

from tfops import agents, export, layers, runtime
from tfops.agents import networks

INPUTS = {
    "bins": tf.TensorSpec([], tf.float64),
    "free": tf.TensorSpec([1, 3], tf.int64),
    "id": tf.TensorSpec([], tf.int32),
    "pair": tf.TensorSpec([2], tf.float32),
    "raw": tf.TensorSpec([], tf.float32),
    "size": tf.TensorSpec([], tf.int64),
}


def test_every_kind_of_layer_and_the_mask_come_back(tmp_path):
    ops = {
        "bins": layers.PiecewiseLinear(with_missing=True),
        "id": layers.Discard(),
        "pair": layers.QuantileNormalize([[0, 1, 2], [3, 4]], with_sqrt=False),
        "raw": layers.Identity(),
        "size": layers.QuantileNormalize(ties="mid", preprocessing_fn="log1p"),
    }
    action = specs.BoundedTensorSpec((), tf.int32, 1, 3)
    vocab = {"bins": [0, 2, 5], "size": [1, 1, 4]}
    policy = agents.make_policy(INPUTS, action, vocab, hidden=(5, 4), ops=ops, mask="free")
    export.to_runtime(policy).save(tmp_path)
    random = np.random.default_rng(0)
    weights = random.normal(size=networks.get_parameters(policy).size)
    networks.set_parameters(policy, weights)
    loaded = agents.load_policy(tmp_path, parameters=weights)
    rows = {n: tf.cast(random.integers(6, size=(99, *s.shape)), s.dtype) for n, s in INPUTS.items()}
    step = trajectories.restart(rows, 99)
    np.testing.assert_array_equal(*(agents.network_of(p)(rows)[0] for p in (policy, loaded)))
    np.testing.assert_array_equal(policy.action(step).action, loaded.action(step).action)
    assert (agents.network_of(loaded).form.mask, loaded.action_spec) == ("free", action)


def test_an_export_comes_back_with_its_action_name_and_weights(cloned):
    loaded = agents.load_policy(cloned.directory)
    assert loaded.action_spec.name == "door"
    assert (
        networks.get_parameters(loaded).tolist() == networks.get_parameters(cloned.policy).tolist()
    )
    assert export.to_runtime(loaded).to_bytes() == runtime.load(cloned.directory).to_bytes()


def test_parameters_of_another_length_are_refused(cloned):
    with pytest.raises(ValueError, match=r"131 parameters.*\[2\]"):
        agents.load_policy(cloned.directory, parameters=[1.0, 2.0])


def test_what_cannot_be_rebuilt_is_refused_with_the_reason(tmp_path):
    inputs = {"id": INPUTS["id"], "size": INPUTS["size"]}
    policy = agents.make_policy(inputs, 2, {"id": [1], "size": [1]})
    export.to_runtime(policy, pinned={"id": 1}).save(tmp_path)
    with pytest.raises(ValueError, match="trainable policy. Feature 'id' was pinned"):
        agents.load_policy(tmp_path)
