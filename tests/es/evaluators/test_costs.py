import collections
import functools
import json

import numpy as np
import pytest

from tests.es import workers
from tfops import es
from tfops.workers import InProcessPool

# Bowl multiplies sizes by 0.5, 1.5 and 4.5 for these.
GOOD, FAIR, POOR = (np.float32([w]).tobytes() for w in (3, 2, 1))


@pytest.fixture(scope="module")
def shared_pool():
    with es.LocalPool(functools.partial(workers.Bowl, {"m11": "raise", "m12": "nan"}), 1) as pool:
        yield pool


@pytest.fixture
def pool(shared_pool):
    calls(shared_pool)
    return shared_pool


def calls(pool):
    return pool.map("take_calls", [()])[0].value


def pairs(count):
    return np.arange(2 * count, dtype=np.float32).view("V4").reshape(count, 2).tolist()


def test_both_sides_of_a_pair_see_the_same_modules(pool):
    evaluator = es.SamplingEvaluator(workers.modules(*[100] * 10), modules_per_pair=3)
    evaluator.rewards(pool, pairs(6), np.random.default_rng(0))
    seen = collections.defaultdict(set)
    for policy, name in calls(pool):
        seen[policy].add(name)
    assert all(len(seen[a]) == 3 and seen[a] == seen[b] for a, b in pairs(6))
    assert len({frozenset(seen[a]) for a, _ in pairs(6)}) > 1


def test_each_baseline_is_compiled_once_even_across_a_checkpoint(pool):
    first, second = (es.SamplingEvaluator(workers.modules(10, 20, 30)) for _ in range(2))
    first.rewards(pool, pairs(20), np.random.default_rng(0))
    second.restore(json.loads(json.dumps(first.state())))
    second.rewards(pool, pairs(20), np.random.default_rng(1))
    assert sorted(name for policy, name in calls(pool) if policy is None) == ["m0", "m1", "m2"]


def test_forward_differences_compile_their_shared_side_once(pool):
    evaluator = es.SamplingEvaluator(workers.modules(10))
    evaluator.rewards(pool, [(GOOD, FAIR), (POOR, FAIR)], np.random.default_rng(0))
    assert [policy for policy, _ in calls(pool)] == [None, GOOD, FAIR, POOR]


def test_a_reward_is_the_share_of_total_size_saved():
    class SavesTen:
        def compile(self, policy, modules):
            return modules[0].size - 10 * bool(policy)

    with InProcessPool(SavesTen) as pool:
        score = es.SamplingEvaluator(workers.modules(20, 1980)).validate(pool, GOOD)
    # The mean of the two ratios would be 0.25.
    assert score.value == pytest.approx(20 / 2000.02)


def test_validation_modules_are_never_trained_on(pool):
    evaluator = es.SamplingEvaluator(workers.modules(*[100] * 10))
    evaluator.validate(pool, GOOD)
    held_out = {name for _, name in calls(pool)}
    evaluator.rewards(pool, pairs(60), np.random.default_rng(0))
    trained = {name for _, name in calls(pool)}
    assert (len(held_out), len(trained), held_out & trained) == (2, 8, set())


def test_modules_of_one_name_keep_their_own_baselines(pool):
    evaluator = es.SamplingEvaluator(workers.modules(1000), workers.modules(9000))
    evaluator.rewards(pool, [(GOOD, FAIR)], np.random.default_rng(0))
    assert evaluator.validate(pool, GOOD).value == pytest.approx(0.5, abs=1e-5)


def test_a_broken_validation_module_is_left_out_for_every_policy(pool):
    modules = workers.modules(*[1000] * 12)[9:]
    evaluator = es.SamplingEvaluator(modules, modules)
    assert evaluator.validate(pool, GOOD).value == pytest.approx(0.5, abs=1e-4)
    calls(pool)
    assert evaluator.validate(pool, FAIR).value == pytest.approx(-0.5, abs=1e-4)
    assert calls(pool) == [(FAIR, "m9"), (FAIR, "m10")]


def test_a_policy_that_breaks_a_validation_module_has_no_score(pool):
    evaluator = es.SamplingEvaluator(workers.modules(10, 10))
    evaluator.validate(pool, GOOD)
    assert "m0" in evaluator.validate(pool, b"odd").error


@pytest.mark.parametrize(
    ("index", "error"),
    [(11, "OSError: the disk is full"), (12, "must be a finite number. Received nan")],
)
def test_a_failure_names_the_module_and_the_cause(pool, index, error):
    evaluator = es.SamplingEvaluator(workers.modules(*[10] * 13)[index : index + 1])
    [[outcome, _]] = evaluator.rewards(pool, [(GOOD, FAIR)], np.random.default_rng(0))
    assert outcome.error.startswith(f"m{index}") and error in outcome.error


def test_a_resume_notices_other_validation_modules(pool):
    first = es.SamplingEvaluator(workers.modules(10), workers.modules(10))
    first.validate(pool, GOOD)
    second = es.SamplingEvaluator(workers.modules(10), workers.modules(10, 10)[1:])
    second.restore(first.state())
    with pytest.raises(ValueError, match="validation data has changed.*m0"):
        second.validate(pool, GOOD)


def test_each_trace_has_its_own_baseline():
    class Tracer:
        def compile_corpus_and_evaluate(self, modules, index, trace, policy_as_bytes):
            assert (modules, index) == (["x", "y"], "index")
            return int(trace) - (0 if policy_as_bytes is None else len(policy_as_bytes)) - es.DELTA

    evaluator = es.TraceEvaluator(["x", "y"], "index", ["10", "100"], "50")
    with InProcessPool(Tracer) as pool:
        found = evaluator.rewards(pool, [(b"1", b"22")] * 20, np.random.default_rng(0))
        assert evaluator.validate(pool, b"1").value == pytest.approx(0.02)
    rounded = {tuple(round(side.value, 9) for side in pair) for pair in found}
    assert rounded == {(0.1, 0.2), (0.01, 0.02)}


@pytest.mark.parametrize("modules", [[], "corpus", None, iter([1])])
def test_modules_must_be_a_sequence_with_some_in_it(modules):
    with pytest.raises(ValueError, match="`modules` must"):
        es.SamplingEvaluator(modules)
