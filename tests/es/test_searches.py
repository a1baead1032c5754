import cmaes
import numpy as np
import pytest

from tfops import es
from tfops.es import searches


def valley(w):
    return -((w[0] - 3) ** 2) - 1000 * (w[0] + w[1]) ** 2


def test_cmaes_still_has_the_private_names_that_a_checkpoint_holds():
    cma = cmaes.CMA(np.zeros(3), 1.0, seed=0)
    before = {name: np.array(value) for name, value in vars(cma).items() if name != "_rng"}
    cma.tell([(x, x[0]) for x in [cma.ask() for _ in range(cma.population_size)]])
    changed = {name for name, old in before.items() if not np.array_equal(old, vars(cma)[name])}
    # The history of values only serves `should_stop`.
    assert changed - {"_mean", "_funhist_values"} == set(searches.CMA_STATE.values())


def test_cma_finds_the_end_of_a_narrow_valley_and_resumes_exactly(tmp_path):
    settings = {"optimizer": es.CMA(), "num_workers": 0}
    unbroken = es.evolve([0, 0], valley, steps=100, **settings)
    assert unbroken.best_weights == pytest.approx([3, -3], abs=1e-3)
    es.evolve([0, 0], valley, tmp_path, steps=7, **settings)
    resumed = es.evolve([0, 0], valley, tmp_path, steps=100, **settings)
    assert resumed.weights.tobytes() == unbroken.weights.tobytes()


def test_cma_takes_a_failure_for_the_worst_score():
    def score(w):
        return w[0] if w[0] < 1 else None

    result = es.evolve([0, 0], score, optimizer=es.CMA(population=16), steps=25, num_workers=0)
    assert 0.95 < result.best_score < 1
    assert result.failed_evaluations > 0 == result.dropped_pairs


@pytest.mark.parametrize("optimizer", [es.Adam(0.1), es.CMA()])
def test_no_policy_outside_the_bounds_is_scored(optimizer):
    seen = []

    def score(w):
        seen.append(w.astype(float))
        return w[0, 0] - w[0, 1]

    # The nearest float32 to 0.1 is above it.
    bounds = -1, [[0.1, np.inf]]
    result = es.evolve([[0, 0]], score, optimizer=optimizer, bounds=bounds, num_workers=0)
    assert result.best_weights == pytest.approx([0.1, -1], abs=1e-3)
    assert np.min(seen) >= -1 and np.array(seen)[:, 0, 0].max() <= 0.1
