"""`tfops verify`: checks that every runtime agrees on an export."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfops.cli import console, startup
from tfops.quiet import silenced_stderr
from tfops.runtime import manifest

if TYPE_CHECKING:
    from tfops.export import Report


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--data", multiple=True, metavar="FILE", help="Also check on this data. Repeatable.")
@click.option(
    "--run-c", is_flag=True, help="Also compile and run its C. Only for one that you trust."
)
@click.option("--aot", is_flag=True, help="Also compile it ahead of time and run it from C++.")
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=1e-5,
    show_default=True,
    help="The largest relative difference allowed.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the generated inputs.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(
    directory: Path,
    data: tuple[str, ...],
    run_c: bool,
    aot: bool,
    tolerance: float,
    seed: int,
    as_json: bool,
) -> None:
    """Check that the SavedModel, XLA, TFLite, NumPy, ONNX and C forms in DIR agree.

    The exit status is 1 if they do not, or if a policy breaks one of LLVM's rules.
    """
    manifest.read(manifest.locate(directory))  # Refuses a wrong folder before TensorFlow starts.
    console.notice(f"Checking {directory} ...")
    startup.start_tensorflow()
    with silenced_stderr():
        from tfops import export

        report = export.verify(
            directory, list(data) or None, run_c=run_c, aot=aot, tolerance=tolerance, seed=seed
        )
    if as_json:
        # JSON has no form for bytes, NaN and the infinities, so they become text.
        loose = json.dumps(report.to_dict(), default=str)
        print(json.dumps(json.loads(loose, parse_constant=lambda x: str(float(x))), indent=2))
    else:
        show(report)
    if not report.ok:
        raise RuntimeError(f"{report.verdict()} {report.problems[0]}")


def show(report: "Report") -> None:
    """Prints a report's table and problems, and its verdict if it passed."""
    console.table(report.HEADER, report.table())
    for line in report.remarks():
        console.say(line)
    if report.ok:
        console.say(report.verdict())
