"""The interface of the C: its structs, its functions, and the header that documents them."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import tfops
from tfops import schema
from tfops.codegen import values
from tfops.codegen.c import spelling, tokens
from tfops.codegen.c.spelling import comment, quoted
from tfops.codegen.c.statements import Place
from tfops.codegen.program import Field, Program
from tfops.codegen.values import Value
from tfops.runtime import predictions
from tfops.runtime.observations import STEP_TYPE

_WORDS_SHOWN = 5
_SCORES = {predictions.PROBABILITY: "probability", predictions.LOGIT: "logit"}


class Member(NamedTuple):
    """A field of the program, and its place in one of the structs."""

    field: Field
    place: Place


class Interface:
    """The members of the structs, and the declarations of the functions.

    Attributes:
        name: The prefix of every public name.
        inputs: Those of `NAME_input`, and then those of `NAME_state`.
        outputs: Those of `NAME_output`, and then the next values of those of `NAME_state`.
        logits: The one of `outputs` that holds a policy's scores.
        structs: The type of each argument of `NAME_run`, and `parameters` their declaration.
        id_functions: The rule of each input of text or tags, by the function for its IDs.
    """

    def __init__(self, program: Program, name: str) -> None:
        check_name(name)
        self.program, self.name = program, name
        carried = {STEP_TYPE, *program.state} if program.state else set()
        self.state = _members("state", [f for f in program.inputs if f.name in carried])
        self.inputs = _members("in", [f for f in program.inputs if f.name not in carried])
        self.inputs += self.state
        results = [field for field in program.outputs if field.name not in carried]
        if program.logits is not None:
            results.append(Field("logits", "logits", program.logits))
        places = {member.field.name: member.place for member in self.state}
        self.outputs = _members("out", results)
        self.logits = None if program.logits is None else self.outputs[-1]
        self.outputs += [Member(f, places[f.name]) for f in program.outputs if f.name in carried]
        self.structs = {"in": f"{name}_input", "state": f"{name}_state", "out": f"{name}_output"}
        if not self.state:
            del self.structs["state"]
        self.parameters = "const " + ", ".join(f"{t} *{each}" for each, t in self.structs.items())
        self.id_functions = {
            f"{name}_{place.name}_ids": field.rule
            for field, place in self.inputs
            if field.rule and field.rule.kind in (schema.TEXT, schema.TAGS)
        }

    def class_function(self, place: Place) -> str:
        return f"const char *{self.name}_{place.name}_class(int index)"


def _members(holder: str, fields: Sequence[Field]) -> list[Member]:
    named = zip(fields, spelling.members(field.key for field in fields), strict=True)
    return [Member(field, Place(holder, name, field.value.ndim > 0)) for field, name in named]


def check_name(name: str) -> None:
    """Refuses a prefix that is no identifier."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            "`name` starts the names in the C, so it must be a letter and then letters, digits "
            f"or underscores. Received {name!r}."
        )


def write(interface: Interface, remarks: str) -> str:
    """The text of model.h. `remarks` says what the source file needs."""
    name, program = interface.name, interface.program
    read = set(values.in_order(member.field.value for member in interface.outputs))
    inputs, outputs = [], []
    for member in (each for each in interface.inputs if each.place.holder == "in"):
        field = member.field
        ids_function = f"{name}_{member.place.name}_ids"
        is_read = isinstance(field.value, Value) and field.value.step in read
        about = _about_input(field, ids_function) if is_read else "It has no effect."
        inputs.append((member, about))
    for member in (each for each in interface.outputs if each.place.holder == "out"):
        if member is interface.logits:
            outputs.append((member, "The scores from which the action is chosen, after any mask."))
        else:
            outputs.append((member, _about_output(member.field, is_action=program.is_policy)))
    parts = [_struct(f"{name}_input", inputs), _struct(f"{name}_output", outputs)]
    one = "Evaluates one row."
    many = "Evaluates arrays of `rows` rows, faster than one at a time."
    if interface.state:
        about = "What the policy remembers of an episode. Only the functions below change it."
        state = _struct(f"{name}_state", [(member, "") for member in interface.state])
        parts.append(f"{comment(about)}\n{state}")
        parts.append(f"{comment('Starts an episode.')}\nvoid {name}_reset({name}_state *state);")
        one = "Takes one step of an episode, and updates its state."
        many = "Takes one step in each of `rows` episodes, faster than one at a time."
    parts.append(f"{comment(one)}\nvoid {name}_run({interface.parameters});")
    parts.append(f"{comment(many)}\nvoid {name}_run_many({interface.parameters}, size_t rows);")
    for ids_name, rule in interface.id_functions.items():
        about, declared = tokens.declaration(ids_name, rule)
        parts.append(f"{comment(about)}\n{declared};")
    for field, place in interface.outputs:
        if field.classes:
            about = f"The name of a class of `{place.name}` in UTF-8, or NULL past the last."
            parts.append(f"{comment(about)}\n{interface.class_function(place)};")
    about = (
        f"{name}: a model with its preprocessing, written by tfops {tfops.__version__}.\n\n"
        "Compile model.c as C99 or as C++. It allocates nothing and has no mutable global, so any "
        f"number of threads may call it at once.\n\n{remarks}"
    )
    body = "\n\n".join(parts)
    return f"""\
{comment(about)}
#ifndef TFOPS_{name}_H
#define TFOPS_{name}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{body}

#ifdef __cplusplus
}}
#endif

#endif
"""


def _struct(name: str, members: Sequence[tuple[Member, str]]) -> str:
    lines = []
    for (field, place), about in members:
        value = field.value
        if place.name != field.name:
            about = f"{quoted(field.name)}. {about}"
        if sum(length > 1 for length in value.shape) > 1:
            about += f" Its shape is {list(value.shape)}, with the last axis running fastest."
        if about:
            lines.append(comment(about.strip(), "  "))
        size = value.size if place.is_array else None
        lines.append(f"  {spelling.declaration(value.dtype, place.name, size)};")
    return "\n".join(["typedef struct {", *(lines or ["  char unused;"]), f"}} {name};"])


def _about_input(field: Field, ids_function: str) -> str:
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


def _about_output(field: Field, *, is_action: bool) -> str:
    """What an output means, with its classes in order."""
    label = field.meaning.get("label")
    scores = field.meaning.get("scores", "")
    of_label = f" of {quoted(label)}" if label else ""
    if not field.classes:
        if is_action or not label:
            return "The action." if is_action else "An output of the model."
        return f"The prediction{of_label}, in its own units."
    if scores == predictions.INDEX:
        about = f"The index of the class{of_label}."
    else:
        which = "each class" if field.value.size > 1 else "the last class"
        about = f"The {_SCORES.get(scores, 'score')} of {which}{of_label}."
    listed = "".join(f"\n  {at}: {quoted(each)}" for at, each in enumerate(field.classes))
    return f"{about} The classes are:{listed}"
