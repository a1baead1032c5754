"""Gives a category one spelling, whichever type or program it came from."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Letter case counts here, and "None" is no gap: it is a usual category, as "Na" is an element.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N")


def parse(cells: pa.Array, missing: Sequence[str]) -> np.ndarray:
    """Cells of any simple type as an object array of `str`, with "" for a missing one."""
    if pa.types.is_floating(cells.type):
        cells = pc.add(cells.cast(pa.float32()) if cells.type.bit_width < 32 else cells, 0)
    coded = cells.dictionary_encode(null_encoding="encode")
    return _spell(coded.dictionary, missing)[coded.indices.to_numpy()]


def _spell(values: pa.Array, missing: Sequence[str]) -> np.ndarray:
    text = values.cast(pa.large_string())
    if pa.types.is_floating(values.type):
        # Arrow writes a large whole number with an exponent.
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        digits = pc.if_else(whole, values, None).cast(pa.int64()).cast(text.type)
        text = pc.coalesce(digits, text)
    text = pc.utf8_trim_whitespace(pc.utf8_rtrim(text, "\0"))
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        # macOS writes é as two characters. pyarrow's own function does not join them.
        joined = [word and unicodedata.normalize("NFC", word) for word in text.to_pylist()]
        text = pa.array(joined, text.type)
    # A gap turns a column of whole numbers into floats, in pandas and in the files it writes.
    text = pc.replace_substring_regex(text, r"^(-?[0-9]+)[.,]00?$", r"\1")
    lower = pc.utf8_lower(text)
    text = pc.if_else(pc.is_in(lower, pa.array(["true", "false"])), lower, text)
    absent = pc.or_(
        pc.is_in(text, pa.array(MISSING)), pc.is_in(lower, pa.array(missing, pa.string()))
    )
    return np.asarray(pc.if_else(absent, None, text).fill_null("").to_numpy(zero_copy_only=False))
