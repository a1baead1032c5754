"""Measures a policy against clang's own choices, module by module and after linking."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

from tfops.llvm import channel, compiling, linking, parallel, sizes
from tfops.llvm.corpus import LoadedModuleSpec

_WORST_SHOWN = 10


@dataclasses.dataclass(frozen=True)
class Comparison:
    """One module, one linked project or the total, without the policy and with it."""

    name: str
    baseline: sizes.Size
    policy: sizes.Size

    @property
    def growth(self) -> int:
        return self.policy.total - self.baseline.total

    def as_json(self) -> dict[str, Any]:
        return {
            "baseline_bytes": self.baseline.total,
            "policy_bytes": self.policy.total,
            "percent_smaller": percent_smaller(self.baseline.total, self.policy.total),
            "baseline_text_bytes": self.baseline.text,
            "policy_text_bytes": self.policy.text,
        }


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`modules` are objects before linking. `failures` are in no figure, on either side."""

    projects: list[Comparison]
    modules: list[Comparison]
    baseline_seconds: float
    policy_seconds: float
    failures: list[str]

    @property
    def total(self) -> Comparison:
        """The linked projects, added up."""
        baseline = sum((project.baseline for project in self.projects), sizes.Size())
        policy = sum((project.policy for project in self.projects), sizes.Size())
        return Comparison("total", baseline, policy)

    @property
    def worst(self) -> list[Comparison]:
        """The modules that grew most."""
        grown = [module for module in self.modules if module.growth > 0]
        return sorted(grown, key=lambda module: -module.growth)[:_WORST_SHOWN]

    def as_json(self) -> dict[str, Any]:
        lists = {"projects": self.projects, "worst": self.worst, "modules": self.modules}
        return {
            **self.total.as_json(),
            "baseline_seconds": self.baseline_seconds,
            "policy_seconds": self.policy_seconds,
            **{k: [{"name": c.name, **c.as_json()} for c in each] for k, each in lists.items()},
            "failures": self.failures,
        }


def percent_smaller(baseline: float, policy: float) -> float:
    return 100 * (baseline - policy) / baseline if baseline else 0.0


def evaluate(
    modules: Sequence[LoadedModuleSpec],
    advisor: compiling.Advisor,
    decision: channel.Decision = channel.INLINING_WITH_LINKAGE,
    *,
    flags: Sequence[str] = (),
    projects: bool = False,
    jobs: int | None = None,
    timeout: float = channel.DEFAULT_TIMEOUT,
    on_module: Callable[[int], object] = lambda done: None,
) -> Evaluation:
    """Compiles each module twice. `flags` are added to the compile that `advisor` answers."""
    sides = ((None, linking.SECTION_FLAGS), (advisor, (*linking.SECTION_FLAGS, *flags)))

    def both(index: int) -> tuple[str, list[tuple[bytes, float]] | channel.CompileError]:
        module, results = modules[index], []
        for who, extra in sides:
            start = time.perf_counter()
            try:
                made = compiling.compile_module(module, who, decision, flags=extra, timeout=timeout)
            except channel.CompileError as error:
                return module.name, error
            results.append((made, time.perf_counter() - start))
        return module.name, results

    objects: tuple[dict[str, bytes], dict[str, bytes]] = ({}, {})
    seconds, failures = [0.0, 0.0], []
    for done, (name, results) in enumerate(parallel.in_order(both, range(len(modules)), jobs), 1):
        on_module(done)
        if isinstance(results, channel.CompileError):
            failures.append(str(results))
            continue
        for side, (made, took) in enumerate(results):
            objects[side][name] = made
            seconds[side] += took
    if not objects[0]:
        raise RuntimeError(f"No module compiled. {failures[0]}")
    each = [Comparison(n, *(sizes.measure(side[n]) for side in objects)) for n in objects[0]]
    before, after = (linking.linked_sizes(side, projects) for side in objects)
    linked = [Comparison(name, before[name], after[name]) for name in before]
    return Evaluation(linked, each, seconds[0], seconds[1], failures)
