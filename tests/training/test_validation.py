import gymnasium as gym
import numpy as np
import pytest

from tests.envs.playing import meet
from tfops import training
from tfops.envs import actors, collector


class Lottery(gym.Env):
    """One step. It pays the first element of the action, and noise as wide as the second."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Box(-100, 100, (3,))

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        return np.float32([0]), {}

    def step(self, action):
        mean, spread, failures = action
        random = np.random.default_rng([self.seed, abs(hash(float(mean)))])
        assert failures > 1 or random.random() >= failures, "crashed"
        return None, mean + spread * random.normal(), True, False, {}


@pytest.fixture
def offer(tmp_path):
    """Validates policies in turn, with `gap` steps of training before each."""
    with training.Run(tmp_path, "toy") as run:

        def offer(*policies, gap=10_000, **settings):
            def policy_of(arrays):
                return actors.Rule(lambda observation: arrays["action"])

            validator = training.Validator(run, meet(Lottery), policy_of, **settings)
            for policy in policies:
                row = validator.validate({"action": np.array(policy)}, run.step * gap)
                run.log(environment_steps=run.step * gap, **row)
                run.step += 1
            return [row.get("validation_episodes") for row in run.curve], run, validator

        yield offer


def test_a_clear_difference_takes_few_episodes_and_a_noisy_one_takes_what_it_needs(offer):
    # With a deviation of 1.4, a difference of 0.1 is two standard errors after 800 episodes.
    counts, run, _ = offer([0, 1, 0], [2, 1, 0], [2.1, 1, 0])
    assert counts[:2] == [32, 32] and 256 <= counts[2] <= 4096 and run.best.step == 2


def test_the_best_of_many_close_policies_is_found(offer):
    means = [0, 0.1, 0.2, 0.05, 0.15, 0.01, 0.11, 0.06, 0.12]
    assert offer(*([mean, 1, 0] for mean in means), gap=3000)[1].best.step == 2


@pytest.mark.parametrize(("settings", "count"), [({"gap": 130}, 64), ({"episodes": 8}, 8)])
def test_validation_costs_no_more_than_training_or_than_the_user_says(offer, settings, count):
    assert offer([0, 1, 0], [0.001, 1, 0], **settings)[0][1] == count


def test_a_few_failures_do_not_keep_a_far_better_policy_out_and_many_leave_no_score(offer):
    counts, run, validator = offer([0, 1, 0], [50, 1, 0.1], [99, 1, 0.9])
    assert run.best.step == 1 and run.best.value == pytest.approx(50, abs=1)
    assert counts[2] is None and "crashed" in validator.failure


@pytest.mark.parametrize(("steps", "due"), [(1096, True), (1095, False)])
def test_an_old_run_trains_for_three_times_the_cost_of_its_last_validation(offer, steps, due):
    assert offer([0, 1, 0], [9, 1, 0], gap=1000)[2].is_due(steps) is due


def test_a_small_gain_on_the_same_seeds_counts_however_much_the_episodes_differ(tmp_path):
    class Uneven(Lottery):
        def step(self, action):
            return None, action[0] + self.seed % 100, True, False, {}

    with training.Run(tmp_path, "toy") as run:
        validator = training.Validator(run, meet(Uneven), lambda a: actors.Rule(lambda _: a["x"]))
        for run.step in range(2):
            row = validator.validate({"x": np.full(3, run.step)}, 0)
    assert row["validation_error"] > 3 and row["clear_gain"] and run.stall() is None


def test_a_tie_on_a_few_short_episodes_does_not_hide_a_rare_fault(tmp_path):
    class Trap(Lottery):
        def step(self, action):
            is_caught = action[1] and self.seed == trap
            return None, -50 if is_caught else action[0], True, False, {}

    trap = meet(Lottery).starts(collector.VALIDATION, 200)[-1].seed
    with training.Run(tmp_path, "toy") as run:
        validator = training.Validator(run, meet(Trap), lambda a: actors.Rule(lambda _: a["x"]))
        for run.step, action in enumerate([[0, 0, 0], [1, 0, 0], [1, 1, 0]]):
            validator.validate({"x": np.array(action)}, 1000)
    assert run.best.step == 1
