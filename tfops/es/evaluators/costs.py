"""Evaluators whose workers report a cost, such as a size, to be set against a baseline's."""

import abc
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gin
import numpy as np

from tfops.arguments import require_count, warn_ignored
from tfops.envs.collector import LEAST_SUCCESS
from tfops.es.evaluators.evaluator import VALIDATION_ATTEMPTS, Evaluator, ask
from tfops.outputs.atomic import StrPath
from tfops.workers import Outcome, Pool

DELTA = 0.01
_HELD_OUT_ONE_IN = 5
_MOST_HELD_OUT = 100

# A policy, or None for the baseline, and the label of a case.
_Call = tuple[bytes | None, str]
# Groups of policies, each with the cases to measure them on, by label.
_Work = Sequence[tuple[Sequence[bytes], Mapping[str, object]]]


class _CostEvaluator(Evaluator):
    """A case, a module or a trace, is what one call measures. Each has one baseline."""

    _METHOD: str
    _baselines: dict[str, float]
    # The validation cases that work, once that is known.
    _usable: list[str] | None

    def __init__(
        self, cases: Sequence[object], validation: Sequence[object] | None, sample: int
    ) -> None:
        self._cases, self._validation, self._sample = cases, validation, sample
        self._training = np.arange(len(cases))
        self._held_out = np.arange(len(cases))
        if validation is None and (count := min(len(cases) // _HELD_OUT_ONE_IN, _MOST_HELD_OUT)):
            # Spread evenly, since neighbours in a corpus come from the same project.
            self._held_out = (np.arange(count) * 2 + 1) * len(cases) // (2 * count)
            self._training = np.setdiff1d(self._training, self._held_out)
        self.restore({})

    @abc.abstractmethod
    def _arguments(self, policy: bytes | None, case: object) -> tuple[object, ...]: ...

    def rewards(
        self, pool: Pool, pairs: Sequence[Sequence[bytes]], random: np.random.Generator
    ) -> list[list[Outcome]]:
        size = min(self._sample, len(self._training))
        samples = [random.choice(self._training, size, replace=False).tolist() for _ in pairs]
        loaded = {index: self._cases[index] for index in sorted(set().union(*samples))}
        cases = [_labelled("training", loaded, each) for each in samples]
        work = list(zip(pairs, cases, strict=True))
        costs = self._measure(pool, work, attempts=1)
        return [[_reward(costs, policy, seen) for policy in pair] for pair, seen in work]

    def validate(self, pool: Pool, policy: bytes) -> Outcome:
        if self._validation is None:
            cases = _labelled("training", self._cases, self._held_out.tolist())
        else:
            cases = _labelled("validation", self._validation, range(len(self._validation)))
        if self._usable is not None:
            if gone := set(self._usable) - set(cases):
                raise ValueError(
                    f"The validation data has changed since the run began: {min(gone)} is gone. "
                    "Restore it, or choose another folder."
                )
            cases = {label: cases[label] for label in self._usable}
        costs = self._measure(pool, [([policy], cases)], VALIDATION_ATTEMPTS)
        if self._usable is None:
            # Scores compare only over the same cases, so the first policy settles them.
            usable = [label for label in cases if _reward(costs, policy, [label]).error is None]
            if len(usable) / len(cases) >= LEAST_SUCCESS:
                self._usable = usable
        return _reward(costs, policy, self._usable or cases)

    def _measure(self, pool: Pool, work: _Work, attempts: int) -> dict[_Call, Outcome]:
        """New baselines go out with the policies, so that no worker waits for them."""
        costs: dict[_Call, Outcome] = {}
        calls: dict[_Call, Sequence[object]] = {}
        for policies, cases in work:
            for policy, (label, case) in itertools.product(policies, cases.items()):
                if label in self._baselines:
                    costs[None, label] = Outcome(self._baselines[label])
                else:
                    calls[None, label] = self._arguments(None, case)
                calls[policy, label] = self._arguments(policy, case)
        costs |= ask(pool, self._METHOD, calls, attempts)
        for (asked, label), cost in costs.items():
            if asked is None and cost.error is None:
                self._baselines[label] = cost.value
        return costs

    def settings(self) -> dict[str, Any]:
        held_out = self._held_out if self._validation is None else self._validation
        return {"cases": len(self._cases), "validation": len(held_out), "sample": self._sample}

    def state(self) -> dict[str, Any]:
        return {"baselines": self._baselines, "validation": self._usable}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._baselines = dict(state.get("baselines", {}))
        self._usable = state.get("validation")


def _labelled(
    part: str, cases: Sequence[object] | Mapping[int, object], indices: Iterable[int]
) -> dict[str, object]:
    """Names alone may repeat, within a corpus or between two."""
    labels = {}
    for index in indices:
        case = cases[index]
        name = os.path.basename(case) if isinstance(case, str) else getattr(case, "name", "")
        labels[f"{name} ({part} {index})".strip()] = case
    return labels


def _reward(costs: Mapping[_Call, Outcome], policy: bytes, labels: Iterable[str]) -> Outcome:
    """The share of the total that is saved. A mean of ratios would favour small modules."""
    total = baseline_total = 0.0
    for label in labels:
        baseline, cost = costs[None, label], costs[policy, label]
        if (error := baseline.error or cost.error) is not None:
            return Outcome(error=f"{label}: {error}")
        if baseline.value + DELTA <= 0:
            return Outcome(
                error=f"{label}: A baseline cannot be negative. Received {baseline.value}."
            )
        total += cost.value + DELTA
        baseline_total += baseline.value + DELTA
    return Outcome(1 - total / baseline_total)


def _require_modules(name: str, modules: Sequence[object]) -> None:
    if isinstance(modules, str | bytes | Mapping) or not hasattr(modules, "__getitem__"):
        raise ValueError(
            f"`{name}` must be a sequence of modules, such as a list or a Corpus. "
            f"Received {modules!r}."
        )
    if len(modules) == 0:
        raise ValueError(f"`{name}` must hold at least one module. Received none.")


def _paths(name: str, paths: StrPath | Sequence[StrPath]) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not listed or not all(listed):
        raise ValueError(f"`{name}` must be a path or a list of paths. Received {paths!r}.")
    return [os.fspath(path) for path in listed]


@gin.configurable(module="tfops.es")
class SamplingEvaluator(_CostEvaluator):
    """Draws modules for each pair, and calls `worker.compile(policy, [module])` for a size.

    >>> from tfops import es
    >>> evaluator = SamplingEvaluator(es.testing.mock_modules(1))
    >>> result = es.evolve([0.0], evaluator, worker=es.testing.ESWorker, steps=0, num_workers=0)
    >>> result.start_score
    0.99

    Args:
        modules: What to train on, as a list or a Corpus.
        validation_modules: What chooses the best policy. By default one module in five is held
            out, and at most 100. Fewer than five serve for both training and validation.
        modules_per_pair: How many modules each pair of policies is scored on.
    """

    _METHOD = "compile"

    def __init__(
        self,
        modules: Sequence[object],
        validation_modules: Sequence[object] | None = None,
        modules_per_pair: int = 1,
    ) -> None:
        _require_modules("modules", modules)
        if validation_modules is not None:
            _require_modules("validation_modules", validation_modules)
        require_count("modules_per_pair", modules_per_pair)
        super().__init__(modules, validation_modules, modules_per_pair)
        warn_ignored(
            f"each pair gets all {len(self._training)} training modules",
            modules_per_pair=modules_per_pair > len(self._training),
        )

    def _arguments(self, policy: bytes | None, case: object) -> tuple[object, ...]:
        return policy, [case]


@gin.configurable(module="tfops.es")
class TraceEvaluator(_CostEvaluator):
    """Has a worker compile all `modules` and cost them against a basic-block trace.

    It calls `compile_corpus_and_evaluate(modules, function_index_path, bb_trace_path,
    policy_as_bytes)`. Only workers open the paths.

    >>> from tfops import es
    >>> evaluator = TraceEvaluator(es.testing.mock_modules(), "index", "trace")
    >>> worker = es.testing.ESTraceWorker
    >>> round(es.evolve([0.0], evaluator, worker=worker, steps=0, num_workers=0).start_score, 2)
    0.9

    Args:
        modules: What each call compiles.
        function_index_path: The index of the traced functions.
        bb_trace_path: A trace, or a list of them, from which each pair draws one.
        validation_trace_path: The traces that choose the best policy. By default they are held
            out as `SamplingEvaluator` holds out modules.
    """

    _METHOD = "compile_corpus_and_evaluate"

    def __init__(
        self,
        modules: Sequence[object],
        function_index_path: StrPath,
        bb_trace_path: StrPath | Sequence[StrPath],
        validation_trace_path: StrPath | Sequence[StrPath] | None = None,
    ) -> None:
        _require_modules("modules", modules)
        self._modules = modules
        (self._function_index_path,) = _paths("function_index_path", [function_index_path])
        validation = None
        if validation_trace_path is not None:
            validation = _paths("validation_trace_path", validation_trace_path)
        super().__init__(_paths("bb_trace_path", bb_trace_path), validation, 1)

    def _arguments(self, policy: bytes | None, case: object) -> tuple[object, ...]:
        return self._modules, self._function_index_path, case, policy

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"modules": len(self._modules)}
