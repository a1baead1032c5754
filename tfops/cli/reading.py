"""The options that `tfops fit` and `tfops inspect` share: how files are read, and where."""

import contextlib
import csv
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click

from tfops.cli import console
from tfops.data.options import NAMED_KINDS

_Command = TypeVar("_Command", bound=Callable[..., Any])


def names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """Splits lists of names as CSV does, so a name with a comma can be quoted."""
    if not given:
        return None if option.name == "columns" else ()
    try:
        rows = list(csv.reader(given, skipinitialspace=True))
    except csv.Error as error:
        raise click.BadParameter(f"{given} is not a list of names.") from error
    return tuple(name.strip() for row in rows for name in row if name.strip())


def _kinds(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    pairs = [each.rpartition("=") for each in given]
    for each, (name, _, kind) in zip(given, pairs, strict=True):
        if not name or kind.lower() not in NAMED_KINDS:
            kinds = ", ".join(NAMED_KINDS)
            raise click.BadParameter(f"{each!r} is not COLUMN=KIND, where KIND is one of {kinds}.")
    return {name: kind.lower() for name, _, kind in pairs}


# Adds `--kind`, as the keyword argument `kinds`.
kinds = click.option(
    "--kind",
    "kinds",
    multiple=True,
    callback=_kinds,
    metavar="COLUMN=KIND",
    help="Fit a column as a number, word, date, text, tags, time or id.  [default: by its values]",
)
_CHOOSING = [
    click.option(
        "--columns",
        multiple=True,
        callback=names,
        metavar="A,B",
        help="Read only these columns.  [default: all]",
    ),
    click.option(
        "--exclude", multiple=True, callback=names, metavar="A,B", help="Leave these columns out."
    ),
]
_PARSING = [
    click.option(
        "--format",
        metavar="NAME",
        help="tfrecord, log, csv, tsv, parquet, jsonl or xlsx.  [default: by extension]",
    ),
    click.option("--separator", metavar="CHAR", help="What stands between cells: ';' or 'tab'."),
    click.option("--decimal", metavar="CHAR", help="The decimal mark: '.' or ','."),
    click.option(
        "--header-line", type=int, metavar="N", help="The line with the column names; 0 for none."
    ),
    click.option(
        "--encoding", default="utf-8", show_default=True, metavar="NAME", help="Of text files."
    ),
    click.option(
        "--missing", multiple=True, metavar="WORD", help="Another word for a missing value."
    ),
    click.option(
        "--no-default-missing",
        "default_missing",
        flag_value=False,
        default=True,
        help="Take NA, null and the like for values.",
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet.  [default: the largest]"),
    click.option(
        "--day-first/--month-first", default=None, help="How to read a date such as 01/02/2024."
    ),
    click.option(
        "--year-first/--year-last", default=None, help="How to read a date such as 24-03-13."
    ),
    click.option(
        "--last-year", type=int, metavar="YEAR", help="The latest year that two digits can mean."
    ),
]
_SPREADING = [
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        default=1,
        metavar="N",
        help="Spread the files over N local processes.",
    ),
    click.option(
        "--scheduler",
        "--dask",
        metavar="ADDRESS",
        help="Spread the files over this Dask scheduler's workers.",
    ),
]


def options(command: _Command) -> _Command:
    """Adds the options, named as the keyword arguments of `vocab.fit_files`."""
    return _with(command, [*_CHOOSING, *_PARSING, *_SPREADING])


def parsing(command: _Command) -> _Command:
    """Adds only the options that say how a file is written, named as in `data.read`."""
    return _with(command, _PARSING)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[int], None]]:
    """Gives a function that shows the rows read so far."""
    with console.progress("Reading", announce=False) as update:
        yield lambda rows: update(rows, f"{rows:,} rows")


def rereadable(file: str) -> str:
    """`file`, or for a pipe a copy that lasts for the command: finding kinds takes two looks."""
    if not Path(file).is_fifo():
        return file
    scratch = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    with open(file, "rb") as pipe, Path(scratch, Path(file).name).open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return copy.name


def _with(command: _Command, added: list[Any]) -> _Command:
    for option in reversed(added):
        command = option(command)
    return command
