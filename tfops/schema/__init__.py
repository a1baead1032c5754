"""What a cell means. A fit settles a `Rule` for each column once, and all else applies it.

A cell's value depends on the cell and the rule alone. Importing this needs only NumPy.

>>> from tfops import vocab
>>> fitted = vocab.fit_table({"price": ["1.299,50", "7,25"], "city": ["Oslo", "Lima"]})
>>> fitted.schema.record({"price": "2.400", "city": "OSLO"})
{'city': 'Oslo', 'price': 2400}
"""

from tfops.schema.cells import USUAL_MARKS as USUAL_MARKS
from tfops.schema.cells import Percent as Percent
from tfops.schema.counts import Counts as Counts
from tfops.schema.counts import Unusual as Unusual
from tfops.schema.date_spellings import MISSING_DATE as MISSING_DATE
from tfops.schema.date_spellings import is_date as is_date
from tfops.schema.errors import CellError
from tfops.schema.errors import ColumnError as ColumnError
from tfops.schema.errors import Question as Question
from tfops.schema.numbers import is_number as is_number
from tfops.schema.numbers import unit_of as unit_of
from tfops.schema.old_formats import upgrade as upgrade
from tfops.schema.rule import DATE as DATE
from tfops.schema.rule import NUMBER as NUMBER
from tfops.schema.rule import TAGS as TAGS
from tfops.schema.rule import TEXT as TEXT
from tfops.schema.rule import TIME as TIME
from tfops.schema.rule import WORD as WORD
from tfops.schema.rule import Rule
from tfops.schema.rule import Seen as Seen
from tfops.schema.table import Schema

__all__ = ["CellError", "Rule", "Schema"]
