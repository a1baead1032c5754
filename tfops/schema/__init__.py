"""What a cell means. A fit settles a `Rule` for each column once, and all else applies it.

A cell's value depends on the cell and the rule alone. Importing this needs only NumPy.

>>> from tfops import vocab
>>> fitted = vocab.fit_table({"price": ["1.299,50", "7,25"], "city": ["Oslo", "Lima"]})
>>> fitted.schema.record({"price": "2.400", "city": "OSLO"})
{'city': 'Oslo', 'price': 2400}
"""

# ruff: noqa: F401 (the names outside `__all__` are for the rest of tfops)
from tfops.schema.cells import USUAL_MARKS, Percent
from tfops.schema.counts import Counts, Unusual
from tfops.schema.date_spellings import MISSING_DATE, is_date
from tfops.schema.errors import CellError, ColumnError, Question
from tfops.schema.numbers import is_number, unit_of
from tfops.schema.old_formats import upgrade
from tfops.schema.rule import DATE, NUMBER, TAGS, TEXT, TIME, WORD, Rule, Seen
from tfops.schema.table import Schema

__all__ = ["CellError", "Rule", "Schema"]
