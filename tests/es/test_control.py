"""ES on an environment."""

import functools
import shutil

import gin
import numpy as np
import pytest

from tests.envs import games
from tests.es import worlds
from tfops import envs, es, runtime
from tfops.training import runs


def evolve(env=worlds.Walk, out=None, options=None, **settings):
    options = {"episodes": 1, "validation_episodes": 8, **(options or {})}
    settings = {"steps": 6, "num_workers": 0, "export": False, "validate_every": 2, **settings}
    gin.bind_parameter("Gradient.directions", 8)
    return es.evolve(evaluator=es.EnvironmentEvaluator(env, **options), out=out, **settings)


def stored(folder):
    saved = runs.read_checkpoint(folder)
    return [{n: a.tobytes() for n, a in each.items()} for each in (saved.arrays, saved.best_arrays)]


def played(policy, env, episodes=20):
    total = 0
    for seed in range(episodes):
        (observation, _), over = env.reset(seed=2**31 + seed), False
        while not over:
            observation, reward, *ends, _ = env.step(policy.act(observation))
            total, over = total + reward, any(ends)
    return total / episodes


def test_the_statistics_follow_the_policy(tmp_path):
    def top(steps):
        assert evolve(out=tmp_path, steps=steps).best_score == pytest.approx(
            20 if steps else 0, abs=1
        )
        arrays = runs.read_checkpoint(tmp_path).arrays
        return [arrays[f"edges.observation[{at}]"][14] for at in range(2)]

    # Random steps of deviation 0.7 keep seven places in eight under 4. The second reading is noise.
    assert top(0) == pytest.approx([3, 0.8], abs=1)
    assert top(12) == pytest.approx([12, 0.8], abs=4)


def test_any_workers_and_a_resume_give_the_same_weights_and_edges(tmp_path, cluster):
    evolve(out=tmp_path / "whole")
    evolve(out=tmp_path / "parts", steps=2, num_workers=2)
    evolve(out=tmp_path / "parts", steps=4, num_workers=None, scheduler=cluster.address)
    assert evolve(out=tmp_path / "parts").resumed_from == 4
    assert stored(tmp_path / "parts") == stored(tmp_path / "whole")


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_a_stored_run_resumes(tmp_path, testdata, version):
    shutil.copytree(testdata / "es" / f"environment-run-{version}", tmp_path, dirs_exist_ok=True)
    options = {"hidden": (), "max_steps": 5}
    old = runs.read_checkpoint(tmp_path)
    assert evolve(out=tmp_path, options=options, steps=2).best_score == old.best.value
    # Unbound, `validation_episodes` stays as it was stored.
    options["validation_episodes"] = None
    resumed = evolve(out=tmp_path, options=options, steps=8, validate_every=6)
    assert resumed.resumed_from == 2 and resumed.best_score > old.best.value
    assert resumed.curve[-1]["validation_episodes"] == 8


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (worlds.Walk, worlds.Cliff, "`environment` was worlds.Walk and is now worlds.Cliff"),
        (
            *(functools.partial(worlds.Walk, fail=x) for x in (0, 0.01)),
            r"now worlds.Walk\(fail=0.01",
        ),
    ],
)
def test_a_resume_on_another_environment_is_refused_by_name(tmp_path, first, second, message):
    evolve(first, tmp_path, steps=0)
    with pytest.raises(ValueError, match=message):
        evolve(second, tmp_path)


@pytest.mark.parametrize("distort", [lambda x: x * [1e-3, 1e3], np.exp])
def test_distorted_readings_give_the_same_returns(distort):
    plain, other = (evolve(functools.partial(worlds.Walk, f)) for f in (np.array, distort))
    assert other.best_score == pytest.approx(plain.best_score, rel=0.05) and plain.best_score > 5


@pytest.mark.parametrize(("kind", "least"), [("discrete", 0.8), ("multi", 0.75), ("box", 0.72)])
def test_every_space_is_learned_and_played_from_the_export(tmp_path, kind, least):
    """The best constant action earns 0.33, 0.42 and 0.63. Other tests export the other two."""
    env, export = functools.partial(worlds.Copy, kind), kind == "multi"
    search = es.Gradient(16, 0.05)
    settings = {"gradient": search, "optimizer": es.Adam(0.05), "validate_every": 10}
    assert evolve(env, tmp_path, steps=30, export=export, **settings).best_score > least
    if export:
        assert played(runtime.load(tmp_path / "policy"), env()) > least
        assert (tmp_path / "policy" / "model.tflite").exists()


def test_the_export_is_the_validated_policy_and_can_be_trained_further(tmp_path):
    class Fading(worlds.Walk):
        """Pays less after step 2, so that step stays the best while the edges go on moving."""

        toll = 0

        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward - Fading.toll, *rest

    def on_step(step):
        Fading.toll = 5 if step.step >= 2 else 0

    settings = {"num_workers": 0, "gradient": es.Gradient(4), "validate_every": 2}
    evaluator = es.EnvironmentEvaluator(Fading, episodes=1, validation_episodes=4)
    first = es.evolve(None, evaluator, tmp_path, steps=6, on_step=on_step, **settings)
    again = es.EnvironmentEvaluator(worlds.Walk, episodes=1, validation_episodes=4)
    further = es.evolve(tmp_path / "policy", again, steps=10, **settings)
    assert first.best_step == 2 and further.start_score == pytest.approx(first.best_score, abs=1e-4)
    assert further.best_score > further.start_score + 1
    with pytest.raises(ValueError, match="made for other actions"):
        es.evolve(tmp_path / "policy", env=worlds.LongStride, **settings)


def test_a_mask_is_obeyed_where_no_space_is_declared():
    # Doors raises on a closed door, and random play among the open ones earns 1.5.
    result = evolve(games.Doors, options={"mask": "open", "episodes": 8}, steps=10)
    assert result.failed_evaluations == 0 and result.best_score > 2.2


def test_candidates_share_a_scorer_and_its_export_brings_the_mask_to_another_run(tmp_path):
    env = envs.factory(games.Queue)
    options = {"mask": "jobs/is_present", "episodes": 16, "validation_episodes": 50}
    result = evolve(env, tmp_path, options, export=True, steps=20)
    # Three features have three columns each. Eight units read those, their mean and a bias.
    assert result.weights.size == 8 * (2 * 9 + 1) + 8 + 1 and result.best_score > 0.8
    policy = runtime.load(tmp_path / "policy")
    assert played(policy, env(), 200) > 0.7  # Random play earns 0.46.
    assert envs.evaluate(policy, env, "random")[1].difference_interval[0] > 0.1
    again = evolve(env, None, {"validation_episodes": 50}, policy=tmp_path / "policy", steps=1)
    assert again.start_score == result.best_score


@pytest.mark.parametrize(
    ("env", "least"), [(games.Gears, 1.9), (functools.partial(games.Pick, "info"), 3)]
)
def test_a_mask_beside_the_observation_is_learned_from(env, least):
    """Random play earns 1.25 and 2.5, and these games raise on a wrong action."""
    result = evolve(env, None, {"episodes": 8, "validation_episodes": 32}, steps=12)
    assert result.best_score > least and result.failed_evaluations == 0


@pytest.mark.parametrize(("env", "least"), [(games.Steer, 1.7), (games.Levers, 1.9)])
def test_nested_actions_and_masks_beside_the_observation_reach_the_export(tmp_path, env, least):
    """Random play earns about 1 and 1.25, and these games raise on a wrong action."""
    evolve(env, tmp_path, {"episodes": 8, "validation_episodes": 32}, export=True, steps=12)
    policy, game = runtime.load(tmp_path / "policy"), env()
    (standing,) = envs.evaluate(policy, env)
    assert standing.mean > least and standing.failures == 0
    observation, info = game.reset(seed=0)
    game.step(action := policy.act(observation, info))
    if env is games.Levers:
        assert policy.act(observation, game.action_masks()) == action
        with pytest.raises(ValueError, match="made for other actions"):
            envs.evaluate(policy, games.Gears)


def test_a_budget_in_environment_steps_ends_the_run():
    # Random play takes 2,000 steps, each validation 160, and each step of the search 320.
    result = evolve(steps=None, environment_steps=3000)
    assert (result.step, result.environment_steps) == (3, 2000 + 3 * 160 + 3 * 320)


def test_a_solved_task_ends_the_run_unless_steps_are_given():
    # Every episode has the same return once the policy always strides out.
    solved = evolve(worlds.solvable_walk, steps=None)
    assert solved.solved and solved.step < 10 and solved.best_score >= 15
    assert evolve(worlds.solvable_walk, steps=10).step == 10


def test_a_run_that_is_not_learning_says_so_and_an_endless_one_is_cut(caplog):
    class Endless:
        num_actions = 2

        def reset(self, *, seed=None, options=None):
            return np.zeros(1), {}

        def step(self, action):
            return np.zeros(1), 1, False, False, {}

    assert "not learning" in evolve(Endless, options={"max_steps": 5}, steps=2).stall
    assert "cut short" not in caplog.text
    assert evolve(Endless, options={"validation_episodes": 1}, steps=0).best_score == 10_000
    assert caplog.text.count("cut short at 10,000 steps") == 1


def test_the_alive_bonus_is_left_out_of_training_only():
    plain, shifted = (evolve(options={"alive_bonus": bonus}, steps=1).curve[1] for bonus in (0, 1))
    assert shifted["reward"] == pytest.approx(plain["reward"] - 20)
    assert shifted["validation"] == pytest.approx(plain["validation"])


def test_an_episode_that_fails_costs_only_its_own_policy():
    evaluator = es.EnvironmentEvaluator(worlds.Cliff, hidden=(), episodes=1)
    # Weights of 0, and a bias that is each step's length.
    pairs = [[np.float32([0, 0, bias]).tobytes() for bias in pair] for pair in ([1, 0.5], [0, -1])]
    with envs.collector.open_pool(worlds.Cliff) as pool:
        evaluator.explore(pool, 0, None, None)
        (fell, half), (still, back) = evaluator.rewards(pool, pairs, np.random.default_rng(0))
    assert "went over the cliff" in fell.error
    assert [half.value, still.value, back.value] == pytest.approx([10, 0, -20])


def test_cma_and_bounds_work_on_an_environment():
    result = evolve(options={"hidden": ()}, optimizer=es.CMA(), bounds=(-0.5, 0.5), steps=10)
    assert abs(result.weights).max() <= 0.5 and result.best_score > 8


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "Give `env`, or a `policy`"),
        ({"env": "CartPole-v9"}, ValueError, "no environment 'CartPole-v9'"),
        ({"env": worlds.Walk, "evaluator": sum}, ValueError, "not both"),
        ({"env": worlds.Walk, "worker": dict}, ValueError, "needs no `worker`"),
        ({"env": worlds.Walk, "policy": [0.0]}, ValueError, "must come from `agents.make_policy`"),
        ({"env": functools.partial(worlds.Walk, fail=1)}, RuntimeError, "the simulator is down"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_written(tmp_path, arguments, error, message):
    with pytest.raises(error, match=message):
        es.evolve(out=tmp_path / "run", num_workers=0, export=False, **arguments)
    assert not (tmp_path / "run").exists()
