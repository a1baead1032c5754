"""Puts model.c together, in a fast form and, where that is larger, a small one."""

import operator
import re
from collections.abc import Sequence

import numpy as np

from tfops.codegen import folding, offsets, values
from tfops.codegen.c import header, library, tokens
from tfops.codegen.c.header import Interface
from tfops.codegen.c.statements import Constants, Function
from tfops.codegen.program import Program
from tfops.codegen.values import Operand, Value
from tfops.runtime.observations import FIRST_STEP, LATER_STEP, STEP_TYPE

HEADER_NAME, SOURCE_NAME = "c/model.h", "c/model.c"
# The line of model.c that opens the small form, if it has one.
SMALL_FORM = "#if TFOPS_SMALL /* The small form. */"

# A block of rows should fit the processor's first cache. A dense layer takes four rows at a time.
_BYTES_IN_A_BLOCK, _ROWS_AT_A_TIME, _MOST_ROWS = 32_768, 4, 16
_MOST_STACK = 4_000_000  # Half of what a process usually has.
_FRAME_BYTES = 200  # For saved registers and the like.
_PREAMBLE = """\
/* Written by tfops. model.h says how to use it. */
#include "model.h"

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "NaN marks a missing number, so compile this file without -ffast-math."
#endif

#ifndef TFOPS_SMALL
#if defined(__OPTIMIZE_SIZE__) || (defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M')
#define TFOPS_SMALL 1
#else
#define TFOPS_SMALL 0
#endif
#endif
"""


def write(program: Program, name: str) -> dict[str, bytes]:
    """The content of the header and of the source, by their paths in an export."""
    interface = Interface(program, name)
    constants = Constants()
    results = [member.field.value for member in interface.outputs]
    fast = small = _function(interface, results, constants)
    folded = folding.folded(results, program.encoded)
    tabulated = values.rewritten(folded, offsets.in_place_of_search)
    if any(map(operator.is_not, tabulated, results)):
        fast = _function(interface, tabulated, constants)
    calls = _calls(interface, constants)
    pieces = _pieces(_evaluate(interface, small), calls, constants)
    if fast is not small:
        fast_pieces = _pieces(_evaluate(interface, fast), calls, constants)
        shared = set(pieces) & set(fast_pieces)
        pieces = [
            *(piece for piece in pieces if piece in shared),
            SMALL_FORM,
            *(piece for piece in pieces if piece not in shared),
            "#else /* The fast form, with larger tables. */",
            *(piece for piece in fast_pieces if piece not in shared),
            "#endif\n",
        ]
    block = _rows_in_a_block(fast)
    maths = ["#include <math.h>\n"] if small.needs_maths else []
    blocking = f"#define TFOPS_BLOCK (TFOPS_SMALL ? 1 : {block})\n"
    source = "\n".join([_PREAMBLE, *maths, blocking, *pieces, calls])
    remarks = [
        "Link it with the C library's maths (-lm)." if maths else "It needs no library.",
        "For speed, use -O2 or -O3 with -march=native, and never -ffast-math.",
        f"A row takes about {_kilobytes(fast, 1)} kB of stack, and the call for many rows about "
        f"{_kilobytes(fast, block)} kB.",
        "With -DTFOPS_SMALL, which is the default under -Os and on Cortex-M, the tables are as "
        f"small as they can be and both calls take about {_kilobytes(small, 1)} kB.",
    ]
    declarations = header.write(interface, " ".join(remarks))
    return {HEADER_NAME: declarations.encode(), SOURCE_NAME: source.encode()}


def _function(interface: Interface, results: Sequence[Operand], constants: Constants) -> Function:
    inputs = {f.value.step: place for f, place in interface.inputs if isinstance(f.value, Value)}
    stored = [(member.place, x) for member, x in zip(interface.outputs, results, strict=True)]
    later = np.array(LATER_STEP, np.int32)
    stored += [(place, later) for field, place in interface.state if field.name == STEP_TYPE]
    function = Function(inputs, stored, constants)
    if function.work_bytes + function.local_bytes > _MOST_STACK:
        raise values.Unsupported(f"a row would take {_kilobytes(function, 1)} kB of stack")
    return function


def _rows_in_a_block(function: Function) -> int:
    if function.work_bytes > _BYTES_IN_A_BLOCK:
        return 1
    fitting = _BYTES_IN_A_BLOCK // max(function.work_bytes, 1) // _ROWS_AT_A_TIME * _ROWS_AT_A_TIME
    return min(max(fitting, _ROWS_AT_A_TIME), _MOST_ROWS)


def _kilobytes(function: Function, rows: int) -> str:
    return f"{(rows * function.work_bytes + function.local_bytes + _FRAME_BYTES) / 1000:.1f}"


def _pieces(code: str, calls: str, constants: Constants) -> list[str]:
    """`code`, after all that it and `calls` refer to. Compilers warn of what is not used."""
    names = dict.fromkeys(re.findall(r"(?<![\w.])c\d+\b", code + calls))
    arrays = [constants.definitions[name] for name in names if name in constants.definitions]
    special = " TFOPS_NAN" if any("TFOPS_" in array.partition("{")[2] for array in arrays) else ""
    return [*library.needed_by(code + calls + special), *arrays, code]


def _evaluate(interface: Interface, function: Function) -> str:
    work = "".join(f"  {each};\n" for each in function.work or ["char unused"])
    unused = " ".join(f"(void){each};" for each in (*interface.structs, "work"))
    body = "".join(f"  {line}\n" for line in (unused, *function.lines))
    return f"""\
typedef struct {{
{work}}} row_work;

static void evaluate({interface.parameters}, row_work *work, size_t rows) {{
{body}}}
"""


def _calls(interface: Interface, constants: Constants) -> str:
    """The public functions."""
    name, parameters = interface.name, interface.parameters
    later = ", ".join(f"{each} + done" for each in interface.structs)
    text = f"""\
void {name}_run({parameters}) {{
  row_work work;
  evaluate({", ".join(interface.structs)}, &work, 1);
}}

void {name}_run_many({parameters}, size_t rows) {{
  row_work work[TFOPS_BLOCK];
  for (size_t done = 0; done < rows; done += TFOPS_BLOCK)
    evaluate({later}, work, rows - done < TFOPS_BLOCK ? rows - done : TFOPS_BLOCK);
}}
"""
    if interface.state:
        text += f"\nvoid {name}_reset({name}_state *state) {{\n"
        for field, place in interface.state:
            first = interface.program.state.get(field.name, np.array(FIRST_STEP, np.int32))
            copy = f"{place.element('i', '0')} = {constants.element(first, 'i')};"
            text += f"  for (size_t i = 0; i < {first.size}; i++) {copy}\n"
        text += "}\n"
    for ids_name, rule in interface.id_functions.items():
        text += "\n" + tokens.definition(ids_name, rule, constants)
    for field, place in interface.outputs:
        if classes := field.classes:
            word = constants.element(np.array([str(each) for each in classes], object), "index")
            text += f"\n{interface.class_function(place)} {{\n"
            text += f"  return index >= 0 && index < {len(classes)} ? {word} : NULL;\n}}\n"
    return text
