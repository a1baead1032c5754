"""Takes cells from any library, so that each kind's reader sees only a few forms of them."""

import dataclasses
import datetime
import decimal
import functools
import itertools
import math
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np

from tfops.schema.errors import Unreadable, Where

# A list, a NumPy or Arrow array, or a pandas or Polars series.
Cells: TypeAlias = Iterable[object]
# A NumPy array, or an Arrow array of text. pyarrow has no types to check against.
FlatCells: TypeAlias = Any
# The marks for a missing value, in lower case.
Marks = frozenset[str]
_Result = TypeVar("_Result")

# The marks that stand for a missing value unless they are turned off.
USUAL_MARKS = frozenset(
    ["", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none", r"\n", "?"]
)
SEQUENCES = (list, tuple, set, frozenset, np.ndarray)
_SIGNS_OF_A_FRAMES_COLUMN = ("to_pylist", "isna", "__arrow_c_stream__")
_FILLERS = {"f": np.nan, "O": "", "M": np.datetime64("NaT")}
# Cells that differ only in their digits are spelled alike. Zeros count, as in 0.125 and 007.
_SHAPE = str.maketrans("23456789", "11111111")
_STORED = {"O": "objects", "M": "dates", "m": "durations"}


@dataclasses.dataclass(frozen=True)
class Place:
    """Where some cells come from.

    Attributes:
        origin: How the source stores its cells. "text" is a text table or a sheet, where nobody
            chose to store a cell as text. pandas leaves a column as text if one word is in it.
        separator: What stands between the cells of a text table.
    """

    source: str
    where: Where
    _: dataclasses.KW_ONLY
    origin: Literal["text", "json", "pandas", "typed"] = "typed"
    separator: str = ""


class Percent(float):
    """A spreadsheet's number that is shown as a percentage: `Percent(0.25)` stands for "25%"."""

    def __str__(self) -> str:
        return f"{decimal.Decimal(repr(float(self))).scaleb(2):f}%"

    __repr__ = __str__


def builtin(cell: object) -> object:
    """One cell in Python's own types, with None for every library's missing value."""
    pandas = sys.modules.get("pandas")
    if cell is np.ma.masked or (pandas and (cell is pandas.NA or cell is pandas.NaT)):
        return None
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[s]").item()
    elif isinstance(cell, np.timedelta64):
        cell = cell.astype("timedelta64[us]").item()
    elif isinstance(cell, np.generic) or (isinstance(cell, np.ndarray) and not cell.ndim):
        cell = cell.item()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, float | decimal.Decimal) and math.isnan(cell):
        return None
    return cell


def has_no_value(values: np.ndarray) -> bool:
    """Whether a flat array of numbers or times holds nothing but NaN, NaT and masked values."""
    if len(values) and values[0] is not np.ma.masked and values[0] == values[0]:
        return False
    return not np.ma.filled(values == values, False).any()


def missing_like(example: np.ndarray, rows: int) -> np.ndarray:
    """Rows of `example`'s type and shape with no values: NaN, NaT, "" or masked integers."""
    shape = (rows, *example.shape[1:])
    if example.dtype.kind in _FILLERS:
        return np.full(shape, _FILLERS[example.dtype.kind], example.dtype)
    return np.ma.MaskedArray(np.zeros(shape, example.dtype), mask=True)


def scatter(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Puts `values` in the rows where `present` is true, and leaves the others missing."""
    if present.all():
        return values
    column = missing_like(values, len(present))
    column[present] = values
    return column


@dataclasses.dataclass(eq=False)
class Column:
    """A column's cells in one flat array. What is worked out about them is kept, to be used twice.

    Attributes:
        flat: A NumPy array of numbers, times or objects. In `arrow.Text`, an Arrow array.
        shape: The rows, and then the shape of each if the cells came as a grid.
        lengths: The cells in each row, if the rows were lists.
        is_category: Whether the source marks the cells as labels, whatever they look like.
        stored: The cells' type: "numbers", "dates", "durations", or "objects" for the rest.
    """

    is_arrow: ClassVar[bool] = False
    flat: FlatCells
    shape: tuple[int, ...]
    lengths: np.ndarray | None = None
    is_category: bool = False
    place: Place = Place("", "Row {}".format)

    def __post_init__(self) -> None:
        self.stored = "objects" if self.is_arrow else _STORED.get(self.flat.dtype.kind, "numbers")
        self._kept: dict[Hashable, object] = {}

    def at(self, place: Place) -> "Column":
        """This column, which from now on names `place` in messages."""
        self.place = place
        return self

    def is_all_null(self) -> bool:
        """Whether no cell holds anything, not even a mark."""
        if self.stored == "objects":
            return all(builtin(cell) is None for cell in self.flat)
        return has_no_value(self.flat)

    def plain_numbers(self, marks: Marks) -> np.ndarray | None:
        """The numbers, if they are stored as such, or are Arrow's text as programs write it."""
        return self.flat if self.stored == "numbers" else None

    def respelt_numbers(self, marks: Marks, replacements: Mapping[str, str]) -> np.ndarray | None:
        """The numbers, if the cells are Arrow's text, and plain after these replacements."""
        return None

    def iso_dates(self, marks: Marks) -> np.ndarray | None:
        """The times, if the cells are Arrow's text in ISO 8601."""
        return None

    def may_hold_codes(self, marks: Marks) -> bool:
        """False where a cell such as 007 is quick to rule out."""
        return self.stored == "objects"

    def keep(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """`compute()`, which runs once for each `key`."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]  # type: ignore[return-value]

    def cell(self, index: int) -> object:
        return self.flat[index]

    def take(self, indices: np.ndarray) -> list[object]:
        return list(self.flat.take(indices))

    def row_of(self, index: int) -> int:
        """The row that holds the cell at this place in `flat`."""
        if self.lengths is not None:
            return int(np.cumsum(self.lengths).searchsorted(index, "right"))
        return int(index) // math.prod(self.shape[1:])

    def where(self, index: int) -> str:
        return self.place.where(self.row_of(index))

    @functools.cached_property
    def coded(self) -> tuple[list[object], np.ndarray]:
        """The different cells, and each cell's position among them."""
        if self.stored != "objects":
            values, codes = np.unique(np.ma.getdata(self.flat), return_inverse=True)
            if np.ma.is_masked(self.flat):
                return [*values, None], np.where(self.flat.mask, len(values), codes)
            return list(values), codes
        cells = keys = self.flat.tolist()
        if not set(map(type, cells)) <= {str, type(None)}:
            # True equals 1, and a cell may have no hash.
            keys = [cell if type(cell) is str else (type(cell), repr(cell)) for cell in cells]
        positions = dict(zip(dict.fromkeys(keys), itertools.count()))
        codes = np.fromiter(map(positions.get, keys), np.intp, len(keys))
        different = np.empty(len(positions), object)
        different[codes] = self.flat
        return different.tolist(), codes

    @functools.cached_property
    def examples(self) -> list[int]:
        """The first index of each spelling. Cells that differ only in digits have one spelling."""
        different, codes = self.coded
        shapes = [(type(cell), str(cell).translate(_SHAPE)) for cell in different]
        numbered = dict(zip(shapes, itertools.count()))
        shape_codes = np.array([numbered[shape] for shape in shapes], np.intp)[codes]
        return sorted(np.unique(shape_codes, return_index=True)[1].tolist())

    def each(self, read: Callable[[object], _Result]) -> list[_Result]:
        """`read` of each different cell. A refusal gets the first index of its cell."""
        different, codes = self.coded
        values: list[_Result] = []
        try:
            values.extend(map(read, different))
        except Unreadable as error:
            error.index = int(np.argmax(codes == len(values)))
            raise
        return values

    def to_numpy(self) -> np.ndarray:
        """The cells as they are, in one array. A row that was a list is an array itself."""
        flat = np.asanyarray(self.flat)
        if self.lengths is None:
            return flat.reshape(self.shape)
        return np.fromiter(np.split(flat, np.cumsum(self.lengths)[:-1]), object, len(self.lengths))

    def in_rows(self, values: np.ndarray) -> np.ndarray:
        """Flat values in the column's own shape. A row that was an empty list is missing."""
        if self.lengths is None:
            return values if len(self.shape) == 1 else values.reshape(self.shape)
        present = self.lengths > 0
        width = self.lengths.max(initial=1)
        return scatter(values.reshape(-1, width) if width > 1 else values, present)


def as_column(cells: "Cells | Column") -> Column:
    """Cells from any library. No value changes on the way, whatever its neighbours are."""
    if isinstance(cells, Column):
        return cells
    if isinstance(cells, list | tuple):
        return _from_objects(list(cells))
    is_numpy = isinstance(getattr(cells, "dtype", None), np.dtype)
    if not is_numpy and any(hasattr(cells, name) for name in _SIGNS_OF_A_FRAMES_COLUMN):
        from tfops.schema import arrow

        return arrow.as_column(cells)
    array = np.atleast_1d(np.asanyarray(cells))
    if array.dtype.kind in "OUSTc":
        column = _from_objects(array.ravel().tolist())
        if column.lengths is None:
            column.shape = array.shape
        return column
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # bfloat16
        array = array.astype(np.float32)
    return Column(array if array.ndim == 1 else array.reshape(-1), array.shape)


def _from_objects(cells: list[object]) -> Column:
    types = set(map(type, cells))
    if any(issubclass(each, SEQUENCES) for each in types):
        rows = [list(leaves(cell)) if builtin(cell) is not None else [] for cell in cells]
        flat = _from_objects(list(itertools.chain.from_iterable(rows))).flat
        return Column(flat, (len(rows),), np.array([len(row) for row in rows]))
    if float in types and types <= {float, type(None)}:
        return Column(np.array(cells, np.float64), (len(cells),))
    if types == {int} and min(cells) >= -(2**63) and max(cells) < 2**63:  # type: ignore[operator,type-var]
        return Column(np.array(cells, np.int64), (len(cells),))
    return Column(np.fromiter(cells, object, len(cells)), (len(cells),))


def leaves(cell: object) -> Iterable[object]:
    """The values in a list of any depth, or else the cell itself."""
    if isinstance(cell, np.ndarray):
        cell = list(cell.ravel())
    elif isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    if isinstance(cell, list | tuple):
        return itertools.chain.from_iterable(map(leaves, cell))
    return [cell]
