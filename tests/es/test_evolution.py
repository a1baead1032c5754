import functools
import shutil

import numpy as np
import pytest

from tests.es import workers
from tfops import es
from tfops.training import runs


def evolve(out=None, faults=None, log=None, **settings):
    """Bowl's weights over 8 modules, validated on one that never fails."""
    modules = workers.modules(*range(100, 1000, 100))
    evaluator = es.SamplingEvaluator(modules[:8], modules[8:])
    worker = functools.partial(workers.Bowl, faults, log)
    settings = {"steps": 6, "num_workers": 0, "gradient": es.Gradient(8), **settings}
    return es.evolve(np.zeros(5), evaluator, out, worker=worker, **settings)


@pytest.fixture(scope="module")
def unbroken():
    return evolve()


@pytest.mark.parametrize(
    ("gradient", "optimizer"),
    [
        (es.Gradient(4, shaping="none"), es.Momentum(0.05, 0.5)),
        (es.Gradient(4, method="forward", shaping="ranks", top_k=3), es.Adam(0.3, half_life=15)),
    ],
)
def test_it_converges_to_3(gradient, optimizer):
    result = es.evolve(
        [0],
        lambda w: -((w[0] - 3) ** 2),
        gradient=gradient,
        optimizer=optimizer,
        steps=100,
        num_workers=0,
    )
    assert result.weights == pytest.approx([3], abs=0.05)
    assert result.start_score == -9


def test_one_worker_two_workers_and_dask_give_the_same_weights(unbroken, cluster):
    for other in evolve(num_workers=2), evolve(scheduler=cluster.address):
        assert other.weights.tobytes() == unbroken.weights.tobytes()
        assert other.best_score == unbroken.best_score > unbroken.start_score
    assert not np.array_equal(evolve(seed=1).weights, unbroken.weights)


def test_a_run_resumes_for_longer_but_not_under_other_settings(unbroken, tmp_path):
    evolve(tmp_path, steps=2)
    with pytest.raises(ValueError, match="`Gradient.sigma` was 0.05 and is now 0.1"):
        evolve(tmp_path, gradient=es.Gradient(8, 0.1))
    result = evolve(tmp_path)
    assert result.resumed_from == 2
    assert np.load(tmp_path / "final_weights.npy").tobytes() == unbroken.weights.tobytes()
    assert [row["step"] for row in runs.read_curve(tmp_path)] == [0, 1, 2, 3, 4, 5, 6]


def test_the_best_weights_are_those_that_were_scored(tmp_path):
    def validate(weights):
        score = -abs(float(weights[0]) - 1)
        np.save(tmp_path / f"scored{score}.npy", weights)
        return score

    # Training rewards rise for ever, while validation peaks at 1.
    evaluator = es.FunctionEvaluator(lambda w: w[0], validate)
    result = es.evolve(
        [0, 0], evaluator, tmp_path / "run", optimizer=es.Adam(0.1), steps=30, num_workers=0
    )
    assert result.best_step == 10 and result.weights[0] > 2
    scored = np.load(tmp_path / f"scored{result.best_score}.npy")
    assert np.load(result.files["best weights"]).tobytes() == scored.tobytes()


def test_workers_that_fail_hang_or_die_cost_their_pairs_and_leave_nothing(tmp_path):
    faults = {"m0": "raise", "m2": "die", "m4": "hang"}
    result = evolve(None, faults, tmp_path, steps=1, timeout=2, num_workers=2, seed=13)
    pids = [pid for file in tmp_path.iterdir() for pid in workers.pids_in(file)]
    workers.wait_for(lambda: workers.ended(pids))
    raising = evolve(None, dict.fromkeys(faults, "raise"), steps=1, seed=13)
    assert (result.dropped_pairs, result.failed_evaluations, len(pids)) == (3, 6, 8)
    assert result.weights.tobytes() == raising.weights.tobytes() and result.weights.any()


@pytest.mark.parametrize(("successes", "skipped"), [(4, False), (3, True)])
def test_a_step_is_skipped_below_40_percent(successes, skipped):
    calls = []

    def score(weights):
        calls.append(weights)
        if successes < len(calls) <= 10:
            raise OSError("no luck")
        return weights[0]

    evaluator = es.FunctionEvaluator(score, lambda w: w[0])
    result = es.evolve(
        [0], evaluator, gradient=es.Gradient(5), steps=2, validate_every=1, num_workers=0
    )
    first, second = result.curve[1:]
    assert (first["skipped"], first["failed_evaluations"]) == (skipped, 10 - successes)
    assert (second["skipped"], result.skipped_steps) == (False, skipped)
    # Each of Adam's first updates is about as long as its learning rate, 0.02.
    assert result.weights[0] == pytest.approx(0.02 if skipped else 0.04, abs=0.004)


def test_skips_in_a_row_stop_the_run_and_are_retried_on_resume(unbroken, tmp_path):
    faults = {f"m{i}": "raise" for i in range(8)}
    with pytest.raises(RuntimeError, match="3 steps in a row.*OSError: the disk is full"):
        evolve(tmp_path, faults)
    assert evolve(tmp_path).weights.tobytes() == unbroken.weights.tobytes()


def test_a_short_run_in_which_nothing_works_is_an_error():
    with pytest.raises(RuntimeError, match="1 step in a row.*Received None"):
        es.evolve([0], lambda w: None, steps=1, num_workers=0)


def test_nothing_is_best_without_a_validation_score(tmp_path):
    with pytest.raises(RuntimeError, match="No policy could be scored.*the disk is full"):
        evolve(tmp_path, {"m8": "raise"}, steps=10**6, validate_every=1)
    assert not (tmp_path / "best_weights.npy").exists()


@pytest.mark.parametrize("budget", [{"target": 0.1}, {"minutes": 1e-9}])
def test_a_target_or_the_clock_ends_a_run(budget):
    seen = []
    result = es.evolve(
        [0], lambda w: w[0], steps=10**6, num_workers=0, on_step=seen.append, **budget
    )
    assert result.step == (10 if "target" in budget else 0)
    assert [step.step for step in seen] == list(range(result.step + 1))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("in_numpy", {"in_numpy": True}),
        ("timeout", {"timeout": 5}),
        ("gradient", {"gradient": es.Gradient(), "optimizer": es.CMA()}),
    ],
)
def test_an_argument_with_no_effect_is_named(name, arguments):
    with pytest.warns(UserWarning, match=f"`{name}` is ignored"):
        es.evolve([0], sum, steps=1, num_workers=0, **arguments)


def test_other_starting_weights_are_refused_on_a_resume(tmp_path):
    first = es.evolve([0], sum, tmp_path, steps=1, num_workers=0)
    # The last call gives weights that are no longer the best, as after an interrupted call.
    for steps, same in enumerate([[0], first.best_weights, first.best_weights], 1):
        assert es.evolve(same, sum, tmp_path, steps=steps, num_workers=0).step == steps
    with pytest.raises(ValueError, match="began with other weights than `policy` has"):
        es.evolve([5], sum, tmp_path, steps=4, num_workers=0)


def test_a_run_that_is_not_learning_says_so(caplog):
    assert es.evolve([0], sum, steps=3, num_workers=0).stall is None
    assert "not learning" in es.evolve([0], lambda w: 1, steps=3, num_workers=0).stall
    assert caplog.text.count("not learning") == 1


def test_diverging_weights_are_an_error():
    with pytest.raises(RuntimeError, match="overflowed at step 1"):
        evolve(optimizer=es.Momentum(1e60))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_checkpoint_resumes(unbroken, testdata, tmp_path, version):
    shutil.copytree(testdata / "es" / f"run-{version}", tmp_path, dirs_exist_ok=True)
    result = evolve(tmp_path)
    assert result.resumed_from == 2
    assert result.weights == pytest.approx(unbroken.weights, rel=1e-5)
    assert result.start_score == pytest.approx(unbroken.start_score)
    assert result.evaluations == unbroken.evaluations


def test_a_newer_checkpoint_is_refused(testdata, tmp_path):
    old = runs.read_checkpoint(testdata / "es" / "run-v1")
    with runs.Run(tmp_path, "es", old.settings) as run:
        run.save(old.state | {"version": 4}, old.arrays)
    with pytest.raises(ValueError, match="version 4.*Upgrade tfops"):
        evolve(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": []}, "no trainable weights"),
        ({"policy": [0, np.nan]}, "nan at index 1"),
        ({"policy": None}, "`policy` must be"),
        ({"evaluator": es.SamplingEvaluator}, "`evaluator` must be an object"),
        ({"evaluator": es.SamplingEvaluator([1])}, "needs a `worker` class"),
        ({"worker": workers.Bowl}, "needs no `worker`"),
        ({"optimizer": "adam"}, "`optimizer` must be"),
        ({"steps": -1}, "`steps` must be"),
        ({"bounds": (1, 2)}, "within `bounds`. Received 0 at index 0"),
        ({"bounds": ([0, 0], 1)}, r"`bounds` must be \(low, high\)"),
        ({"policy": np.zeros(1001), "optimizer": es.CMA()}, "up to 1,000 weights"),
        ({"seed": 0.5}, "`seed` must be"),
    ],
)
def test_wrong_arguments_are_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        es.evolve(**{"policy": [0], "evaluator": sum, "out": tmp_path / "run", **arguments})
    assert not (tmp_path / "run").exists()
