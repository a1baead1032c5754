"""Keras layers in `ops` learn, and come back from an export."""

import numpy as np
import pytest
import tensorflow as tf
from tf_keras.src import backend

from tfops import agents, export, layers, runtime
from tfops.agents import networks

keras = tf.keras.layers
ANSWERS = np.random.default_rng(0).integers(2, size=200)


class Quiz:
    """One question an episode. Its ID says nothing of the answer, except by heart."""

    num_actions = 2

    def reset(self, *, seed=None, options=None):
        self.id = np.random.default_rng(seed).integers(16)
        return {"id": self.id, "parity": self.id % 2}, {}

    def step(self, action):
        return None, float(action == ANSWERS[self.id]), True, False, {}


def test_cloning_learns_200_ids_by_heart_and_the_export_opens(tmp_path):
    ids = np.arange(4000) % 200
    ops = {"id": keras.Embedding(200, 8), "day": keras.CategoryEncoding(7, "one_hot")}
    traces = {"id": ids, "day": np.arange(4000) % 7, "go": ANSWERS[ids]}
    result = agents.clone(traces, tmp_path, action="go", ops=ops, epochs=8)
    rows = {"id": np.arange(200), "day": np.arange(200) % 7}
    assert result.score == 1 and (runtime.load(result.directory)(rows) == ANSWERS).all()
    assert (result.directory / "model.tflite").exists()
    logits = agents.network_of(agents.load_policy(result.directory))(rows)[0]
    assert (np.argmax(logits, -1) == ANSWERS).all()


def test_ppo_trains_an_embedding_and_resumes_with_the_same_layer(tmp_path):
    ops = {"id": keras.Embedding(16, 4), "parity": keras.CategoryEncoding(2, "one_hot")}
    settings = {"ops": ops, "min_steps": 512, "learning_rate": 0.01, "validation_episodes": 100}
    agents.train_ppo(Quiz, tmp_path, iterations=0, export=False, **settings)
    before = ops["id"].get_weights()[0]
    ops["id"].set_weights([before + 1])
    result = agents.train_ppo(Quiz, tmp_path, iterations=6, export=False, **settings)
    assert result.score == 1 and 0.02 < abs(ops["id"].get_weights()[0] - before).max() < 0.9


@pytest.mark.parametrize(
    ("spec", "layer"),
    [
        (tf.TensorSpec([3]), lambda: keras.Dense(4, "tanh")),
        (tf.TensorSpec([2]), lambda: layers.LearnedBins([0, 1, 3])),
        (tf.TensorSpec([], tf.int64), lambda: layers.Category([1, 4], dim=2)),
        (tf.TensorSpec([], tf.int64), lambda: layers.Category(range(99))),
        (tf.TensorSpec([3]), keras.LayerNormalization),
        (tf.TensorSpec([3]), lambda: tf.keras.Sequential([keras.Dense(2), keras.Dropout(0.5)])),
        (tf.TensorSpec([3], tf.int64), lambda: keras.CategoryEncoding(5, "count")),
        (
            tf.TensorSpec([2], tf.int64),
            lambda: tf.keras.Sequential(
                [keras.IntegerLookup(vocabulary=[4, 1]), keras.Embedding(3, 2)]
            ),
        ),
    ],
)
def test_a_loaded_policy_has_the_same_scores_and_gradients(spec, layer, tmp_path):
    policy = agents.make_policy({"x": spec}, 3, None, hidden=4, ops={"x": layer()})
    random = np.random.default_rng(0)
    networks.set_parameters(policy, random.normal(size=networks.get_parameters(policy).size))
    export.to_runtime(policy).save(tmp_path)
    rows = {"x": tf.cast(random.integers(5, size=(9, *spec.shape)), spec.dtype)}

    def scores_and_gradients(network):
        with tf.GradientTape() as tape:
            scores, _ = network(rows)
        found = [scores, *tape.gradient(scores, network.trainable_variables)]
        return np.concatenate([np.ravel(tf.convert_to_tensor(each)) for each in found])

    loaded = agents.load_policy(tmp_path)
    both = [agents.network_of(each) for each in (policy, loaded)]
    np.testing.assert_allclose(export.to_runtime(loaded).logits(rows), both[0](rows)[0], 1e-3, 1e-3)
    np.testing.assert_allclose(*map(scores_and_gradients, both), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("layer", [lambda: keras.Embedding(3, 2), lambda: layers.Category([1], 2)])
def test_the_seed_decides_a_layers_first_weights(layer, monkeypatch):
    # Another test may have called `set_random_seed`, whose sequence then wins.
    monkeypatch.setattr(backend._SEED_GENERATOR, "generator", None, raising=False)

    def first(seed):
        spec, ops = {"id": tf.TensorSpec([], tf.int64)}, {"id": layer()}
        return networks.get_parameters(agents.make_policy(spec, 2, None, ops=ops, seed=seed))[:6]

    assert first(1).tolist() == first(1).tolist() != first(2).tolist()


def test_layers_that_lack_their_statistics_are_adapted(tmp_path):
    ops = {"id": layers.Category(), "x": keras.Normalization(axis=None)}
    traces = {"id": [7, 7, 9, 7], "x": [10.0, 30, 10, 30], "go": [0, 1, 0, 1]}
    settings = {"validation_traces": traces, "epochs": 1, "export": False}
    result = agents.clone(traces, tmp_path, action="go", ops=ops, **settings)
    columns = agents.network_of(result.policy).layers[0]({"id": [9], "x": [40.0]})
    assert np.ravel(columns).tolist() == [0, 0, 0, 1, 2]


def test_an_id_that_the_embedding_lacks_is_named(tmp_path):
    traces, ops = {"id": [0, 1, 7], "go": [0, 1, 0]}, {"id": keras.Embedding(2, 2)}
    with pytest.raises(ValueError, match="'id' must be from 0 to 1.*Received 7"):
        agents.clone(traces, tmp_path, action="go", ops=ops)
