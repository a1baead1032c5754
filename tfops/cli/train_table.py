"""`tfops train --table`: a table in, a checked model and its report out."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfops.cli import console, reading, startup
from tfops.outputs import atomic
from tfops.runtime import manifest
from tfops.tabular.table import Table
from tfops.vocab import folder

if TYPE_CHECKING:
    from tfops.tabular.explaining import Column
    from tfops.tabular.fitting import Fit

REPORT, VOCABULARY = "report.html", "vocab"
_REPORT_OUTPUT = atomic.Output("report", (REPORT,))
_COLUMNS_SHOWN = 10


@click.command("train")
@click.option(
    "--table",
    "tables",
    multiple=True,
    required=True,
    metavar="FILE...",
    help="The training rows: files, folders or globs.",
)
@click.argument("more", nargs=-1, metavar="")
@click.option("--label", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The model's folder.")
@click.option(
    "--task",
    type=click.Choice(["number", "classes"]),
    help="What to predict.  [default: classes for words, booleans and a few whole numbers]",
)
@click.option("--weight", metavar="COLUMN", help="Each row's weight.")
@click.option("--group", metavar="COLUMN", help="Test on groups that were not trained on.")
@click.option("--time", metavar="COLUMN", help="Test on the latest rows, for a forecast.")
@click.option(
    "--exclude", multiple=True, callback=reading.names, metavar="A,B", help="Columns to leave out."
)
@reading.kinds
@reading.parsing
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    tables: tuple[str, ...],
    more: tuple[str, ...],
    out: Path,
    task: str | None,
    exclude: tuple[str, ...],
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a model that predicts one column of a table from the others.

    OUT gets the checked export, the vocabulary and a report. Then run: tfops predict OUT FILE.
    """
    roles = {role: options.pop(role) for role in ("label", "weight", "group", "time")}
    roles = {role: name for role, name in roles.items() if name is not None}
    files = [reading.rereadable(file) for file in (*tables, *more)]
    table = Table(files, roles, exclude, {**options, "notice": console.notice})
    atomic.check_directory(out, manifest.OUTPUT)
    atomic.check_directory(out, _REPORT_OUTPUT)
    atomic.check_directory(out / VOCABULARY, folder.OUTPUT)
    startup.start_tensorflow()
    from tfops import export
    from tfops.tabular import explaining, fitting, page

    with console.progress("Training", total=1, announce=False) as update:
        fit = fitting.fit(table, task, seed=seed, progress=update)
    with console.progress("Measuring each column", total=1) as update:
        columns = explaining.explain(fit, update)
        report = page.render(roles["label"], fit, columns)
    with console.progress("Exporting and checking"):
        export.save(fit.model, out)
    fit.vocabulary.save(out / VOCABULARY)
    with atomic.new_directory(out, _REPORT_OUTPUT) as staged:
        (staged / REPORT).write_text(report, encoding="utf-8")
    for column in columns:
        if column.leaks:
            console.notice(page.leak_warning(column.name))
    paths = {"model": out, "vocabulary": out / VOCABULARY, "report": out / REPORT}
    (_print_json if as_json else _print_summary)(fit, columns, paths)


def _print_json(fit: "Fit", columns: Sequence["Column"], paths: Mapping[str, Path]) -> None:
    result = {
        "rows": int(fit.targets.used.sum()),
        "classes": fit.targets.head.export_meaning()["classes"],
        "errors": fit.errors(),
        "importance": {column.name: column.importance for column in columns},
        "leaks": [column.name for column in columns if column.leaks],
        "trend": list(fit.test.trend) if fit.test else [],
    }
    print(json.dumps(result | {name: str(path) for name, path in paths.items()}, indent=2))


def _print_summary(fit: "Fit", columns: Sequence["Column"], paths: Mapping[str, Path]) -> None:
    from tfops.tabular.page import ERROR_NAMES

    rows = [(each.name, each.kind, f"{each.importance:z.1%}") for each in columns[:_COLUMNS_SHOWN]]
    console.table(("Column", "Kind", "Importance"), rows)
    if fit.test and fit.test.trend:
        console.say(f"The forecast follows the trend in {', '.join(fit.test.trend)}.")
    if errors := fit.errors():
        model, constant = errors["model"], errors["constant"]
        rows = [(ERROR_NAMES[n], f"{model[n]:,.6g}", f"{constant[n]:,.6g}") for n in model]
        console.table(("On unseen rows", "This model", "A constant"), rows)
    else:
        console.say("The table has too few rows to hold any out, so the error is not known.")
    for name, path in paths.items():
        console.say(f"{name.capitalize()}: {path}")
