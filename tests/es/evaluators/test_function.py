import numpy as np
import pytest

from tfops import es
from tfops.es.evaluators.evaluator import as_number


def test_a_step_shares_one_seed_and_validation_has_its_own():
    result = es.evolve([0.0], lambda w, seed: seed, steps=3, validate_every=1, num_workers=0)
    assert [row["validation"] for row in result.curve] == [0, 0, 0, 0]
    assert len({row["reward"] for row in result.curve[1:]} - {0}) == 3
    # Different seeds within a step would have looked like a slope.
    assert result.weights.tolist() == [0]


def test_validation_is_repeated_after_a_passing_fault(tmp_path):
    def flaky(weights):
        if not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise OSError("not this time")
        return weights[1, 0]

    assert es.evolve([[1], [7]], flaky, steps=0, num_workers=0).best_score == 7


@pytest.mark.parametrize("value", [2, np.float32(2), np.array(2), np.array([[2.0]]), [2]])
def test_one_number_in_any_wrapping_is_a_score(value):
    assert as_number(es.Outcome(value)) == es.Outcome(2.0)


@pytest.mark.parametrize("value", [None, "2", [1, 2], [], {}, np.inf, np.nan, 10**400, 1j])
def test_anything_else_is_a_failure(value):
    assert "finite number" in as_number(es.Outcome(value)).error
