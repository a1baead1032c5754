"""`tfops inspect`: a vocabulary's health, and its drift against new data."""

import dataclasses
import json
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from tfops import vocab
from tfops.cli import console, reading
from tfops.data import paths, sources
from tfops.data.options import Options
from tfops.outputs import atomic
from tfops.schema import DATE
from tfops.vocab import drift, files, manifest, page, report
from tfops.vocab.health import ColumnHealth, DatesHealth, WordsHealth


@click.command("inspect")
@click.argument("folder", metavar="VOCAB")
# click has no option that takes any number of values, so the later ones arrive here.
@click.argument("more", nargs=-1, metavar="")
@click.option(
    "--against", multiple=True, metavar="FILE...", help="New data to rank features' drift on."
)
@click.option(
    "--max-drift",
    type=float,
    metavar="X",
    help="Exit with status 1 if a feature's drift, from 0 to 1, is above X. "
    "New dates are expected, so dates count only if --columns names them.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a self-contained page with a plot for each feature.",
)
@reading.options
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(
    folder: str,
    more: tuple[str, ...],
    against: tuple[str, ...],
    max_drift: float | None,
    html: Path | None,
    as_json: bool,
    workers: int,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Report a vocabulary's health, and its drift against new data.

    VOCAB is a folder that `tfops fit` or `tfops train` wrote.
    """
    _check_usage(more, against, max_drift)
    # `tfops train` keeps the vocabulary beside the export.
    if not Path(folder, manifest.FILE_NAME).exists() and not any(Path(folder).glob("*.buckets")):
        folder = str(Path(folder, "vocab")) if Path(folder, "vocab").is_dir() else folder
    vocabulary = _chosen(_load(folder), options["columns"], options["exclude"])
    health = vocab.check_health(vocabulary, "all")
    settings = Options(notice=console.notice, **options)
    data = sources.resolve([*map(reading.rereadable, against + more)], settings) if against else []
    if html:
        read = [file.path for file in data if isinstance(file, paths.File)]
        stored = [*Path(folder).glob("*.buckets"), Path(folder, manifest.FILE_NAME)]
        atomic.check_file(html, read + stored)
    new, drifts, unknown = None, [], list[str]()
    if against:
        settings, unknown = files.options_like(vocabulary, data, settings)
        with reading.progress() as progress:
            new = files.sketch_files(
                data, settings, workers=workers, scheduler=scheduler, progress=progress
            )
        drifts = drift.compare(vocabulary, new)
    over = [each for each in drifts if max_drift is not None and each.drift > max_drift]
    for each in [each for each in over if each.kind == DATE and each.at is not None]:
        if not options["columns"]:
            over.remove(each)
            console.notice(f"--max-drift passes over the dates in {each.name}: new ones are usual.")
    if html:
        atomic.write_text(html, page.render(folder, vocabulary, health, drifts, new))

    if as_json:
        result = health_as_json(health)
        if against:
            result["drift"] = [_as_json(each) for each in drifts]
            result["over_max_drift"] = [each.name for each in over]
            result["not_in_vocabulary"] = unknown
        click.echo(json.dumps(result, indent=2))
    else:
        if drifts:
            console.table(*report.drift_table(drifts))
        for each in drifts:
            if each.unseen_share:
                console.say(f"{each.name}: {report.unseen(each)}")
        if unknown:
            console.say(f"In the data but not in the vocabulary: {', '.join(unknown)}")
        print_health(health)
        if html:
            console.say(f"Wrote {html}")
    if over:
        worst = ", ".join(f"{each.name} ({each.drift:.3f})" for each in over[:5])
        others = f" and {len(over) - 5:,} more" if len(over) > 5 else ""
        raise RuntimeError(f"Drift is above {max_drift:g} in {worst}{others}.")


def _check_usage(more: tuple[str, ...], against: tuple[str, ...], max_drift: float | None) -> None:
    if more and not against:
        raise click.UsageError(
            f"Give one vocabulary, and data after --against. Received {more[0]}."
        )
    if max_drift is None:
        return
    if not against:
        raise click.UsageError("--max-drift needs new data: add --against FILE.")
    if not max_drift >= 0:
        raise click.UsageError(f"--max-drift must be 0 or more. Received {max_drift}.")
    if max_drift >= 1:
        console.notice(f"Drift runs from 0 to 1, so --max-drift {max_drift:g} can never fail.")


def _load(folder: str) -> vocab.Vocabulary:
    with warnings.catch_warnings(record=True, action="always") as caught:
        vocabulary = vocab.load(folder)
    for warning in caught or ():
        console.notice(str(warning.message))
    return vocabulary


def _chosen(
    vocabulary: vocab.Vocabulary, columns: tuple[str, ...] | None, exclude: tuple[str, ...]
) -> vocab.Vocabulary:
    try:
        chosen = vocabulary.select(n for n in columns or vocabulary.kinds if n not in exclude)
    except KeyError as error:
        raise ValueError(error.args[0]) from None
    if not chosen.kinds:
        raise ValueError("--exclude leaves no feature to inspect.")
    return chosen


def print_health(health: Mapping[str, ColumnHealth]) -> None:
    for table in report.health_tables(health.values()):
        console.table(*table)
    for name, each in health.items():
        for warning in each.warnings:
            console.say(f"Warning: {name}: {warning}")


def health_as_json(health: Mapping[str, ColumnHealth]) -> dict[str, Any]:
    """The health report in JSON's types, with a list for each kind of column."""
    kinds = {"features": vocab.Health, "words": WordsHealth, "dates": DatesHealth}
    return {
        key: [_as_json(each) for each in health.values() if isinstance(each, kind)]
        for key, kind in kinds.items()
    }


def _as_json(row: ColumnHealth | vocab.Drift) -> dict[str, Any]:
    # JSON has no infinity.
    return {
        key: str(value) if isinstance(value, float) and math.isinf(value) else value
        for key, value in dataclasses.asdict(row).items()
    }
