import itertools

import gin
import numpy as np
import pytest

from tfops import es, workers
from tfops.es import testing
from tfops.llvm import corpus

MODULES = [corpus.LoadedModuleSpec("a", b"12345"), corpus.LoadedModuleSpec("b", b"12")]
PAIRS = [(b"w1", b"w2"), (b"w3", b"w4")]


def rewards(worker, evaluator):
    with workers.InProcessPool(worker) as pool:
        pairs = evaluator.rewards(pool, PAIRS, np.random.default_rng(0))
    return [[outcome.value for outcome in pair] for pair in pairs]


def test_es_worker_counts_only_real_compiles():
    worker = testing.ESWorker(delta=2.0, initial_value=5.0)
    for policy, modules in (None, MODULES), (b"", MODULES), (b"w", []):
        assert worker.compile(policy, modules) == 100 - 0.01
    assert worker.function_value == 5
    assert [worker.compile(b"w", MODULES) for _ in range(2)] == [7 - 0.01, 9 - 0.01]
    assert worker.function_value == 9


def test_es_worker_takes_gin_bindings():
    assert testing.ESWorker().compile(b"w", MODULES) == 1 - 0.01
    gin.parse_config("ESWorker.delta = 2.0")
    assert testing.ESWorker().compile(b"w", MODULES) == 2 - 0.01


def test_size_returning_worker_measures_the_first_module():
    worker = testing.SizeReturningESWorker()
    assert [worker.compile(None, modules) for modules in (MODULES, MODULES[1:], [])] == [5, 2, 0]


def test_trace_worker_counts_only_when_it_has_all_four_arguments():
    worker = testing.ESTraceWorker()
    choices = itertools.product((MODULES, []), ("index", ""), ("trace", ""), (b"w", None))
    assert [worker.compile_corpus_and_evaluate(*each) for each in choices] == [1] + [10] * 15
    assert worker.compile_corpus_and_evaluate(MODULES, "index", "trace", b"w") == 2


@pytest.mark.parametrize(
    ("binding", "expected"),
    [
        ("", [[0.99, 0.98], [0.97, 0.96]]),
        ("ESWorker.delta = 2.0", [[0.98, 0.96], [0.94, 0.92]]),
        # Each reward is the mean of two compiles.
        ("SamplingEvaluator.modules_per_pair = 2", [[0.985, 0.965], [0.945, 0.925]]),
    ],
)
def test_rewards_are_round_numbers(binding, expected):
    gin.parse_config(binding)
    found = rewards(testing.ESWorker, es.SamplingEvaluator(MODULES))
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_a_size_that_ignores_the_policy_earns_nothing():
    assert rewards(testing.SizeReturningESWorker, es.SamplingEvaluator(MODULES)) == [[0, 0]] * 2


def test_trace_rewards_are_set_against_10():
    found = rewards(testing.ESTraceWorker, es.TraceEvaluator(MODULES, "index", "trace"))
    np.testing.assert_allclose(found, 1 - np.array([[1.01, 2.01], [3.01, 4.01]]) / 10.01)
