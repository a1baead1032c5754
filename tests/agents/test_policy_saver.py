import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tf_agents import networks, policies, specs, trajectories
from tf_agents.agents.sac import tanh_normal_projection_network
from tf_agents.utils import tensor_normalizer

from tfops import agents, export, layers, runtime
from tfops.export import llvm_rules
from tfops.runtime import manifest

RANDOM = np.random.default_rng(0)
EDGES = {"callee_users": [1, 1, 2, 5, 30], "edge_count": [2, 8, 16, 51], "threshold": [5, 225]}
OBSERVATION = {name: tf.TensorSpec([1], tf.int64) for name in [*EDGES, "unused"]}
ROWS = {name: RANDOM.integers(0, 60, (200, 1)) for name in OBSERVATION}


def shaken(policy):
    for variable in policy.trainable_variables:
        variable.assign(RANDOM.normal(size=variable.shape) * (variable.shape.rank == 2))
    return policy


def actions(policy, rows):
    count = len(next(iter(rows.values())))
    return policy.action(
        trajectories.restart(tf.nest.map_structure(tf.constant, rows), count)
    ).action.numpy()


@pytest.fixture(scope="module")
def policy():
    action = specs.BoundedTensorSpec((), tf.int32, 0, 1)
    encoder = layers.FeatureEncoder(EDGES, {"unused": layers.Discard()})
    network = networks.q_network.QNetwork(
        OBSERVATION, action, preprocessing_combiner=encoder, fc_layer_params=(8,)
    )
    scores = policies.q_policy.QPolicy(trajectories.time_step_spec(OBSERVATION), action, network)
    logits, _ = shaken(network)({**ROWS, "threshold": np.full((200, 1), 5)})
    network.variables[-1].assign(
        [np.quantile(logits[:, 1] - logits[:, 0], 0.5001), 0]
    )  # Half each.
    return policies.greedy_policy.GreedyPolicy(scores)


@pytest.fixture(scope="module")
def saved(policy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    report = agents.PolicySaver(policy, pinned={"threshold": 5}).save(folder, data=ROWS)
    assert {result.status for result in report.runtimes.values()} == {"ok"}
    return folder


@pytest.fixture(scope="module")
def expected(policy):
    chosen = actions(policy, {**ROWS, "threshold": np.full((200, 1), 5)})
    assert set(chosen) == {0, 1}
    return chosen.tolist()


def test_tflite_bound_by_name_as_llvm_does_gives_the_policys_actions(saved, expected):
    interpreter = Interpreter(str(saved / "model.tflite"))
    interpreter.allocate_tensors()
    inputs = {each["name"]: each["index"] for each in interpreter.get_input_details()}
    assert inputs.keys() == {f"action_{n}:0" for n in [*ROWS, "step_type", "reward", "discount"]}
    (entry,) = json.loads((saved / "output_spec.json").read_text())
    spec, (output,) = entry["tensor_spec"], interpreter.get_output_details()
    assert (entry["logging_name"], spec["type"], spec["shape"]) == (
        "inlining_decision",
        "int64_t",
        [1],
    )
    assert output["name"] == f"{spec['name']}:{spec['port']}"
    chosen = []
    for row in range(200):
        for name, values in ROWS.items():
            interpreter.set_tensor(inputs[f"action_{name}:0"], values[row : row + 1])
        interpreter.invoke()
        chosen.append(interpreter.get_tensor(output["index"]).item())
    assert chosen == expected


def test_the_runtime_gives_the_policys_actions(saved, policy, expected):
    loaded = runtime.load(saved)
    decide = loaded.bind(ROWS)
    assert loaded(ROWS).tolist() == expected
    assert [decide(row) for row in np.hstack(list(ROWS.values()))] == expected
    np.testing.assert_array_equal(
        loaded.parameters, np.concatenate([v.numpy().ravel() for v in policy.variables()])
    )


def test_the_saved_model_runs_with_tensorflow_alone(saved, expected):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["tfops", "tf_agents", "tensorflow_probability"]))
import tensorflow as tf
action = tf.saved_model.load(sys.argv[1], tags=["serve"]).signatures["action"]
rest = dict(step_type=tf.constant([0]), reward=tf.constant([0.0]), discount=tf.constant([0.0]))
for row in {[{name: values[at].item() for name, values in ROWS.items()} for at in range(20)]}:
    features = {{name: tf.constant([[value]], tf.int64) for name, value in row.items()}}
    print(int(action(**features, **rest)["inlining_decision"][0]))
"""
    run = subprocess.run([sys.executable, "-c", script, saved], capture_output=True, text=True)
    assert list(map(int, run.stdout.split())) == expected[:20], run.stderr


def test_specialize_takes_a_policy(policy, expected):
    rows = {name: tf.TensorSpec([None, 1], tf.int64) for name in ROWS}
    function = export.specialize(policy, {**rows, "threshold": 5})
    given = {name: tf.constant(values) for name, values in ROWS.items() if name != "threshold"}
    assert function(given).numpy().tolist() == expected


def edited_spec(**changes):
    return lambda entries: [{**entries[0], "tensor_spec": entries[0]["tensor_spec"] | changes}]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (edited_spec(port=1), "LLVM would silently take output 0"),
        (edited_spec(type="int32_t"), "is int32_t[1], and it is int64_t[1]"),
        (edited_spec(shape=[2]), "is int64_t[2], and it is int64_t[1]"),
        (edited_spec(type="int64"), "which LLVM cannot log"),
        (lambda entries: [{**entries[0], "logging_name": "action"}], "must be 'inlining_decision'"),
        (lambda entries: entries[0], "must be a list of objects"),
    ],
)
def test_an_output_spec_that_llvm_would_misread_is_named(saved, tmp_path, edit, message):
    shutil.copy(saved / "model.tflite", tmp_path)
    entries = json.loads((saved / "output_spec.json").read_text())
    (tmp_path / "output_spec.json").write_text(json.dumps(edit(entries)))
    (violation,) = llvm_rules.violations(tmp_path, manifest.read(saved))
    assert message in violation


def test_an_input_that_llvm_does_not_feed_is_named(saved):
    contents = manifest.read(saved)
    contents.inputs[0]["key"] = "callee_uses"
    assert list(llvm_rules.violations(saved, contents)) == [
        "model.tflite has no input 'action_callee_uses:0'.",
        "model.tflite has the input 'action_callee_users:0', which LLVM does not feed.",
    ]


@pytest.mark.skipif(not shutil.which("c++"), reason="the release path needs a C++ compiler")
def test_the_release_path_agrees_and_a_wrong_output_name_is_the_only_problem(saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "policy")
    spec = folder / "output_spec.json"
    spec.write_text(json.dumps(edited_spec(name="Decision")(json.loads(spec.read_text()))))
    report = export.verify(folder, aot=True)
    assert report.runtimes["AOT"].status == "ok", str(report)
    assert [(p.runtime, "'Decision:0'" in p.message) for p in report.problems] == [
        ("LLVM rules", True)
    ]


def test_a_sampling_eviction_policy_is_saved_as_its_best_allowed_action(tmp_path):
    observation = {
        "mask": tf.TensorSpec([1, 33], tf.int64),
        "use_def_density": tf.TensorSpec([1, 33], tf.float32),
        "progress": tf.TensorSpec([1], tf.float32),
    }
    action = specs.BoundedTensorSpec((), tf.int64, 0, 32, "index_to_evict")
    encoder = layers.FeatureEncoder(
        {"use_def_density": [0, 0.3, 0.7], "progress": [0.5]}, {"mask": layers.Discard()}
    )
    network = networks.actor_distribution_network.ActorDistributionNetwork(
        observation, action, preprocessing_combiner=encoder, fc_layer_params=(8,)
    )
    sampling = policies.actor_policy.ActorPolicy(
        trajectories.time_step_spec(observation),
        action,
        network,
        observation_and_action_constraint_splitter=lambda x: (x, x["mask"][:, 0]),
    )
    rows = {
        name: RANDOM.random((50, *spec.shape), np.float32) for name, spec in observation.items()
    }
    rows["mask"] = (rows["mask"] < 0.3).astype(np.int64)
    rows["use_def_density"][:, :, ::3] = np.nan
    with pytest.raises(ValueError, match="it is random. Wrap the policy in GreedyPolicy"):
        export.to_runtime(shaken(sampling))
    assert agents.PolicySaver(sampling).save(tmp_path, data=rows).ok
    best = actions(policies.greedy_policy.GreedyPolicy(sampling), rows)
    layout = [(name, spec.dtype.name, spec.shape.as_list()) for name, spec in observation.items()]
    decide = runtime.load(tmp_path).bind(layout)
    chosen = [decide(b"".join(x[row].tobytes() for x in rows.values())) for row in range(50)]
    assert chosen == best.tolist()
    assert rows["mask"][np.arange(50), 0, chosen].all()


def test_the_runtime_follows_a_normalizer_and_continuous_actions():
    observation = tf.TensorSpec([4], tf.float32)
    action = specs.BoundedTensorSpec([2], tf.float32, -2, 3)
    network = networks.actor_distribution_network.ActorDistributionNetwork(
        observation, action, fc_layer_params=(5,)
    )
    normalizer = tensor_normalizer.StreamingTensorNormalizer(observation)
    rows = RANDOM.normal(3, 9, (20, 4)).astype(np.float32)
    normalizer.update(tf.constant(rows))
    sampling = policies.actor_policy.ActorPolicy(
        trajectories.time_step_spec(observation), action, network, observation_normalizer=normalizer
    )
    greedy = policies.greedy_policy.GreedyPolicy(sampling)
    wanted = greedy.action(trajectories.restart(tf.constant(rows), 20)).action
    np.testing.assert_allclose(export.to_runtime(greedy)(rows), wanted, rtol=1e-5, atol=1e-6)


def test_actions_need_not_start_at_zero():
    action = specs.BoundedTensorSpec((), tf.int64, 3, 5)
    made = shaken(agents.make_policy(OBSERVATION, action, {**EDGES, "unused": [0]}))
    converted = export.to_runtime(made)
    np.testing.assert_array_equal(converted(ROWS), actions(made, ROWS))


def test_the_report_says_which_of_llvms_modes_can_load_the_policy(saved):
    report = export.verify(saved)
    assert report.ok
    # Only development mode minds an input that the policy does not read.
    assert report.llvm_modes == {
        "development": "it does not feed 'unused'",
        "release": "",
        "interactive": "",
    }
    assert "development mode cannot load this policy: it does not feed 'unused'." in str(report)
    assert report.runtimes["LLVM rules"].note == "The modes that can load it: release, interactive."


def test_categories_in_ops_run_in_every_runtime(tmp_path):
    observation = {
        "kind": tf.TensorSpec([1], tf.int64),
        "id": tf.TensorSpec([1], tf.int64),
        "word": tf.TensorSpec([1], tf.string),
    }
    ops = {
        "kind": tf.keras.layers.CategoryEncoding(3, output_mode="one_hot"),
        "id": tf.keras.layers.IntegerLookup(vocabulary=[7, 2**40], output_mode="one_hot"),
        "word": tf.keras.layers.StringLookup(vocabulary=["größe"], output_mode="one_hot"),
    }
    made = shaken(agents.make_policy(observation, 5, {}, ops=ops))
    report = agents.PolicySaver(made).save(tmp_path)
    assert report.skipped.keys() == {"XLA"}
    rows = {
        "kind": [[0], [2], [1]],
        "id": np.array([[7], [8], [2**40]]),
        "word": [["größe"], [""], ["x"]],
    }
    np.testing.assert_array_equal(
        runtime.load(tmp_path)(rows), actions(made, {n: np.array(x) for n, x in rows.items()})
    )


def test_every_kind_of_action_is_checked_in_every_runtime_and_stays_in_bounds(tmp_path):
    observation = tf.TensorSpec([3], tf.float32)
    action = {
        "clipped": specs.BoundedTensorSpec([2], tf.float32, [-2, 0], [2, 100]),
        "squashed": specs.BoundedTensorSpec([3], tf.float32, -1, 3),
        "several": specs.BoundedTensorSpec([2], tf.int32, 0, 3),
        "one": specs.BoundedTensorSpec([], tf.int64, 0, 2),
    }

    def projection(spec):
        if spec.shape == [3]:
            return tanh_normal_projection_network.TanhNormalProjectionNetwork(spec)
        return networks.normal_projection_network.NormalProjectionNetwork(spec, mean_transform=None)

    network = networks.actor_distribution_network.ActorDistributionNetwork(
        observation, action, fc_layer_params=(5,), continuous_projection_net=projection
    )
    sampling = policies.actor_policy.ActorPolicy(
        trajectories.time_step_spec(observation), action, network
    )
    greedy = policies.greedy_policy.GreedyPolicy(shaken(sampling))
    assert not agents.PolicySaver(greedy).save(tmp_path).skipped
    rows = RANDOM.normal(0, 30, (50, 3)).astype(np.float32)
    wanted, got = greedy.action(trajectories.restart(rows, 50)).action, runtime.load(tmp_path)(rows)
    for name, spec in action.items():
        np.testing.assert_allclose(got[name], wanted[name], rtol=1e-4, atol=1e-4)
        assert (spec.minimum <= got[name]).all() and (got[name] <= spec.maximum).all()
    assert np.abs(got["clipped"][:, 0]).max() == 2


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    """A policy with memory, its export, an episode, and the actions that TF-Agents takes in it."""
    observation, action = (
        {"x": tf.TensorSpec([2], tf.float32)},
        specs.BoundedTensorSpec((), tf.int32, 0, 3),
    )
    network = networks.actor_distribution_rnn_network.ActorDistributionRnnNetwork(
        observation,
        action,
        preprocessing_combiner=layers.FeatureEncoder({"x": [-1, 0, 1]}),
        input_fc_layer_params=(),
        lstm_size=(4, 3),
        output_fc_layer_params=(),
    )
    sampling = policies.actor_policy.ActorPolicy(
        trajectories.time_step_spec(observation), action, network
    )
    greedy = policies.greedy_policy.GreedyPolicy(shaken(sampling))
    episode, folder = (
        RANDOM.normal(size=(20, 2)).astype(np.float32),
        tmp_path_factory.mktemp("lstm"),
    )
    assert not agents.PolicySaver(greedy).save(folder, data={"x": episode}).skipped
    return folder, episode, played(greedy, greedy.get_initial_state(1), episode)


def played(policy, state, episode):
    chosen = []
    for at, x in enumerate(episode):
        step = trajectories.restart({"x": tf.constant(x[None])}, 1)
        action, state, _ = policy.action(step._replace(step_type=tf.constant([min(at, 1)])), state)
        chosen.append(int(action[0]))
    return chosen


def test_a_policy_with_state_takes_the_same_actions_in_every_runtime(recurrent):
    folder, episode, wanted = recurrent
    saved = tf.saved_model.load(folder)
    assert played(saved, saved.get_initial_state(), episode) == wanted
    loaded = runtime.load(folder)
    assert list(loaded.inputs) == ["x"]
    assert [loaded.step({"x": x})[0] for x in episode] != wanted  # So the memory matters.
    for decide in (loaded, loaded.act, loaded):
        loaded.reset()
        assert [decide({"x": x}) for x in episode] == wanted
    with pytest.raises(ValueError, match="Call `reset` before a new batch"):
        loaded({"x": episode})


def test_a_runtime_that_carries_the_wrong_state_is_caught(recurrent, tmp_path):
    folder = shutil.copytree(recurrent[0], tmp_path / "policy")
    description = runtime.load(folder).description
    # Wrong only from the second step on, since the first state is zero.
    h, c = (
        n for n in description["nodes"] if n.get("name") in ("policy_state_0", "policy_state_1")
    )
    h["name"], c["name"] = c["name"], h["name"]
    runtime.Policy(description).save(folder)
    assert {problem.runtime for problem in export.verify(folder).problems} == {"NumPy"}


def test_what_cannot_be_saved_is_refused():
    vector = tf.TensorSpec([2], tf.float32)
    with pytest.raises(ValueError, match="cannot be called 'reward'"):
        agents.PolicySaver(agents.make_policy({"reward": vector}, 2, {"reward": [0]}))
    with pytest.raises(ValueError, match="tfops.export.save"):
        agents.PolicySaver(tf.keras.layers.Dense(1))
