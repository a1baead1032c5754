"""The interface of the C: its structs, its functions, and the header that documents them."""

import dataclasses
import re
from collections.abc import Sequence

import tfops
from tfops import schema
from tfops.codegen import values
from tfops.codegen.c import fields, spelling, tokens
from tfops.codegen.c.spelling import comment, quoted
from tfops.codegen.c.statements import Place
from tfops.codegen.program import Field, Program
from tfops.codegen.values import Value
from tfops.runtime.observations import STEP_TYPE


@dataclasses.dataclass(frozen=True)
class Member:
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
        parameters: The parameters of `NAME_run`, and `arguments` their names.
    """

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name = program, name
        carried = {STEP_TYPE, *program.state} if program.state else set()
        self.state = _members("state", [f for f in program.inputs if f.name in carried])
        self.inputs = (
            _members("in", [f for f in program.inputs if f.name not in carried]) + self.state
        )
        results = [field for field in program.outputs if field.name not in carried]
        if program.logits is not None:
            results.append(Field("logits", "logits", program.logits))
        places = {member.field.name: member.place for member in self.state}
        self.outputs = _members("out", results)
        self.logits = None if program.logits is None else self.outputs[-1]
        self.outputs += [Member(f, places[f.name]) for f in program.outputs if f.name in carried]
        structs = {"in": f"const {name}_input", "state": f"{name}_state", "out": f"{name}_output"}
        self.arguments = [each for each in structs if each != "state" or self.state]
        self.parameters = ", ".join(f"{structs[each]} *{each}" for each in self.arguments)

    def ids_name(self, member: Member) -> str:
        return f"{self.name}_{member.place.name}_ids"

    @property
    def id_functions(self) -> dict[str, schema.Rule]:
        """The rule of each input of text or tags, by the name of the function for its IDs."""
        rules = {self.ids_name(member): member.field.rule for member in self.inputs}
        return {
            n: rule for n, rule in rules.items() if rule and rule.kind in (schema.TEXT, schema.TAGS)
        }

    def class_function(self, member: Member) -> str:
        return f"const char *{self.name}_{member.place.name}_class(int index)"


def _members(holder: str, fields: Sequence[Field]) -> list[Member]:
    names = spelling.members(field.key for field in fields)
    return [
        Member(f, Place(holder, n, f.value.ndim > 0)) for f, n in zip(fields, names, strict=True)
    ]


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
        value = member.field.value
        if isinstance(value, Value) and value.step in read:
            inputs.append((member, fields.about_input(member.field, interface.ids_name(member))))
        else:
            inputs.append((member, "It has no effect."))
    for member in (each for each in interface.outputs if each.place.holder == "out"):
        if member is interface.logits:
            outputs.append((member, "The scores from which the action is chosen, after any mask."))
        else:
            outputs.append((member, fields.about_output(member.field, is_action=program.is_policy)))
    parts = [_struct(f"{name}_input", inputs), _struct(f"{name}_output", outputs)]
    one, many = "Evaluates one row.", "Evaluates arrays of `rows` rows, faster than one at a time."
    if interface.state:
        parts += [
            comment("What the policy remembers of an episode. Only the functions below change it.")
            + "\n"
            + _struct(f"{name}_state", [(member, "") for member in interface.state]),
            f"{comment('Starts an episode.')}\nvoid {name}_reset({name}_state *state);",
        ]
        one = "Takes one step of an episode, and updates its state."
        many = "Takes one step in each of `rows` episodes, faster than one at a time."
    parts += [
        f"{comment(one)}\nvoid {name}_run({interface.parameters});",
        f"{comment(many)}\nvoid {name}_run_many({interface.parameters}, size_t rows);",
    ]
    for ids_name, rule in interface.id_functions.items():
        about, declared = tokens.declaration(ids_name, rule)
        parts.append(f"{comment(about)}\n{declared};")
    for member in interface.outputs:
        if member.field.classes:
            about = f"The name of a class of `{member.place.name}` in UTF-8, or NULL past the last."
            parts.append(f"{comment(about)}\n{interface.class_function(member)};")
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
    for member, about in members:
        value, place = member.field.value, member.place
        if place.name != member.field.name:
            about = f"{quoted(member.field.name)}. {about}"
        if sum(length > 1 for length in value.shape) > 1:
            about += f" Its shape is {list(value.shape)}, with the last axis running fastest."
        if about:
            lines.append(comment(about.strip(), "  "))
        size = value.size if place.is_array else None
        lines.append(f"  {spelling.declaration(value.dtype, place.name, size)};")
    return "\n".join(["typedef struct {", *(lines or ["  char unused;"]), f"}} {name};"])
