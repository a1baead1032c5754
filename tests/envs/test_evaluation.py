import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from tests.envs import games
from tfops import envs, runtime
from tfops.cli.main import main
from tfops.envs import statistics
from tfops.envs.actions import Actions
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Network

HERE = "tests.envs.test_evaluation"


def greedy(observation, mask):
    return int(np.argmax(observation["value"] * mask))


def fussy(observation, info):
    """As `greedy`, but it crashes on a poor turn."""
    values = observation["value"] * info["action_mask"]
    assert values.max() > 0.25, "nothing worth having"
    return int(values.argmax())


def evaluate(*arguments):
    env = ["--env", "tests.envs.games:Pick", "--env-arg", "place=info"]
    return CliRunner().invoke(main, ["evaluate", *env, *arguments])


def test_rivals_play_the_same_seeds_and_the_intervals_are_students():
    result = evaluate(
        f"{HERE}:greedy", "--against", "random", "--against", f"{HERE}:greedy", "--json"
    )
    report = json.loads(result.stdout)
    ours, (random, twin) = report["policy"], report["rivals"]
    # Five turns of the larger of two uniform values, or of either.
    assert (ours["mean"], random["mean"]) == pytest.approx((10 / 3, 2.5), abs=0.2)
    paired = stats.ttest_rel(ours["returns"], random["returns"]).confidence_interval()
    assert random["difference_interval"] == pytest.approx(paired, rel=1e-3)
    assert twin["difference_interval"] == [0, 0] and len(ours["returns"]) == 100


def test_a_policy_gains_nothing_by_failing_its_hard_episodes():
    result = evaluate(f"{HERE}:fussy", "--against", f"{HERE}:greedy", "--episodes", "200")
    assert "The policy is worse" in result.stdout and "nothing worth having" in result.stderr
    ours, theirs = envs.evaluate(fussy, lambda: games.Pick("info"), greedy)
    assert ours.mean > theirs.mean and ours.failures == np.isnan(ours.returns).sum() > 10


def test_forbidden_actions_are_counted():
    # Taxi starts with nobody on board, so it can never drop anyone off.
    ours, random = envs.evaluate(lambda observation: 5, "Taxi", "random", episodes=2)
    assert (ours.forbidden_actions, ours.mean, random.forbidden_actions) == (400, -2000, 0)


def test_a_forbidden_action_counts_also_where_it_fails_the_episode():
    def rebel(observation, mask):
        return int(mask.argmin())

    _, theirs = envs.evaluate("random", games.Pick, rebel, episodes=3)
    assert (theirs.failures, theirs.forbidden_actions) == (3, 3)


def test_a_rule_gets_a_mask_of_bools_as_bools():
    def by_negation(observation, mask):
        return int(np.where(~mask, -1, observation["value"]).argmax())

    _, twin = envs.evaluate(greedy, lambda: games.Pick("method"), by_negation, episodes=3)
    assert (twin.failures, twin.difference) == (0, 0)


def test_a_rule_that_returns_its_scores_is_told_so():
    with pytest.raises(ValueError, match=r"must return an action. Received array\("):
        envs.evaluate(lambda observation: observation["value"], games.Pick, episodes=1)


def test_sequences_have_the_room_that_the_policy_was_trained_with():
    readings = envs.spaces.readings(games.Queue.observation_space, max_length=90)
    network = Network.of(readings, Actions(5), encoding="raw")
    scores = nodes.build(network, {}, np.zeros(network.size)).description
    last = len(scores["nodes"]) - 1
    choice = {"op": "argmax", "inputs": [last], "shape": [1], "dtype": "int64"}
    scores["nodes"].append(choice | {"axis": 1, "first": 0})
    scores["outputs"] = [{"name": "action", "node": last + 1, "shape": [], "dtype": "int64"}]
    policy = runtime.Policy(scores)
    standings = envs.evaluate(policy, lambda: games.Queue(90), "random", episodes=20)
    assert [each.failures for each in standings] == [0, 0]


@pytest.mark.parametrize("count", [2, 3, 5, 30, 1000])
def test_the_interval_is_that_of_students_t(count):
    interval = statistics.Estimate(0, 1, count).interval()
    assert interval == pytest.approx(stats.t.interval(0.95, count - 1), rel=5e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["json:dumps"], "json:dumps failed in every episode. TypeError"),
        (["nowhere"], "nowhere"),
        (["random", "--against", "json:rule"], "no function 'rule'"),
        (["random", "corpus"], "Give --env or a CORPUS"),
        (["random", "--projects"], "--projects needs a CORPUS"),
        (["random", "--env-arg", "8"], "Write NAME=VALUE"),
        (["random", "--workers", "1", "--jobs", "2"], "--workers or --jobs"),
        (["random", "--env", "shop.py"], "its class or function: shop.py:NAME.\n"),
    ],
)
def test_what_cannot_be_played_is_refused(arguments, message):
    result = evaluate(*arguments)
    assert result.exit_code and message in result.stderr


def test_a_teacher_is_recorded_with_its_mask_and_episodes():
    recording = envs.record(lambda: games.Pick("method"), f"{HERE}:greedy", steps=12)
    seen = recording.features
    assert recording.actions.tolist() == (seen["value"] * seen["action_mask"]).argmax(1).tolist()
    assert recording.episodes.tolist() == [0] * 5 + [1] * 5 + [2] * 2
    assert recording.spaces.mask == "action_mask"
