"""`tfops fit`: data files in, a vocabulary folder out."""

import contextlib
import functools
import json
from pathlib import Path
from typing import Any

import click

from tfops import data, vocab
from tfops.cli import console, reading
from tfops.cli.inspect import health_as_json, print_health
from tfops.data.options import ReadOptions, once
from tfops.outputs import atomic
from tfops.schema import TAGS, TEXT, TIME, ColumnError
from tfops.vocab import folder, limits
from tfops.vocab.files import Progress


@click.command("fit")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    metavar="DIR",
    help="The vocabulary's folder. An earlier vocabulary is replaced; other files stay.",
)
@click.option(
    "--num-quantiles", default=1000, show_default=True, metavar="N", help="Gives N - 1 edges."
)
@click.option(
    "--distinct", is_flag=True, help="Count each distinct value once, so ties use up no edges."
)
@reading.kinds
@reading.options
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(files: tuple[str, ...], out: Path, as_json: bool, **options: Any) -> None:
    """Fit a vocabulary to the numbers, words and dates in data files.

    FILE is a table, a TFRecord or an LLVM training log, or a folder or quoted glob of them.
    """
    limits.check_num_quantiles(options["num_quantiles"])
    atomic.check_directory(out, folder.OUTPUT)
    with reading.progress() as progress:
        vocabulary = _fit([*map(reading.rereadable, files)], options, progress)
    vocabulary.save(out)
    health = vocab.check_health(vocabulary, "all")
    if as_json:
        click.echo(json.dumps({"out": str(out), **health_as_json(health)}, indent=2))
        return
    print_health(health)
    for kind, what in {TEXT: "free text", TAGS: "lists of tags", TIME: "times of day"}.items():
        if names := [name for name, rule in vocabulary.schema.items() if rule.kind == kind]:
            console.say(f"Read as {what}: {', '.join(names)}")
    if names := [name for name, rule in vocabulary.schema.items() if rule.ids]:
        console.say(f"Read as numbers that are also IDs: {', '.join(names)}")
    if sketched := [name for name, feature in vocabulary.items() if not feature.exact]:
        console.say(f"Within 0.1% in rank, for their many distinct values: {', '.join(sketched)}")
    console.say(f"Wrote {len(health):,} {'feature' if len(health) == 1 else 'features'} to {out}")


def _fit(files: list[str], options: dict[str, Any], progress: Progress) -> vocab.Vocabulary:
    """Fits every kind of column, but never at the cost of those that `data.read` gives.

    Programs hand the vocabulary to a FeatureEncoder, and feed it from `data.read`. So unless the
    user says otherwise, its numbers are those columns, and no other column can fail the fit.
    """
    notice = once(console.notice)
    kinds = options["kinds"]
    fit = functools.partial(vocab.fit_table, files, notice=notice, progress=progress, **options)
    plain = {key: options[key] for key in options.keys() & ReadOptions.__annotations__}
    plain |= {"kinds": None, "notice": lambda message: None}
    try:
        first = next(data.read(files, 1, **plain))
    except ValueError:
        return fit()
    numbers = {name for name, column in first.items() if column.dtype != object}
    named = {*(options["columns"] or ()), *kinds}
    exclude = list(options["exclude"])
    while True:
        try:
            vocabulary = fit(exclude=exclude)
            break
        except ColumnError as error:
            if error.column in {"", *numbers, *named, *exclude}:
                raise
            exclude.append(error.column)
            console.notice(f"Skipped column {error.column!r}. {error}")

    unstored = vocabulary.keys() - numbers - named
    vocabulary = vocabulary.select(vocabulary.kinds.keys() - unstored)
    for name in sorted(unstored):
        console.notice(
            f"Skipped column {name!r}: it is not stored as numbers. "
            f"To fit it all the same, add --kind {name}=number."
        )
    for name in [name for name in vocabulary.words if name in numbers and name not in kinds]:
        with contextlib.suppress(ValueError):
            vocabulary |= fit(columns=[name], kinds={name: "number"})
            console.notice(
                f"Fitted column {name!r} as numbers. If it holds codes, add --kind {name}=word."
            )
    return vocabulary
