"""Says what each column of a TableEncoder holds, and what it was given."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from tfops import schema, vocab
from tfops.layers.backend.framework import Layer, Layers
from tfops.layers.bag import Bag
from tfops.layers.base.column import ColumnLayer
from tfops.layers.category import Category
from tfops.layers.table.columns import Column
from tfops.vocab.dates import spell, spell_resolution

Entry = vocab.Feature | vocab.Words | vocab.Dates

# With fewer rows than this, any column may happen to have no repeats.
_ROWS_TO_JUDGE = 20
_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|key|uuid|index|rownames)$)|[a-z]I[Dd]$")


class IdWarning(UserWarning):
    """A column is different in nearly every row."""


def lines(columns: Mapping[str, Column], layers: Layers, ops: Collection[str]) -> str:
    """A line for each column: its kind, its layers, and what it holds."""
    rows = [("column", "kind", "encoding", "why")]
    for name, column in columns.items():
        encoding = _encoding([layers[each] for each in (name, *column.extras)])
        why = f"set in `ops`; {column.why}" if name in ops else column.why
        rows.append((name if name.isprintable() else repr(name), column.rule.kind, encoding, why))
    widths = [max(len(row[at]) for row in rows) for at in range(3)]
    return "\n".join("  ".join(map(str.ljust, row, [*widths, 0])) for row in rows)


def why(name: str, rule: schema.Rule, entry: Entry, layer: Layer) -> str:
    """What a column holds, in words."""
    if isinstance(entry, vocab.Dates):
        facts = [" to ".join(map(spell, ends(entry.seconds)))]
        if entry.resolution:
            facts[0] += f" in steps of {spell_resolution(entry.resolution)}"
        facts += [f"{cycle} cycle" for cycle in getattr(layer, "cycles", ())]
    elif isinstance(entry, vocab.Words):
        facts = _facts_of_words(rule, entry, layer)
    else:
        facts = _facts_of_numbers(rule, entry)
    missing = entry.seconds.missing if isinstance(entry, vocab.Dates) else entry.missing
    if missing:
        facts.append(f"{missing:,} missing")
    found = doubt(name, rule, entry)
    return ", ".join(facts) + (f"; looks like {found}" if found else "")


def doubt(name: str, rule: schema.Rule, entry: Entry) -> str | None:
    """What the column looks like, if a network could only memorise it."""
    if isinstance(entry, vocab.Dates) or rule.kind not in (schema.NUMBER, schema.WORD):
        return None
    if not entry.distinct or not entry.count or entry.count < _ROWS_TO_JUDGE:
        return None
    share = entry.distinct / entry.count
    if isinstance(entry, vocab.Words):
        spaces = np.mean([word.count(" ") for word in entry.values[:100]] or 0)
        if spaces >= 3 and share > 0.2:
            return "free text"
        return "an ID" if share > 0.9 else None
    if not entry.integer or entry.min is None or entry.max is None or share <= 0.95:
        return None
    counts_rows = entry.max - entry.min < 2 * entry.count
    return "an ID" if counts_rows or _NAMED_AS_ID.search(name) else None


def warning(name: str, rule: schema.Rule, entry: Entry) -> str | None:
    found = doubt(name, rule, entry)
    if not found or isinstance(entry, vocab.Dates):
        return None
    return (
        f"Column {name!r} looks like {found}: it has {entry.distinct:,} different values in "
        f"{entry.count:,} rows, which a model can only memorise. Leave it out with `exclude` "
        "(--exclude), or say what it holds with `kinds` (--kind), such as 'text' or 'id'."
    )


def _encoding(layers: list[Layer]) -> str:
    names = " + ".join(type(layer).__name__ for layer in layers)
    if not all(isinstance(layer, ColumnLayer | Bag) for layer in layers):
        return names
    return f"{names}, {sum(map(_width, layers))} wide"


def _width(layer: ColumnLayer | Bag) -> int:
    """The columns of one member."""
    if isinstance(layer, Bag):
        return layer.dim
    return len(layer.encodings()[0].outputs) // getattr(layer, "members", 1)


def _facts_of_words(rule: schema.Rule, entry: vocab.Words, layer: Layer) -> list[str]:
    if rule.kind == schema.TEXT:
        return [f"{entry.mean_length:,.0f} characters on average"]
    if rule.kind == schema.TAGS:
        return [f"{len(rule.words or ()):,} different tags"]
    facts = [f"{entry.distinct:,} different"]
    if isinstance(layer, Category) and (kept := len(layer.values or ())) < entry.distinct:
        facts.append(f"of which {kept:,} have a row of their own")
    return facts


def _facts_of_numbers(rule: schema.Rule, entry: vocab.Feature) -> list[str]:
    low, high = ends(entry)
    facts = [f"{entry.distinct:,} different"] if entry.distinct else []
    if rule.kind == schema.TIME:
        facts.append(f"{_clock(low)} to {_clock(high)}")
    else:
        digits = 6 if f"{low:g}" != f"{high:g}" else 15
        facts.append(f"{low:.{digits}g} to {high:.{digits}g}")
    if rule.ids:
        facts.append(f"{len(rule.ids):,} IDs that recur")
    return facts


def ends(entry: vocab.Feature) -> tuple[float, float]:
    low = entry.edges[0] if entry.min is None else entry.min
    return low, entry.edges[-1] if entry.max is None else entry.max


def _clock(seconds: float) -> str:
    hour, minute = divmod(int(seconds) // 60, 60)
    return f"{hour:02}:{minute:02}"
