"""The refusals that name a column, so that a caller need not search their text."""

from collections.abc import Callable, Mapping

# Names a row with its source, as in "a.csv, line 7".
Where = Callable[[int], str]
# Tells the user of something that was skipped or assumed.
Notice = Callable[[str], None]


class ColumnError(ValueError):
    """A column cannot be read. `column` is its name."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class CellError(ColumnError):
    """A column's rule cannot read one of its cells.

    >>> from tfops import schema
    >>> try:
    ...     schema.Rule("number").apply(["3", "many"], "rooms")
    ... except schema.CellError as error:
    ...     error.column, error.row, error.cell
    ('rooms', 1, 'many')

    Args:
        message: The place, the cell and the remedy.
        column: The column's name.
        row: The cell's position among the rows that were given, from 0.
        cell: The cell.
    """

    def __init__(self, message: str, column: str = "", row: int = 0, cell: object = None) -> None:
        super().__init__(message, column)
        self.row, self.cell = row, cell


class Question(ColumnError):
    """The data has two readings. The message names the option that chooses one."""


class LateKindError(ColumnError):
    """A column began as numbers or dates, and proved to hold words after rows had been read.

    >>> LateKindError("Column 'zip' holds words.", {"zip": "word"}).kinds
    {'zip': 'word'}

    Args:
        message: What was found, and where.
        kinds: What to add to `read`'s `kinds` in order to read the source from its start.
    """

    def __init__(self, message: str, kinds: Mapping[str, str] | None = None) -> None:
        self.kinds = dict(kinds or {})
        super().__init__(message, next(iter(self.kinds), ""))


class Unreadable(ValueError):
    """What a reader raises. The rule adds the column and the place, and makes it a `CellError`.

    `index` is the cell's position in a flat column, and `remedy` replaces the usual one.
    """

    def __init__(self, remedy: str = "", index: int = 0) -> None:
        super().__init__(remedy)
        self.remedy, self.index = remedy, index
