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

    @property
    def percent_smaller(self) -> float:
        return sizes.percent_smaller(self.baseline.total, self.policy.total)

    def as_json(self) -> dict[str, float]:
        return {
            "baseline_bytes": self.baseline.total,
            "policy_bytes": self.policy.total,
            "percent_smaller": self.percent_smaller,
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
    left_to_clang: int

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


class _Compiled(NamedTuple):
    """One module without the policy and with it, and the seconds that each compile took."""

    name: str
    build: builds.Build
    baseline: bytes
    baseline_seconds: float
    policy: bytes
    policy_seconds: float


def evaluate(
    modules: Sequence[LoadedModuleSpec],
    advisor: Advisor,
    decision: decisions.Decision = decisions.INLINING_WITH_LINKAGE,
    *,
    projects: bool = False,
    jobs: int | None = None,
    on_module: Callable[[int], object] = lambda done: None,
    link: LinkCommand | None = None,
    applies: Callable[[builds.Build], bool] = lambda build: True,
) -> Evaluation:
    """Compiles each module twice, and links both sides with `link` or else in the usual way.

    `advisor` answers for the modules that it `applies` to.
    """

    def timed(module: LoadedModuleSpec, advisor: Advisor | None) -> tuple[bytes, float]:
        start = time.perf_counter()
        content = compiling.for_link(module, advisor, decision, flags=linking.flags_for(link))
        return content, time.perf_counter() - start

    def compile_both(module: LoadedModuleSpec) -> _Compiled:
        baseline = timed(module, None)
        policy = timed(module, advisor) if applies(module.build) else baseline
        return _Compiled(module.name, module.build, *baseline, *policy)

    compiled, failures = [], []
    for done, outcome in enumerate(compiling.each(compile_both, modules, jobs), 1):
        on_module(done)
        if isinstance(outcome, channel.CompileError):
            failures.append(str(outcome))
        else:
            compiled.append(outcome)
    if not compiled:
        raise RuntimeError(f"No module compiled. {failures[0]}")
    kinds = {each.build.lto for each in compiled}
    if decision.backends and kinds.isdisjoint(("thin", "backend")):
        raise ValueError("The policy is for ThinLTO's back ends, and the corpus has no ThinLTO.")
    options = {each.name: each.build for each in compiled}
    linked = functools.partial(linking.linked_sizes, projects=projects, link=link, options=options)
    in_link = advisor if decision.backends and "thin" in kinds else None
    before = linked({each.name: each.baseline for each in compiled})
    after = linked({each.name: each.policy for each in compiled}, advisor=in_link)
    return Evaluation(
        projects=[Comparison(name, before[name], after[name]) for name in before],
        modules=[
            Comparison(each.name, sizes.measure(each.baseline), sizes.measure(each.policy))
            for each in compiled
            if not each.build.before_lto
        ],
        baseline_seconds=sum(each.baseline_seconds for each in compiled),
        policy_seconds=sum(each.policy_seconds for each in compiled),
        failures=failures,
        left_to_clang=sum(not applies(each.build) for each in compiled),
    )
