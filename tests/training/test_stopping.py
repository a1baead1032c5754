import pytest

from tfops import training
from tfops.training.stopping import ERROR, RETURN, STEPS, TRAINING


@pytest.fixture
def run(tmp_path):
    with training.Run(tmp_path, "toy") as run:
        yield run


def validated(run, *rows):
    for steps, value, error in rows:
        run.step += 1
        run.offer(value, {}, error=error)
        run.log(**{STEPS: steps, RETURN: value, ERROR: error})
    return run


@pytest.mark.parametrize(
    ("last", "ending"),
    [
        ([(2, 110, 1), (3, 110, 1)], None),  # It may still gain.
        ([(2, 110, 1), (60_000, 110.5, 1)], "solved"),
        ([(2, 110, 6), (60_000, 109, 6)], "level"),  # It may have been luck.
        ([(2, 90, 1), (60_000, 90, 1)], None),
        ([(2, 100, 0)], "solved"),
    ],
)
def test_a_task_is_solved_once_the_threshold_is_surely_passed(run, last, ending):
    stopping = training.Stopping(training.Budget(), threshold=100)
    assert stopping.ending(validated(run, (1, 10, 1), *last), 0) == ending


@pytest.mark.parametrize(
    ("steps", "settings", "ending"),
    [
        (159_000, {}, None),
        (160_000, {}, "level"),
        (160_000, {"patience": 2}, None),
        (160_000, {"environment_steps": 160_001}, None),
        (159_000, {"environment_steps": 159_000}, "limit"),
        (159_000, {"most_iterations": 3}, "limit"),
    ],
)
def test_a_run_with_no_limit_ends_when_it_has_doubled_with_no_gain(run, steps, settings, ending):
    validated(run, (1, 10, 1), (80_000, 50, 1), (steps, 50.5, 1))
    assert training.Stopping(training.Budget(), **settings).ending(run, steps) == ending


# Each quarter's mean has a standard error of 3, so their difference has one of 4.24.
@pytest.mark.parametrize(("gain", "level"), [(4, True), (5, False), (-50, True)])
def test_a_run_whose_training_return_still_rises_is_not_level(run, gain, level):
    validated(run, (1, 10, 1), (80_000, 50, 1))
    for steps, value in {100_000: 0, 120_000: 6, 140_000: gain, 150_000: 6 + gain}.items():
        run.log(**{STEPS: steps, TRAINING: value})
    assert training.Stopping(training.Budget()).is_level(validated(run, (160_000, 50, 1))) is level
