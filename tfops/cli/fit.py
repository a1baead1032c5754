"""`tfops fit`: data files in, a vocabulary folder out."""

import json
from pathlib import Path
from typing import Any

import click

from tfops import vocab
from tfops.cli import console, reading
from tfops.cli.inspect import health_as_json, print_health


@click.command("fit")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    metavar="DIR",
    help="The vocabulary's folder. Its *.buckets files are replaced; other files stay.",
)
@click.option(
    "--num-quantiles", default=1000, show_default=True, metavar="N", help="Gives N - 1 edges."
)
@click.option(
    "--distinct", is_flag=True, help="Count each distinct value once, so ties use up no edges."
)
@reading.options
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(files: tuple[str, ...], out: Path, as_json: bool, **options: Any) -> None:
    """Fit a vocabulary of quantiles to data files, in one pass.

    FILE is a TFRecord, an LLVM training log, or a CSV, TSV, Parquet or JSON Lines table; or a
    folder or quoted glob of them.
    """
    with console.progress("Reading", announce=False) as update:
        vocabulary = vocab.fit_files(
            files,
            progress=lambda rows: update(rows, f"{rows:,} rows"),
            notice=console.notice,
            **options,
        )
    vocabulary.save(out)
    health = vocab.check_health(vocabulary)
    if as_json:
        click.echo(json.dumps({"out": str(out), "features": health_as_json(health)}, indent=2))
        return
    print_health(health)
    sketched = [name for name, feature in vocabulary.items() if not feature.exact]
    if sketched:
        console.say(f"Within 0.1% in rank, for their many distinct values: {', '.join(sketched)}")
    console.say(f"Wrote {len(vocabulary):,} feature{'s' * (len(vocabulary) > 1)} to {out}")
