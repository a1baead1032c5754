import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tfops import agents, export, runtime

NO_ACTION = "The mask 'free' must allow an action. Received all zeros"


def test_a_mask_of_zeros_is_refused_by_the_runtime_and_gives_the_graphs_first_action(tmp_path):
    specs = {"size": tf.TensorSpec([1], tf.int64), "free": tf.TensorSpec([3], tf.int64)}
    agents.PolicySaver(agents.make_policy(specs, 3, {"size": [1, 5]}, mask="free")).save(tmp_path)
    policy = runtime.load(tmp_path)
    assert policy.mask == "free"
    assert policy.act({"size": 2, "free": [0, 0, 1]}) == 2
    with pytest.raises(ValueError, match=NO_ACTION):
        policy.act({"size": 2, "free": [0, 0, 0]})
    with pytest.raises(ValueError, match=f"{NO_ACTION} in row 1"):
        policy({"size": [2, 2], "free": [[0, 1, 0], [0, 0, 0]]})
    with pytest.raises(ValueError, match=NO_ACTION):
        policy.bind(["size", "free"])([2, 0, 0, 0])

    row = {"size": np.int64([[2]]), "free": np.int64([[0, 0, 0]]), "step_type": np.int32([0])}
    row |= {"reward": np.float32([0]), "discount": np.float32([0])}
    lite = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()
    for run in (tf.saved_model.load(tmp_path).signatures["action"], lite):
        assert [int(action[0]) for action in run(**row).values()] == [0]


def test_each_choice_needs_an_action_of_its_own():
    class Choose(tf.keras.layers.Layer):
        def call(self, x):
            scores = tf.where(x["free"], x["scores"], tf.float32.min)
            return tf.stack([tf.argmax(part, 1) for part in tf.split(scores, [2, 3], 1)], 1)

    inputs = {"scores": tf.TensorSpec([None, 5]), "free": tf.TensorSpec([None, 5], tf.bool)}
    policy = export.to_runtime(Choose(), inputs=inputs)
    assert policy({"scores": [1, 2, 3, 4, 5], "free": [1, 0, 1, 1, 0]}).tolist() == [0, 1]
    with pytest.raises(ValueError, match=NO_ACTION):
        policy({"scores": [1, 2, 3, 4, 5], "free": [1, 1, 0, 0, 0]})
