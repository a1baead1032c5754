"""`tfops optimize`: from a corpus to an exported inlining policy."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import click
import gin

from tfops.cli import console, startup
from tfops.llvm import corpus
from tfops.llvm.optimize import pipeline
from tfops.llvm.optimize.settings import Job
from tfops.llvm.optimize.study import POLICY, Standing, Study
from tfops.outputs import atomic
from tfops.training import ginconfig, runs

_MOST_NOTICES = 5
# A run may be resumed for longer, or on other workers.
_MAY_CHANGE = ["DaskPool", "patience", "timeout", "minutes", "rounds", "num_workers", "scheduler"]
_RESULT = "result.json"
_OUTPUT = atomic.Output.with_report("run's result", (_RESULT,), "beats_baseline")


@click.command("optimize")
@click.argument("corpus_dir", metavar="CORPUS", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The run's folder.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    help="The time to spend, over all resumes. [default: 10, unless --rounds is given]",
)
@click.option("--rounds", type=click.IntRange(min=0), help="Stop here. Such a run repeats exactly.")
@click.option("--projects", is_flag=True, help="Each top folder of the corpus is its own project.")
@click.option(
    "--validate", multiple=True, metavar="FOLDER", help="Keep these modules out of training."
)
@click.option(
    "--link",
    metavar="COMMAND",
    help="Your build's link command, run from here. [default: a usual link with --gc-sections]",
)
@click.option("--seed", type=click.IntRange(min=0))
@click.option("--workers", "-j", "num_workers", type=click.IntRange(min=1), help="[default: cores]")
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster's workers instead.")
@click.option("--gin-file", "files", multiple=True, help="Such as optimize_es or optimize_ppo.")
@click.option("--gin-binding", "bindings", multiple=True, metavar="'NAME.PARAMETER = VALUE'")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    corpus_dir: Path,
    out: Path,
    files: tuple[str, ...],
    bindings: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Train a policy that makes a corpus smaller than -Oz. Run it again to resume."""
    modules = corpus.Corpus(corpus_dir)  # A wrong path is reported before TensorFlow starts.
    atomic.check_directory(out, _OUTPUT)
    startup.start_tensorflow(agents=True)
    ginconfig.parse(files, bindings)
    with gin.unlock_config():
        for name, value in options.items():
            if value is not None and value is not False and value != ():
                gin.bind_parameter(f"tfops.llvm.optimize.{name}", value)
    with ginconfig.recorded(out, [*_MAY_CHANGE, "seed"]) as save_config:

        def show(standing: Standing, activity: str) -> None:
            save_config()
            gain = standing.percent_smaller
            so_far = "" if gain is None else f"{_verdict(gain)} after round {standing.round}; "
            update(standing.seconds, so_far + activity)

        job = Job()
        with console.progress("Optimizing", job.minutes and 60 * job.minutes) as update:
            study = pipeline.optimize(modules, out, job, show)
    _report(study, out, as_json)


def _verdict(gain: float) -> str:
    return f"{abs(gain):.2f}% {'larger' if gain < 0 else 'smaller'}"


def _report(study: Study, out: Path, as_json: bool) -> None:
    standing, compilers, policy = study.standing, study.compilers, out / POLICY
    gain = standing.percent_smaller or 0.0
    summary = {
        **dataclasses.asdict(standing),
        "percent_smaller": gain,
        "beats_baseline": gain > 0,
        "held_out": compilers.split.held_out,
        "failures": compilers.failures,
    }
    with atomic.new_directory(out, _OUTPUT) as staged:
        (staged / _RESULT).write_text(json.dumps(summary, indent=2) + "\n")
    for name, error in list(compilers.failures.items())[:_MOST_NOTICES]:
        console.notice(f"{name} failed: {error}")
    if as_json:
        print(json.dumps({**summary, "policy": str(policy)}, indent=2))
    else:
        judges = "held out" if compilers.split.held_out else "also trained on"
        rows = [
            ("Validation modules", f"{len(compilers.validation):,}, {judges}"),
            ("Linked bytes, clang alone", f"{standing.baseline_bytes:,}"),
            ("Linked bytes, with the policy", f"{standing.policy_bytes:,}, {_verdict(gain)}"),
            ("Best round", f"{standing.best_round} of {standing.round}"),
            ("Priced decisions", f"{standing.labels:,}"),
            ("Modules that failed", f"{len(compilers.failures):,}"),
            ("Minutes", f"{standing.seconds / 60:.1f}"),
        ]
        console.table(["Inlining policy", ""], rows)
        console.say(f"Wrote {policy}, {out / runs.PLOT} and {out / _RESULT}")
    if gain <= 0:
        console.notice(
            f"Warning: this policy {'lost to' if gain < 0 else 'did not beat'} -Oz on validation. "
            "Build with plain clang, or run again with more --minutes."
        )
    elif not as_json:
        console.say(f"Build with: TFOPS_POLICY={policy.resolve()} CC=tfops-cc CXX=tfops-c++")
