"""Mock workers, modules and a policy, to try a setup or a cluster without a compiler."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import gin
import numpy as np

from tfops import vocab
from tfops.arguments import require_count
from tfops.es.evaluators import DELTA

__all__ = [
    "DELTA",
    "ESTraceWorker",
    "ESWorker",
    "SizeReturningESWorker",
    "mock_modules",
    "mock_policy",
]

_BASELINE_SIZE = 100
_BASELINE_TRACE_COST = 10


@gin.configurable
class ESWorker:
    """Each policy that it compiles costs `delta` more than the last, against a baseline of 100.

    Sizes are short by DELTA, which the evaluator adds, so rewards are round: 0.99, 0.98, ...

    >>> worker = ESWorker(delta=2.0)
    >>> [worker.compile(policy, ["module"]) for policy in (None, b"first", b"second")]
    [99.99, 1.99, 3.99]

    Args:
        delta: What each policy adds to the cost.
        initial_value: The cost that the first one adds to.
    """

    def __init__(self, *, delta: float = 1.0, initial_value: float = 0.0) -> None:
        self.delta = delta
        self.function_value = initial_value

    def compile(self, policy: bytes | None, modules: Sequence[Any]) -> float:
        if not (policy and modules):
            return _BASELINE_SIZE - DELTA
        self.function_value += self.delta
        return self.function_value - DELTA


@gin.configurable
class SizeReturningESWorker:
    """Reports the length of the first module's IR, whatever the policy.

    >>> from tfops.es import testing
    >>> SizeReturningESWorker().compile(None, testing.mock_modules(2))
    100
    """

    def __init__(self) -> None:
        """gin needs a constructor to register."""

    def compile(self, policy: bytes | None, modules: Sequence[Any]) -> int:
        return len(modules[0].loaded_ir) if modules else 0


@gin.configurable
class ESTraceWorker:
    """Costs 1, 2, 3, ... for the policies that it sees, against a baseline of 10.

    >>> measure = ESTraceWorker().compile_corpus_and_evaluate
    >>> [measure(["module"], "index", "trace", policy) for policy in (None, b"first", b"second")]
    [10, 1, 2]
    """

    def __init__(self) -> None:
        self.function_value = 0

    def compile_corpus_and_evaluate(
        self,
        modules: Sequence[Any],
        function_index_path: str,
        bb_trace_path: str,
        policy_as_bytes: bytes | None,
    ) -> int:
        if not (modules and function_index_path and bb_trace_path and policy_as_bytes):
            return _BASELINE_TRACE_COST
        self.function_value += 1
        return self.function_value


@dataclasses.dataclass(frozen=True)
class _Module:
    name: str
    loaded_ir: bytes


@gin.configurable
def mock_modules(count: int = 10) -> list[Any]:
    """Modules named module0, module1, ..., with 100, 200, ... bytes of `loaded_ir`.

    >>> [(module.name, len(module.loaded_ir)) for module in mock_modules(2)]
    [('module0', 100), ('module1', 200)]

    Args:
        count: How many to make.
    """
    require_count("count", count)
    return [_Module(f"module{i}", bytes(100 * (i + 1))) for i in range(count)]


@gin.configurable
def mock_policy() -> Any:
    """A small TF-Agents policy that chooses 0 or 1 from the int64 feature `edge_count`.

    >>> list(mock_policy().time_step_spec.observation)
    ['edge_count']
    """
    from tfops.agents import make_policy  # This selects legacy Keras, so it precedes TensorFlow.

    # isort: split
    import tensorflow as tf

    edges = vocab.fit({"edge_count": np.arange(100)}, num_quantiles=10)
    return make_policy({"edge_count": tf.TensorSpec((), tf.int64)}, 2, edges, hidden=(4,))
