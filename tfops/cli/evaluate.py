"""`tfops evaluate`: a policy against its rivals, in an environment or in the compiler."""

import json
import math
from pathlib import Path
from typing import Any

import click

from tfops import envs
from tfops.cli import console, control
from tfops.training import ginconfig
from tfops.training.checkpoints import as_strict_json


@click.command("evaluate")
@click.argument("policy")
@click.argument("corpus_dir", metavar="[CORPUS]", type=click.Path(path_type=Path), required=False)
@control.environment_options
@click.option(
    "--against",
    multiple=True,
    metavar="RIVAL",
    help="With --env: another policy, random, or module:function. Each plays the same seeds.",
)
@click.option("--episodes", type=click.IntRange(1), default=100, help="With --env. [default: 100]")
@click.option(
    "--max-steps",
    type=click.IntRange(1),
    help="With --env: cut episodes short here. [default: the registered limit, or 10,000]",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="A folder for a corpus' JSON and plot. [default: tfops-evaluation; none with --json]",
)
@click.option("--projects", is_flag=True, help="Link each top folder of the corpus on its own.")
@click.option(
    "--link",
    metavar="COMMAND",
    help="Your build's link command, run from here. [default: a usual link with --gc-sections]",
)
@click.option("--modules", "list_modules", is_flag=True, help="List every module in the table.")
@click.option("--jobs", "-j", type=click.IntRange(1), help="The same as --workers.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    policy: str, corpus_dir: Path | None, jobs: int | None, as_json: bool, **options: Any
) -> None:
    """Measure a policy against its rivals in an environment, or against clang on a corpus.

    \b
    tfops evaluate run --env CartPole-v1 --against random --against rules.py:balance
    tfops evaluate shipped corpus

    POLICY is an export's folder. With --env it may also be random or module:function. With a
    CORPUS it may be `shipped`, or `default` to replay clang's own choices.
    """
    if jobs and options["num_workers"] is not None:
        raise click.UsageError("Give --workers or --jobs, which mean the same.")
    workers = options.pop("num_workers") or jobs
    of_corpus = {name: options.pop(name) for name in ("out", "projects", "link", "list_modules")}
    if (corpus_dir is None) == (options["env"] is None):
        raise click.UsageError("Give --env or a CORPUS, and not both.")
    if corpus_dir is None:
        _refuse(of_corpus, "a CORPUS")
        _play(policy, as_json, workers or 0, options)
    else:
        from tfops.cli import evaluate_corpus

        _refuse(options, "--env")
        evaluate_corpus.measure(policy, corpus_dir, jobs=workers, as_json=as_json, **of_corpus)


def _refuse(options: dict[str, Any], needed: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(str(option.name))
        if option.name in options and source is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{option.opts[0]} needs {needed}.")


def _play(policy: str, as_json: bool, workers: int, options: dict[str, Any]) -> None:
    given = {name: value for name, value in options.items() if value is not None}
    making = {name: given.pop(name) for name in control.FACTORY if name in given}
    with ginconfig.plain_errors():
        environment = envs.factory(given.pop("env"), **making)
        episodes = given["episodes"]
    with console.progress("Playing", episodes * (1 + len(given["against"]))) as update:
        ours, *rivals = envs.evaluate(
            policy, environment, num_workers=workers, progress=lambda n: update(n, ""), **given
        )
    for each in (ours, *rivals):
        if each.failures:
            console.notice(f"{each.name} failed {each.failures:,} of its episodes. {each.error}")
    if as_json:
        rows = {"policy": vars(ours), "rivals": [vars(each) for each in rivals]}
        report = {"environment": environment.name, "episodes": episodes, **rows}
        print(json.dumps(as_strict_json(report)))
        return
    header = "Policy", "Mean return", "95% interval", "Failed episodes", "Forbidden actions"
    console.table(header, map(_row, (ours, *rivals)))
    for rival in rivals:
        if rival.difference_interval:
            console.say(
                f"Against {rival.name}, the difference is {rival.difference:+.4g} "
                f"({_span(rival.difference_interval)}) over {episodes:,} episodes. "
                f"{_verdict(*rival.difference_interval)}"
            )


def _row(own: envs.evaluation.Standing) -> tuple[object, ...]:
    figures = ("none", "") if math.isnan(own.mean) else (f"{own.mean:.5g}", _span(own.interval))
    return own.name, *figures, own.failures, own.forbidden_actions


def _span(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.4g} to {interval[1]:.4g}"


def _verdict(low: float, high: float) -> str:
    if low > 0:
        return "The policy is better."
    if high < 0:
        return "The policy is worse."
    return "They earn the same." if low == high else "That may be chance. Play more --episodes."
