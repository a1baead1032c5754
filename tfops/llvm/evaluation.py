"""Measures a policy against clang's own choices, module by module and after linking."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfops.llvm import builds, channel, compiling, decisions, linking, sizes
from tfops.llvm.advisor_types import Advisor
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

    def as_json(self) -> dict[str, float]:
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

    def as_json(self) -> dict[str, object]:
        lists = {"projects": self.projects, "worst": self.worst, "modules": self.modules}
        return {
            **self.total.as_json(),
            "baseline_seconds": self.baseline_seconds,
            "policy_seconds": self.policy_seconds,
            **{k: [{"name": c.name, **c.as_json()} for c in each] for k, each in lists.items()},
            "failures": self.failures,
            "left_to_clang": self.left_to_clang,
        }


class _Object(NamedTuple):
    content: bytes
    seconds: float


class _Compiled(NamedTuple):
    name: str
    build: builds.Build
    baseline: _Object
    policy: _Object


def percent_smaller(baseline: float, policy: float) -> float:
    return 100 * (baseline - policy) / baseline if baseline else 0.0


def evaluate(
    modules: Sequence[LoadedModuleSpec],
    advisor: Advisor,
    decision: decisions.Decision = decisions.INLINING_WITH_LINKAGE,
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

    def compile_both(index: int) -> _Compiled | channel.CompileError:
        module = modules[index]

        def timed(who: Advisor | None, flags: Sequence[str]) -> _Object:
            start = time.perf_counter()
            content = compiling.for_link(module, who, decision, flags=flags, timeout=timeout)
            return _Object(content, time.perf_counter() - start)

        try:
            baseline = timed(None, common)
            policy = timed(advisor, (*common, *flags)) if applies(module.build) else baseline
        except channel.CompileError as error:
            return error
        return _Compiled(module.name, module.build, baseline, policy)

    compiled, failures = [], []
    outcomes = threads.commands_in_order(compile_both, range(len(modules)), jobs)
    for done, outcome in enumerate(outcomes, 1):
        on_module(done)
        if isinstance(outcome, channel.CompileError):
            failures.append(str(outcome))
        else:
            compiled.append(outcome)
    options = {each.name: each.build for each in compiled}
    if not options:
        raise RuntimeError(f"No module compiled. {failures[0]}")
    kinds = {build.lto for build in options.values()}
    if decision.backends and kinds.isdisjoint(("thin", "backend")):
        raise ValueError("The policy is for ThinLTO's back ends, and the corpus has no ThinLTO.")
    unlinked = [
        Comparison(c.name, sizes.measure(c.baseline.content), sizes.measure(c.policy.content))
        for c in compiled
        if c.build.lto not in ("full", "thin")
    ]
    link_sizes = functools.partial(
        linking.linked_sizes, projects=projects, link=link, options=options
    )
    in_link = advisor if decision.backends and "thin" in kinds else None
    before = link_sizes({each.name: each.baseline.content for each in compiled})
    after = link_sizes({each.name: each.policy.content for each in compiled}, advisor=in_link)
    return Evaluation(
        projects=[Comparison(name, before[name], after[name]) for name in before],
        modules=unlinked,
        baseline_seconds=sum(each.baseline.seconds for each in compiled),
        policy_seconds=sum(each.policy.seconds for each in compiled),
        failures=failures,
        left_to_clang=sum(not applies(each.build) for each in compiled),
    )
