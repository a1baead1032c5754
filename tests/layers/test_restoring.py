"""Every way to restore a model gives the saved model's answers, or is refused."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import layers

pytestmark = pytest.mark.both_keras

keras = tf.keras
IS_LEGACY = not hasattr(keras, "ops")
ROWS = {"x": np.float32([5, 15]), "y": np.float32([5, 15]), "w": np.array(["b", "a"], object)}


def model_of(numbers, words, frozen=()):
    ops = {"w": layers.Category(dim=1)}
    encoder = layers.FeatureEncoder(ops=ops, default=layers.LearnedBins(num_quantiles=2, dim=1))
    encoder.adapt({"x": numbers, "y": numbers, "w": words})
    for name in frozen:
        encoder.feature_layers[name].trainable = False
    return runtimes.model_of(encoder, ROWS, keras.layers.Dense(1))


def twin_of(frozen=()):
    return model_of([1, 2, 30], [*"ccd"], frozen)


def answers(model):
    return model(runtimes.tensors(model, ROWS)).numpy()


@pytest.fixture(scope="module")
def saved():
    model, random = model_of([0, 10, 20], [*"aab"]), np.random.default_rng(0)
    model.set_weights([random.normal(size=each.shape) for each in model.get_weights()])
    return model


def checkpoint(saved, twin, path):
    written = tf.train.Checkpoint(model=saved).write(str(path / "checkpoint"))
    tf.train.Checkpoint(model=twin).read(written).assert_consumed()


def weight_list(saved, twin, path):
    twin.set_weights(saved.get_weights())


def copied_arrays(saved, twin, path):
    twin.set_weights([np.array(each) for each in saved.get_weights()])


def pickled_list(saved, twin, path):
    twin.set_weights(pickle.loads(pickle.dumps(saved.get_weights())))


def layer_by_layer(saved, twin, path):
    for theirs, own in zip(saved.layers, twin.layers, strict=True):
        own.set_weights(theirs.get_weights())


def whole_h5(saved, twin, path):
    saved.save(str(path / "a.h5"))
    twin.load_weights(str(path / "a.h5"))


def whole_keras(saved, twin, path):
    saved.save(str(path / "a.keras"))
    twin.load_weights(str(path / "a.keras"))


def weights_file(saved, twin, path):
    saved.save_weights(str(path / "a.weights.h5"))
    twin.load_weights(str(path / "a.weights.h5"))


def legacy_saved_model(saved, twin, path):
    saved.save(str(path / "a"))
    twin.load_weights(str(path / "a")).expect_partial()


ROUTES = [checkpoint, weight_list, copied_arrays, pickled_list, layer_by_layer, whole_h5]
ROUTES += [whole_keras, weights_file, *([legacy_saved_model] if IS_LEGACY else [])]


@pytest.mark.parametrize("restore", ROUTES)
def test_a_twin_that_was_adapted_on_other_data_gives_the_saved_answers(saved, restore, tmp_path):
    twin = twin_of()
    restore(saved, twin, tmp_path)
    np.testing.assert_array_equal(answers(twin), answers(saved))


@pytest.mark.parametrize("restore", [checkpoint, weight_list, whole_h5])
def test_a_twin_whose_graphs_hold_other_edges_refuses(saved, restore, tmp_path):
    twin = twin_of()
    twin.predict_on_batch(runtimes.tensors(twin, ROWS))
    with pytest.raises(ValueError, match="edges do not match the saved ones"):
        restore(saved, twin, tmp_path)


@pytest.mark.parametrize("restore", [checkpoint, weight_list, layer_by_layer])
def test_a_layer_with_no_weights_gets_the_saved_edges(restore, tmp_path):
    saved, twin = (
        runtimes.model_of(layers.QuantileTransform(edges=edges), ROWS["x"])
        for edges in ([0, 10, 20], [0, 1, 2])
    )
    restore(saved, twin, tmp_path)
    assert twin(ROWS["x"]).numpy().tolist() == [0.25, 0.75]


def test_get_weights_gives_one_plain_array_for_each_weight(saved):
    assert [type(each) for each in saved.get_weights()] == [np.ndarray] * len(saved.weights)


@pytest.mark.parametrize("clone", [keras.models.clone_model, copy.deepcopy])
def test_a_clone_gives_the_saved_answers(saved, clone):
    twin = clone(saved)
    twin.set_weights(saved.get_weights())
    np.testing.assert_array_equal(answers(twin), answers(saved))


def test_a_saved_model_has_the_learned_rows_and_refuses_those_for_other_edges(saved, tmp_path):
    module = tf.Module()
    module.model = saved
    module.serve = tf.function(saved, input_signature=[runtimes.specs(ROWS)])
    tf.saved_model.save(module, str(tmp_path / "model"))
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(loaded.serve(ROWS), answers(saved), rtol=1e-5)
    other = tf.train.Checkpoint(model=twin_of()).write(str(tmp_path / "other"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="adapted on other data"):
        tf.train.Checkpoint(model=loaded.model).read(other).expect_partial()


@pytest.mark.parametrize("frozen", ["x", "xyw"])
def test_a_weights_file_loads_whichever_features_are_frozen(saved, frozen, tmp_path):
    twin, back = twin_of(frozen), twin_of()
    weights_file(saved, twin, tmp_path)
    weights_file(twin, back, tmp_path)
    for model in twin, back:
        np.testing.assert_allclose(answers(model), answers(saved), rtol=1e-5)


@pytest.mark.parametrize("restore", [checkpoint, weight_list])
def test_variables_that_hold_other_features_are_refused(restore, tmp_path):
    with pytest.raises(ValueError, match=r"had the features \['x'\] frozen"):
        restore(twin_of("x"), twin_of("y"), tmp_path)


@pytest.mark.parametrize("file", ["a.keras", "a.h5"])
@pytest.mark.parametrize(
    "make", [lambda: layers.LearnedBins([0, 20], dim=1), lambda: keras.layers.Dense(1)]
)
def test_one_layer_under_two_names_loads_still_shared(make, file, tmp_path):
    rows, layer = {"x": ROWS["x"], "y": ROWS["x"][::-1]}, make()
    model = runtimes.model_of(layers.FeatureEncoder(ops={"x": layer, "y": layer}), rows)
    model.save(str(tmp_path / file))
    loaded = keras.models.load_model(str(tmp_path / file))
    found = loaded.layers[-1].feature_layers
    assert found["x"] is found["y"]
    np.testing.assert_array_equal(loaded(dict(rows)), model(dict(rows)))


@pytest.mark.parametrize("file", ["a.keras", "a.h5"])
@pytest.mark.parametrize(
    "make", [lambda: layers.LearnedBins([0, 20], dim=1), lambda: keras.layers.Dense(1)]
)
def test_one_layer_in_two_encoders_loads(make, file, tmp_path):
    rows, layer = {"x": ROWS["x"], "y": ROWS["x"][::-1]}, make()
    inputs = {name: keras.Input((), name=name) for name in rows}
    parts = [layers.FeatureEncoder(ops={name: layer})({name: inputs[name]}) for name in rows]
    model = keras.Model(inputs, keras.layers.Concatenate()(parts))
    model.save(str(tmp_path / file))
    loaded = keras.models.load_model(str(tmp_path / file))
    np.testing.assert_array_equal(loaded(dict(rows)), model(dict(rows)))
    if file == "a.keras":
        assert loaded.layers[-3].feature_layers["x"] is loaded.layers[-2].feature_layers["y"]


def test_two_equal_layers_with_one_name_keep_their_own_weights(tmp_path):
    inputs = {"x": keras.Input((), name="x")}
    twins = [layers.LearnedBins([0, 20], dim=1, name="bins") for _ in range(2)]
    parts = [layers.FeatureEncoder(ops={"x": each})(inputs) for each in twins]
    model, rows = keras.Model(inputs, keras.layers.Concatenate()(parts)), {"x": ROWS["x"]}
    model.save(str(tmp_path / "a.keras"))
    found = keras.models.load_model(str(tmp_path / "a.keras"))(dict(rows)).numpy()
    assert (found == model(dict(rows)).numpy()).all() and found[0, 0] != found[0, 1]


@pytest.mark.skipif(not IS_LEGACY, reason="TF-Agents needs legacy Keras.")
def test_a_dqn_agent_keeps_its_edges_in_a_checkpointer_and_its_target_network_follows(tmp_path):
    from tf_agents.agents.dqn.dqn_agent import DqnAgent
    from tf_agents.networks.q_network import QNetwork
    from tf_agents.specs import BoundedTensorSpec
    from tf_agents.trajectories import time_step
    from tf_agents.utils import common

    def agent_of(edges):
        spec, actions = {"x": tf.TensorSpec([], tf.float32)}, BoundedTensorSpec([], tf.int32, 0, 1)
        encoder = layers.FeatureEncoder({"x": edges}, default=layers.LearnedBins(dim=2))
        network = QNetwork(spec, actions, preprocessing_combiner=encoder, fc_layer_params=())
        return DqnAgent(time_step.time_step_spec(spec), actions, network, None)

    saved, twin, rows = agent_of([0, 10, 20]), agent_of([1, 2, 3]), {"x": ROWS["x"]}
    common.Checkpointer(str(tmp_path), agent=saved).save(0)
    common.Checkpointer(str(tmp_path), agent=twin).initialize_or_restore()
    network, target = twin._q_network, twin._target_q_network
    np.testing.assert_array_equal(network(rows)[0], saved._q_network(rows)[0])
    common.soft_variables_update(network.variables, target.variables, tau=1 - 1e-7)
    np.testing.assert_allclose(target(rows)[0], network(rows)[0], atol=1e-6)
