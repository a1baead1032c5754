"""What the header says of each field, from the export's schema and the meaning of its outputs."""

import math

from tfops import schema
from tfops.codegen.c.spelling import quoted
from tfops.codegen.program import Field
from tfops.runtime import predictions

_WORDS_SHOWN = 5
_SCORES = {
    predictions.PROBABILITY: "The probability",
    predictions.LOGIT: "The logit",
    predictions.SCORE: "The score",
}


def about_input(field: Field, ids_function: str) -> str:
    """What a caller must put in a field that the model reads."""
    rule, kind = field.rule, field.value.dtype.kind
    if kind == "O":
        words = ", ".join(map(quoted, (rule and rule.words or ())[:_WORDS_SHOWN]))
        known = f" Training saw such words as {words}." if words else ""
        return f'A word in UTF-8, or NULL or "" if it is missing.{known}'
    if rule is None:
        return {"f": "A number.", "b": "True or false."}.get(kind, "An integer.")
    if rule.kind in (schema.TEXT, schema.TAGS):
        return f"The IDs that {ids_function} gives, or all 0 if it is missing."
    marks = ["NaN"] if kind == "f" else []
    if rule.kind == schema.DATE:
        about = "A date, as seconds since 1970 in UTC."
        marks = marks or [f"INT{8 * field.value.dtype.itemsize}_MIN"]
    elif rule.kind == schema.TIME:
        about = "A time of day, as seconds since midnight."
    elif rule.kind == schema.WORD:
        about = "A word: 0 if missing, 1 if unknown, else 2 + its place in export.json's schema."
    else:
        about = f"A number in {quoted(rule.unit)}." if rule.unit else "A number."
        if rule.seen and rule.seen.low is not None and rule.seen.high is not None:
            about += f" Training saw {rule.seen.low:.10g} to {rule.seen.high:.10g}."
    marks += [f"{mark:.17g}" for mark in rule.missing_numbers if math.isfinite(mark)]
    return f"{about} {' or '.join(marks)} marks a missing value." if marks else about


def about_output(field: Field, *, is_action: bool) -> str:
    """What an output means, with its classes in order."""
    label = field.meaning.get("label")
    of_label = f" of {quoted(label)}" if label else ""
    if not field.classes:
        if is_action:
            return "The action."
        return (
            f"The prediction{of_label}, in its own units." if label else "An output of the model."
        )
    if field.meaning.get("scores") == predictions.INDEX:
        about = f"The index of the class{of_label}."
    else:
        which = "each class" if field.value.size > 1 else "the last class"
        about = f"{_SCORES.get(field.meaning.get('scores', ''), 'The score')} of {which}{of_label}."
    listed = "".join(f"\n  {at}: {quoted(each)}" for at, each in enumerate(field.classes))
    return f"{about} The classes are:{listed}"
