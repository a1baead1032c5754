"""Measures a policy against clang's own choices, module by module and after linking."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

from tfops.llvm import builds, channel, compiling, linking, sizes
from tfops.llvm.corpus import LoadedModuleSpec
from tfops.llvm.link_command import LinkCommand
from tfops.workers import threads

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
    """`modules` are objects before linking, of which an LTO build has none.

    `failures` are in no figure, on either side. The policy had no say in `left_to_clang` modules.
    """

    projects: list[Comparison]
    modules: list[Comparison]
    baseline_seconds: float
    policy_seconds: float
    failures: list[str]
    left_to_clang: int = 0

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
            "left_to_clang": self.left_to_clang,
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
    link: LinkCommand | None = None,
    applies: Callable[[builds.Build], bool] = lambda build: True,
) -> Evaluation:
    """Compiles each module twice, and links both sides with `link` or else in the usual way.

    `advisor` answers for the modules that it `applies` to, and `flags` are added there.
    """
    common = linking.flags_for(link)

    def both(index: int) -> tuple[str, builds.Build, list[tuple[bytes, float]] | Exception]:
        module, results = modules[index], []
        sides = [(None, common), (advisor, (*common, *flags))]
        for who, extra in sides[: 1 + applies(module.build)]:
            start = time.perf_counter()
            try:
                made = compiling.for_link(module, who, decision, flags=extra, timeout=timeout)
            except channel.CompileError as error:
                return module.name, module.build, error
            results.append((made, time.perf_counter() - start))
        return module.name, module.build, [results[0], results[-1]]

    objects: tuple[dict[str, bytes], dict[str, bytes]] = ({}, {})
    seconds, failures, options = [0.0, 0.0], [], {}
    outcomes = threads.commands_in_order(both, range(len(modules)), jobs)
    for done, (name, build, results) in enumerate(outcomes, 1):
        on_module(done)
        if isinstance(results, Exception):
            failures.append(str(results))
            continue
        options[name] = build
        for side, (made, took) in enumerate(results):
            objects[side][name] = made
            seconds[side] += took
    if not options:
        raise RuntimeError(f"No module compiled. {failures[0]}")
    kinds = {build.lto for build in options.values()}
    if decision.backends and kinds.isdisjoint(("thin", "backend")):
        raise ValueError("The policy is for ThinLTO's back ends, and the corpus has no ThinLTO.")
    each = [
        Comparison(name, *(sizes.measure(side[name]) for side in objects))
        for name, build in options.items()
        if build.lto not in ("full", "thin")
    ]
    in_link = advisor if decision.backends and "thin" in kinds else None
    before, after = (
        linking.linked_sizes(side, projects, link=link, options=options, advisor=who)
        for side, who in zip(objects, (None, in_link), strict=True)
    )
    linked = [Comparison(name, before[name], after[name]) for name in before]
    left = sum(not applies(build) for build in options.values())
    return Evaluation(linked, each, seconds[0], seconds[1], failures, left)
