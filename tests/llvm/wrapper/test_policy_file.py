import os
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfops
from tests.llvm import policies
from tfops import data, runtime, vocab
from tfops import encodings as columns
from tfops.formats import logformat
from tfops.llvm import linkage
from tfops.llvm.wrapper import driver, policy_file

EDGES = np.array([-3, 0, 0, 0, 1, 2.5, 8, 40])
DEFINITIONS = {
    "plain": columns.Quantile(EDGES),
    "mid": columns.Quantile(EDGES, ties="mid", with_sqrt=False, with_missing=True),
    "z": columns.Quantile(EDGES, with_quantile=False, preprocessing="square"),
    "log": columns.Quantile(EDGES[1:], preprocessing="log1p"),
    "constant": columns.Quantile(np.zeros(3)),
    "ramps": columns.Piecewise(EDGES, with_missing=True, min_bins=7),
    "one_edge": columns.Piecewise(np.ones(1)),
    "raw": columns.Raw(),
}


def header(names):
    return logformat.Header([logformat.TensorSpec(name, "int64_t", (1,)) for name in names])


def assert_agrees_without_numpy(policy, observations):
    decide = policy_file.bind(policy_file.Policy(policy.to_bytes()), header(observations))
    actions = np.array([decide(row.tobytes()) for row in np.stack(list(observations.values()), 1)])
    logits = policy.logits(observations)
    # Rounding in float32 decides a tie.
    clear = np.abs(logits[:, 1] - logits[:, 0]) > 1e-5 * (1 + np.abs(logits).max(axis=1))
    assert clear.mean() > 0.95
    assert actions[clear].tolist() == policy(observations)[clear].tolist()
    return actions


@pytest.fixture(scope="module")
def real_features():
    path = os.path.join(os.path.dirname(tfops.__file__), "traces/libyaml.tfrecord.gz")
    (batch,) = data.read(path, batch_size=1000)
    return {k: v for k, v in batch.items() if k not in ("reward", "inlining_decision")}


@given(st.integers(0, 2**32), st.lists(st.integers(1, 20), max_size=3))
def test_random_networks_give_the_runtimes_actions(seed, hidden):
    random = np.random.default_rng(seed)
    widths = [sum(len(each.names) for each in DEFINITIONS.values()), *hidden, 2]
    shapes = zip(widths, widths[1:], strict=False)
    layers = [(random.normal(size=shape), random.normal(size=shape[1])) for shape in shapes]
    observations = {name: random.integers(-5, random.choice([4, 50]), 60) for name in DEFINITIONS}
    assert_agrees_without_numpy(policies.network(DEFINITIONS, layers), observations)


@pytest.mark.parametrize("encoding", ["quantile", "piecewise", "zscore", "raw"])
def test_trained_policies_need_no_numpy(real_features, encoding):
    import tensorflow as tf
    from tf_agents import specs

    from tfops import agents, export, layers

    policy = agents.make_policy(
        {name: tf.TensorSpec((), tf.int64, name) for name in real_features},
        specs.BoundedTensorSpec((), tf.int64, 0, 1),
        vocab.fit(real_features, 32),
        encoding=encoding,
        ops={"node_count": layers.Discard(), "edge_count": layers.Discard(width=1)},
    )
    evaluated = export.to_runtime(policy)
    evaluated.set_parameters(np.random.default_rng(0).normal(0, 0.1, evaluated.parameters.shape))
    logits = evaluated.logits(real_features)
    evaluated.parameters[-1] -= np.quantile(logits[:, 1] - logits[:, 0], 0.5) + 1e-3
    assert set(assert_agrees_without_numpy(evaluated, real_features)) == {0, 1}


def test_the_shipped_policy_needs_no_numpy(real_features):
    rows = np.arange(len(real_features["callee_users"]))
    features = real_features | {
        name: (rows % 4 == at).astype(np.int64) for at, name in enumerate(linkage.FEATURES)
    }
    assert set(assert_agrees_without_numpy(runtime.load(driver.SHIPPED), features)) == {0, 1}


@pytest.mark.parametrize(
    "policy",
    [
        policies.inline_if_above("a", 5),
        policies.inline_if_above("a", 5, activation="Tanh"),
        policies.network({"a": columns.Raw()}, [([[0, 1e9]], [5.5e9, 0])]),
    ],
    ids=["huge values", "another activation", "huge weights"],
)
def test_what_fixed_point_cannot_do_goes_to_the_runtime(policy, tmp_path):
    decide = policy_file.load(policies.saved(policy, tmp_path))[0](header("a"))
    values = [5, 6, -(2**63), 2**63 - 1, 2**40, -(2**31)]
    assert [decide(struct.pack("=q", value)) for value in values] == [0, 1, 0, 1, 1, 0]


def test_a_run_folder_stands_for_its_policy(tmp_path):
    policies.inline_if_above("a", 5).save(tmp_path / "policy")
    decide = policy_file.load(str(tmp_path))[0](header("a"))
    assert [decide(struct.pack("=q", value)) for value in (5, 6)] == [0, 1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "cut off"),
        (lambda content: content[:-1] + b"\x01", "checksum"),
        (lambda content: content.replace(b"runtime 3", b"runtime 4"), "Upgrade tfops"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, damage, message):
    (tmp_path / "policy.tfops").write_bytes(damage(policies.inline_if_above("a", 5).to_bytes()))
    with pytest.raises(ValueError, match=message):
        policy_file.load(str(tmp_path))
