"""The scorer that candidates share, a user's own network, and a rule as the teacher."""

import gin
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.agents.games import Bargains, best_offer, offers
from tests.envs import test_network
from tests.envs.games import Scripted
from tfops import agents, export, runtime
from tfops.agents import networks
from tfops.envs.actions import Actions
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Network
from tfops.layers import CandidateScorer

keras = tf.keras.layers
QUICK = {"min_steps": 400, "batch_size": 100, "learning_rate": 0.01, "export": False}


@pytest.mark.parametrize(("hidden", "shared"), [((), True), (3, True), ((4, 3), True), (3, False)])
def test_keras_and_numpy_build_the_same_network(hidden, shared):
    network = Network.of(test_network.READINGS, Actions(3), hidden, mask="free", shared=shared)
    rows = test_network.observations()
    edges = test_network.edges_of(network, rows)
    weights = np.random.default_rng(0).normal(size=network.size)
    in_keras, _ = agents.network_of(networks.build(network, edges, weights=weights))(rows)
    allowed = rows["free"] != 0
    in_numpy = nodes.build(network, edges, weights)(rows)
    np.testing.assert_allclose(in_keras.numpy()[allowed], in_numpy[allowed], atol=1e-4)


def test_a_feature_whose_name_begins_another_keeps_its_own_columns():
    spec = {name: tf.TensorSpec([2]) for name in ("free", "km", "km/h")}
    edges = {"km": [1, 5], "km/h": [1, 5]}
    policy = agents.make_policy(spec, 2, edges, mask="free", network="shared", encoding="raw")
    # The encoder gives km[0], km[1], km/h[0] and km/h[1].
    assert agents.network_of(policy).form.selection.tolist() == [[0, 2], [1, 3]]


@pytest.fixture(scope="module")
def from_a_table(tmp_path_factory):
    """A clone of a ratio among 8 offers, from a file whose closed offers are empty cells."""
    folder, seen = tmp_path_factory.mktemp("table"), offers(2000, slots=8)
    table = {"turn": seen["turn"], "take": best_offer(seen)}
    for name in "worth", "price", "action_mask":
        cells = np.where(seen["action_mask"], seen[name], np.nan)
        table |= {f"{name}[{slot}]": cells[:, slot] for slot in reversed(range(8))}
    pd.DataFrame(table).to_csv(folder / "offers.csv", index=False)
    return agents.clone(
        folder / "offers.csv", folder / "run", action="take", epochs=12, batch_size=64
    )


def test_a_clone_of_a_ratio_agrees_on_new_offers_in_any_order(from_a_table):
    policy, seen = runtime.load(from_a_table.directory), offers(500, slots=8, seed=1)
    assert policy.inputs["worth"].shape == (8,) and policy.mask == "action_mask"
    chosen, order = policy(seen), np.array([3, 0, 7, 1, 6, 2, 5, 4])
    assert (chosen == best_offer(seen)).mean() > 0.95
    shuffled = {name: x[:, order] if x.ndim > 1 else x for name, x in seen.items()}
    assert order[policy(shuffled)].tolist() == chosen.tolist()
    assert (from_a_table.directory / "model.tflite").exists()


def test_a_shared_scorer_starts_another_run(from_a_table, tmp_path):
    result = agents.train_ppo(
        lambda: Bargains(8), tmp_path, initial_policy=from_a_table.directory, iterations=1, **QUICK
    )
    assert result.curve[0]["validation_return"] > 3.7 and result.curve[1]["training_return"] > 3
    export.to_runtime(result.policy).save(tmp_path)
    assert agents.network_of(agents.load_policy(tmp_path)).form.selection.shape == (8, 9)


def test_ppo_finds_the_mask_shares_a_scorer_and_resumes_to_the_same_curve(tmp_path):
    result = agents.train_ppo(Bargains, tmp_path / "whole", iterations=6, **QUICK)
    assert isinstance(agents.network_of(result.policy).layers[-1], CandidateScorer)
    assert result.score > 3.4 and export.to_runtime(result.policy).mask == "action_mask"
    agents.train_ppo(Bargains, tmp_path / "parts", iterations=2, validate_every=None, **QUICK)
    resumed = agents.train_ppo(Bargains, tmp_path / "parts", iterations=6, **QUICK)
    assert resumed.curve[-1]["loss"] == result.curve[-1]["loss"]
    with pytest.raises(ValueError, match="`mask` was action_mask and is now None"):
        agents.train_ppo(Bargains, tmp_path / "parts", mask=False, **QUICK)


def test_a_rule_is_cloned_and_ppo_then_tries_other_actions(tmp_path):
    def cheapest(seen):
        return np.argmax(seen["action_mask"] / seen["price"])

    with gin.config_scope("short"):
        gin.parse_config("short/record.steps = 600\nshort/clone.epochs = 20")
        result = agents.train_ppo(Bargains, tmp_path, teacher=cheapest, iterations=6, **QUICK)
    gin.clear_config()
    seen = offers(200)
    taught = runtime.load(tmp_path / "clone")(seen)
    assert (taught == (seen["action_mask"] / seen["price"]).argmax(1)).mean() > 0.9
    assert result.curve[1]["entropy"] > 0.5
    assert result.curve[0]["validation_return"] < 3 and result.score > 3.4


def test_a_teacher_plays_the_runs_tasks_and_episode_length(tmp_path):
    turns = set()

    def teacher(seen):
        turns.add(int(seen["turn"][0]))
        return 0

    with gin.config_scope("short"):
        gin.parse_config("short/record.steps = 30\nshort/clone.epochs = 1")
        episodes = {"tasks": [9], "max_episode_steps": 3}
        agents.train_ppo(Scripted, tmp_path, teacher=teacher, iterations=0, **episodes, **QUICK)
    gin.clear_config()
    assert turns == {0, 1, 2}


def test_a_starting_policys_mask_is_not_kept_in_silence(from_a_table, tmp_path):
    settings = {"initial_policy": from_a_table.directory, "mask": False, "iterations": 0, **QUICK}
    with pytest.warns(UserWarning, match="`mask` is ignored"):
        agents.train_ppo(lambda: Bargains(8), tmp_path, **settings)


def test_candidates_that_are_numbered_from_1_keep_their_mask(tmp_path):
    seen = offers(200)
    traces = {**seen, "take": best_offer(seen) + 1}
    result = agents.clone(traces, tmp_path, action="take", epochs=1, export=False)
    chosen = export.to_runtime(result.policy)(seen)
    assert seen["action_mask"][np.arange(200), chosen - 1].all()


def test_a_poor_clone_of_candidates_with_no_mask_is_told_to_share(tmp_path, caplog):
    price = offers(200)["price"]
    traces = {"price": price, "take": price.argmin(1)}
    agents.clone(traces, tmp_path, action="take", epochs=1, export=False)
    assert 'pass network="shared"' in caplog.text


def test_a_model_in_place_of_a_function_is_refused(tmp_path):
    with pytest.raises(ValueError, match="function that builds new layers"):
        agents.train_ppo(Bargains, tmp_path, network=tf.keras.Sequential([keras.Dense(4)]))


def residual(x):
    x = keras.Dense(8, "relu")(x)
    return keras.LayerNormalization()(x + keras.Dropout(0.1)(keras.Dense(8, "tanh")(x)))


def with_mask(x, mask):
    return CandidateScorer((8,))(x, mask=mask)


@pytest.mark.parametrize(
    ("network", "pooled"), [(residual, None), (with_mask, None), (residual, False)]
)
def test_a_users_network_is_cloned_exported_and_opened_again(network, pooled, tmp_path):
    seen = offers(600)
    traces = {**seen, "take": best_offer(seen)}
    settings = {"action": "take", "network": network, "pooled": pooled, "encoding": "magnitude"}
    exports = network is residual and pooled is None
    result = agents.clone(
        traces, tmp_path, epochs=8, batch_size=32, learning_rate=0.01, export=exports, **settings
    )
    assert result.score > 0.75
    if not exports:
        export.to_runtime(result.policy).save(tmp_path)
    loaded = export.to_runtime(agents.load_policy(tmp_path))
    expected = np.where(seen["action_mask"], agents.network_of(result.policy)(seen)[0], -np.inf)
    assert (loaded(seen) == expected.argmax(1)).all()


def test_ppo_trains_a_users_network_and_refuses_to_resume_with_another(tmp_path):
    def of_width(units):
        return lambda x: keras.Dense(units, "tanh")(x)

    agents.train_ppo(Bargains, tmp_path, network=of_width(8), iterations=1, **QUICK)
    with pytest.raises(ValueError, match="other settings: `network` was"):
        agents.train_ppo(Bargains, tmp_path, network=of_width(9), iterations=1, **QUICK)
    result = agents.train_ppo(Bargains, tmp_path, network=of_width(8), iterations=6, **QUICK)
    assert result.score > 3.4


def test_attention_among_candidates_is_trained_exported_and_starts_another_run(tmp_path):
    def attending(x, mask):
        x = keras.Dense(16, "relu")(x)
        return x + keras.MultiHeadAttention(2, 8)(x, x, attention_mask=mask[:, None])

    first = agents.train_ppo(
        Bargains, tmp_path / "a", network=attending, iterations=6, **QUICK | {"export": True}
    )
    assert first.score > 3.4 and (first.directory / "c/model.c").exists()
    start = {"initial_policy": first.directory, "iterations": 1}
    second = agents.train_ppo(Bargains, tmp_path / "b", **start, **QUICK)
    assert second.curve[0]["validation_return"] > 3.4 and second.curve[1]["training_return"] > 3


def test_a_teacher_that_goes_by_position_gets_the_advice_that_fits(tmp_path, caplog):
    seen = offers(200)
    traces = {**seen, "take": seen["action_mask"].argmax(1)}
    agents.clone(traces, tmp_path, action="take", epochs=1, export=False)
    assert 'pass network="flat"' in caplog.text
