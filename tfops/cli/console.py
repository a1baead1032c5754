"""What commands print: progress on standard error, results on standard output."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_SECONDS_BETWEEN_LOG_LINES = 10.0
_PIPE_WIDTH = 200


def printable(text: str) -> str:
    """Spells out control characters, so that users' text cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(message: str) -> None:
    """Prints a line of the result."""
    print(printable(message), flush=True)


def notice(message: str) -> None:
    """Prints a line of progress or a warning, out of the way of `--json`."""
    Console(stderr=True).print(Text(printable(message)), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table. Cells are text, never markup."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        grid.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    console.print(grid)


@contextlib.contextmanager
def progress(
    title: str, total: float | None = None, *, announce: bool = True
) -> Iterator[Callable[[float, str], None]]:
    """Yields `update(completed, detail)`: a bar on a terminal, occasional lines in a log.

    Without `announce`, work that ends or fails quickly leaves no line in a log.
    """
    console = Console(stderr=True)
    if not console.is_terminal:
        if announce:
            notice(f"{title} ...")
        last = time.monotonic()

        def log(completed: float, detail: str = "") -> None:
            nonlocal last
            if time.monotonic() - last >= _SECONDS_BETWEEN_LOG_LINES:
                last = time.monotonic()
                done = f"{completed / total:.0%}" if total else f"{completed:,.0f}"
                notice(f"{title}: {done} {detail}")

        yield log
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task(printable(title), total=total, detail="")

        def draw(completed: float, detail: str = "") -> None:
            bar.update(task, completed=completed, detail=printable(detail))

        yield draw
        bar.update(task, total=1, completed=1)
