"""Real layers and policies in C and ONNX, also on a microcontroller and as WebAssembly."""

import dataclasses
import json
import subprocess

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from tf_agents import networks, policies, specs, trajectories

from tests.codegen import building
from tests.codegen.building import FORMS, STRICT
from tests.layers import runtimes
from tests.layers.test_conformance import TABLE
from tfops import agents, export, layers
from tfops.codegen import program
from tfops.codegen.c import spelling

RANDOM = np.random.default_rng(0)
ROWS = 6


@pytest.fixture(scope="module")
def conformance():
    """All rows of the table as one program, so that each compiler runs once."""
    inputs, outputs, rows, expected = [], [], {}, {}
    for title, (make, given, columns) in TABLE.items():
        policy = export.to_runtime(runtimes.model_of(make(), given))
        steps = building.traced(policy)
        for field in steps.inputs:
            name = f"{title} {field.name}"
            inputs.append(dataclasses.replace(field, name=name, key=name))
            x = np.asarray(given[field.name] if isinstance(given, dict) else given)
            rows[name] = np.resize(x, (ROWS, *x.shape[1:]))
        outputs.append(dataclasses.replace(steps.outputs[0], name=title, key=title))
        expected[title] = np.resize(columns, (ROWS, np.size(columns[0])))
    return program.Program(inputs, outputs, {}, None, [], is_policy=False), rows, expected


@pytest.mark.parametrize("form", FORMS)
def test_the_conformance_table(form, conformance, tmp_path):
    steps, rows, expected = conformance
    found = building.runner(form, steps, tmp_path)(rows).outputs
    for title, columns in expected.items():
        np.testing.assert_allclose(found[title], columns, rtol=1e-6, atol=1e-6, err_msg=title)


@pytest.fixture(scope="module")
def recurrent():
    """A policy with an LSTM, an episode, and TF-Agents' own actions and last state in it."""
    observation, action = {"x": tf.TensorSpec([2])}, specs.BoundedTensorSpec((), tf.int32, 0, 3)
    network = networks.actor_distribution_rnn_network.ActorDistributionRnnNetwork(
        observation, action, preprocessing_combiner=layers.FeatureEncoder({"x": [-1, 0, 1]}),
        input_fc_layer_params=(), lstm_size=(4,), output_fc_layer_params=(),
    )  # fmt: skip
    sampling = policies.actor_policy.ActorPolicy(
        trajectories.time_step_spec(observation), action, network
    )
    for variable in sampling.variables():
        variable.assign(RANDOM.normal(size=variable.shape))
    policy, episode = (
        policies.greedy_policy.GreedyPolicy(sampling),
        RANDOM.normal(size=(12, 1, 2)).astype("f4"),
    )
    state, actions = policy.get_initial_state(1), []
    for at, x in enumerate(episode):
        first = trajectories.restart({"x": x}, 1)
        time_step = tf.nest.map_structure(
            tf.constant, first._replace(step_type=np.int32([min(at, 1)]))
        )
        chosen, state, _ = policy.action(time_step, state)
        actions.append(int(chosen[0]))
    assert len(set(actions)) > 1
    return building.traced(export.to_runtime(policy)), episode, actions


@pytest.mark.parametrize("form", building.COMPILERS)
def test_a_recurrent_policy_plays_its_episode_in_c_and_again_after_a_reset(
    form, recurrent, tmp_path
):
    steps, episode, actions = recurrent
    building.require(building.COMPILERS[form][0])
    building.write_c(steps, tmp_path)
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "c/model.h"
        static const float episode[] = {{{spelling.numbers(episode)}}};
        int main(void) {{
          model_state state;
          for (int i = 0; i < 24; i++) {{
            model_input in = {{{{episode[i % 12 * 2], episode[i % 12 * 2 + 1]}}}};
            model_output out;
            if (i % 12 == 0) model_reset(&state);
            model_run(&in, &state, &out);
            printf("%d", (int)out.output_0);
          }}
        }}""")
    subprocess.run(
        [*building.COMPILERS[form], "main.c", "c/model.c", "-lm"], cwd=tmp_path, check=True
    )
    assert [*map(int, subprocess.check_output([tmp_path / "a.out"], text=True))] == actions * 2


def test_a_recurrent_policy_plays_its_episode_in_onnx(recurrent, tmp_path):
    steps, episode, actions = recurrent
    run, state = building.runner("ONNX", steps, tmp_path), steps.state
    for at, (x, action) in enumerate(zip(episode, actions, strict=True)):
        state = run({"x": x, "step_type": np.int32([min(at, 1)]), **state}).outputs
        assert state.pop("output_0").item() == action


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    """The C of a policy as PPO's defaults make it for CartPole, observations, and its actions."""
    task, folder = gymnasium.make("CartPole-v1"), tmp_path_factory.mktemp("cartpole")
    edges = {f"observation[{at}]": np.sort(RANDOM.normal(size=17)) for at in range(4)}
    network = {"hidden": (64, 64), "activation": "tanh", "encoding": "centred"}
    policy = agents.make_policy(task.observation_space, task.action_space, edges, **network)
    seen = RANDOM.normal(size=(200, 4)).astype("f4")
    actions = (
        policy.action(trajectories.restart({"observation": seen}, len(seen)))
        .action.numpy()
        .tolist()
    )
    assert set(actions) == {0, 1}
    building.write_c(building.traced(export.to_runtime(policy)), folder)
    (folder / "decide.c").write_text(f"""
        #include "c/model.h"
        static const float seen[] = {{{spelling.numbers(seen)}}};
        int decide(int row) {{
          const float *x = seen + 4 * row;
          model_input in = {{{{x[0], x[1], x[2], x[3]}}}};
          model_output out;
          model_run(&in, &out);
          return (int)out.output_0;
        }}""")
    return folder, actions


def test_cartpole_fits_a_cortex_m4_and_acts_the_same_there(cartpole):
    building.require("arm-none-eabi-gcc", "qemu-arm")
    folder, actions = cartpole
    (folder / "start.c").write_text("""
        int decide(int row);
        static void linux_call(int number, int first, const char *bytes, int size) {
          register int r7 __asm__("r7") = number, r0 __asm__("r0") = first, r2 __asm__("r2") = size;
          register const char *r1 __asm__("r1") = bytes;
          __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2) : "memory");
        }
        void _start(void) {
          char actions[200];
          for (int row = 0; row < 200; row++) actions[row] = (char)decide(row);
          linux_call(4, 1, actions, 200); /* write */
          linux_call(1, 0, 0, 0); /* exit */
        }""")
    processor = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
    options = ["-std=c99", "-Os", *STRICT, "-fstack-usage", "-nostartfiles"]
    sources = ["start.c", "decide.c", "c/model.c", "-o", "m4"]
    subprocess.run(["arm-none-eabi-gcc", *processor, *options, *sources], cwd=folder, check=True)
    assert list(subprocess.check_output(["qemu-arm", "-cpu", "max", folder / "m4"])) == actions
    text, data, zeroed = map(
        int, subprocess.check_output(["arm-none-eabi-size", folder / "m4"]).split()[6:9]
    )
    assert text + data < 40_000
    frames = [line.split("\t") for line in (folder / "m4-model.su").read_text().splitlines()]
    # The sum of all frames is at least as much as any chain of calls takes.
    assert sum(int(size) for name, size, _ in frames if "run_many" not in name) < 2000


def test_cartpole_acts_the_same_as_webassembly(cartpole):
    building.require("clang-22", "wasm-ld-22", "node")
    folder, actions = cartpole
    options = ["--target=wasm32", "-O2", "-msimd128", "-nostdlib", "-Wl,--no-entry,--export=decide"]
    subprocess.run(
        ["clang-22", *options, *STRICT, "decide.c", "c/model.c", "-o", "model.wasm"],
        cwd=folder,
        check=True,
    )
    script = """
        const bytes = require("fs").readFileSync("model.wasm");
        const {decide} = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
        console.log(JSON.stringify(Array.from({length: 200}, (_, row) => decide(row))));"""
    assert json.loads(subprocess.check_output(["node", "-e", script], cwd=folder)) == actions
