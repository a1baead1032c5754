"""`tfops predict`: streams data files through an export, with no TensorFlow."""

import functools
import json
from pathlib import Path
from typing import Any

import click

from tfops import runtime
from tfops.cli import console, reading
from tfops.runtime import files as prediction_files

_NAMES_SHOWN = 10


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--out",
    required=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The predictions: a .csv, .tsv, .csv.gz, .tsv.gz or .parquet file.",
)
@click.option(
    "--keep",
    multiple=True,
    callback=reading.names,
    metavar="A,B",
    help="Copy these columns, such as an ID, in front of the predictions.",
)
@click.option(
    "--columns",
    multiple=True,
    callback=reading.names,
    metavar="A,B",
    help="For a model that takes one matrix: its columns, in order.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="For two classes: choose the second from this probability on.  [default: the likelier]",
)
@reading.parsing
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    model: Path,
    files: tuple[str, ...],
    out: Path,
    keep: tuple[str, ...],
    columns: tuple[str, ...] | None,
    threshold: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write the predictions of the export MODEL for each row of the data files, in order.

    Each input of the model takes the column of the same name. FILE is a table, a TFRecord or
    an LLVM training log, or a folder or quoted glob of them.
    """
    predictor = runtime.load(model).predictor(threshold)
    with console.progress("Predicting", announce=False) as update:
        summary = prediction_files.write(
            predictor,
            [*map(reading.rereadable, files)],
            out,
            keep=keep,
            order=columns or (),
            progress=lambda rows: update(rows, f"{rows:,} rows"),
            notice=functools.cache(console.notice),  # Each notice once.
            **options,
        )
    if summary.unused:
        console.notice(f"Not read by the model, and not kept: {_listed(summary.unused)}")
    if summary.empty:
        console.notice(
            f"{summary.empty:,} of the rows have no value in any input. They got a prediction too."
        )
    if summary.not_finite:
        console.notice(
            f"{summary.not_finite:,} of the rows have NaN or an infinity in their prediction. "
            "A missing value gives that, unless a tfops layer encodes its column."
        )
    if as_json:
        unusual = [each._asdict() for each in summary.unusual]
        click.echo(json.dumps({"out": str(out), **vars(summary), "unusual": unusual}, indent=2))
        return
    rows = "1 row" if summary.rows == 1 else f"{summary.rows:,} rows"
    console.say(f"Wrote {rows} to {out}, with the columns {_listed(summary.columns)}")
    if summary.unusual:
        console.say("These columns differ from the training data:")
    for each in summary.unusual:
        console.say(f"  {each}")


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
