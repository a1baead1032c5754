import pytest

from tfops.training import convergence


def curve(*rows):
    names = convergence.STEPS, convergence.RETURN, convergence.ERROR
    return [dict(zip(names, row, strict=False)) for row in rows]


@pytest.mark.parametrize(
    ("steps", "cost", "due"),
    [(1400, 100, True), (1290, 100, False), (1400, 1000, False), (1500, 1000, True)],
)
def test_validation_waits_for_training_worth_its_cost(steps, cost, due):
    assert convergence.validation_is_due(curve((1000, 5, 1), (1100,)), steps, cost) is due


@pytest.mark.parametrize(
    ("last", "solved"),
    [
        ([(2, 110, 1), (3, 110, 1)], False),  # It may still gain.
        ([(2, 110, 1), (60_000, 110.5, 1)], True),
        ([(2, 110, 6), (60_000, 109, 6)], False),  # It may have been luck.
        ([(2, 100, 0)], True),
    ],
)
def test_a_task_is_solved_once_the_threshold_is_surely_passed(last, solved):
    assert convergence.solved(curve((1, 10, 1), *last), 100) is solved


@pytest.mark.parametrize(("steps", "level"), [(159_000, False), (160_000, True)])
def test_a_run_is_level_when_it_has_doubled_with_no_gain(steps, level):
    assert convergence.level(curve((1, 10, 1), (80_000, 50, 1), (steps, 50.5, 1))) is level


# Each quarter's mean has a standard error of 3, so their difference has one of 4.24.
@pytest.mark.parametrize(("gain", "level"), [(4, True), (5, False), (-50, True)])
def test_a_run_whose_training_return_still_rises_is_not_level(gain, level):
    returns = {40_000: -500, 100_000: 0, 120_000: 6, 140_000: gain, 150_000: 6 + gain}
    rows = [{convergence.STEPS: at, convergence.TRAINING: each} for at, each in returns.items()]
    rows += curve((1, 10, 1), (80_000, 50, 1), (160_000, 50, 1))
    assert convergence.level(sorted(rows, key=lambda row: row[convergence.STEPS])) is level
