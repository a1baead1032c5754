"""`tfops evaluate` on a corpus: a policy's bytes against clang's own."""

import json
from pathlib import Path

from tfops.cli import console
from tfops.llvm import advisors, builds, channel, corpus, decisions, evaluation, sizes
from tfops.llvm.advisor_types import Advisor
from tfops.llvm.link_command import LinkCommand
from tfops.llvm.wrapper.driver import SHIPPED, is_shipped
from tfops.outputs import atomic

_REPORT, _PLOT = "evaluation.json", "evaluation.png"
_OUTPUT = atomic.Output.with_report("evaluation", (_REPORT, _PLOT), "policy_seconds")


def measure(
    policy: str,
    corpus_dir: Path,
    out: Path | None,
    projects: bool,
    link: str | None,
    list_modules: bool,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Compares code and data with clang's own, as the linker would keep them."""
    modules = corpus.Corpus(corpus_dir)
    if out := out or (None if as_json else Path("tfops-evaluation")):
        atomic.check_directory(out, _OUTPUT)
    folder = SHIPPED if policy == "shipped" else policy
    linked_by = None if link is None else LinkCommand.read(link)
    advisor: Advisor = channel.default_advisor
    decision = decisions.REPLAY
    if policy != "default":
        advisor, decision = advisors.load(folder)
    with console.progress("Compiling with and without the policy", len(modules)) as update:
        result = evaluation.evaluate(
            modules,
            advisor,
            decision,
            projects=projects,
            jobs=jobs,
            on_module=lambda done: update(done, ""),
            link=linked_by,
            applies=builds.shipped_helps if is_shipped(folder) else lambda build: True,
        )
    for failure in result.failures:
        console.notice(f"Left out of every figure: {failure}")
    if result.left_to_clang:
        console.notice(
            f"The shipped policy leaves {result.left_to_clang:,} of the modules to clang, since it "
            "has no gain in their kind of build. For an LTO build, try `tfops tune`."
        )
    report = json.dumps(result.as_json(), indent=2)
    if as_json:
        print(report)
    else:
        _print(result, list_modules)
    if out:
        from tfops.llvm import evaluation_plot

        with atomic.new_directory(out, _OUTPUT) as staged:
            (staged / _REPORT).write_text(report + "\n")
            evaluation_plot.draw(result, staged / _PLOT)
        (console.notice if as_json else console.say)(f"Wrote {out / _REPORT} and {out / _PLOT}")


def _print(result: evaluation.Evaluation, list_modules: bool) -> None:
    if list_modules:
        _table("Module, before linking", result.modules)
    if result.worst:
        _table("Worst regressions, before linking", result.worst)
    _table("Linked", [*result.projects, result.total] if result.projects[1:] else [result.total])
    growth = [module.growth for module in result.modules]
    smaller = sum(g < 0 for g in growth)
    larger = sum(g > 0 for g in growth)
    if growth:
        console.say(f"Of {len(growth):,} modules, {smaller:,} shrank and {larger:,} grew.")
    console.say(
        f"Compiling from bitcode took {result.policy_seconds:.1f} s with the policy and "
        f"{result.baseline_seconds:.1f} s without: "
        f"{result.policy_seconds / result.baseline_seconds:.2f} times as long."
    )


def _table(title: str, rows: list[evaluation.Comparison]) -> None:
    console.table(
        (title, "Clang's bytes", "Policy's bytes", "Smaller by", ".text alone"),
        [
            (
                row.name,
                f"{row.baseline.total:,}",
                f"{row.policy.total:,}",
                f"{row.percent_smaller:.2f}%",
                f"{sizes.percent_smaller(row.baseline.text, row.policy.text):.2f}%",
            )
            for row in rows
        ],
    )
