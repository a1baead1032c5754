"""Runs an export's C and ONNX on batches of rows, for a check."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfops.codegen import onnx_form, values
from tfops.codegen.c import header, running, source
from tfops.codegen.forms import C
from tfops.codegen.program import Program
from tfops.runtime import observations

SMALL_C = "C, small"
# With fewer multiplications in a row, optimizing takes longer than it saves in a check.
_MOST_UNOPTIMIZED_PRODUCTS = 400_000

Rows = Mapping[str, np.ndarray]


class Results(NamedTuple):
    """Each output by name, and a policy's scores, as arrays of [rows, size]."""

    outputs: dict[str, np.ndarray]
    logits: np.ndarray | None


Runner = Callable[[Rows], Results]


def row_count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


@contextlib.contextmanager
def compiled(folder: Path, program: Program, name: str) -> Iterator[dict[str, Runner]]:
    """A runner for the C, and one for its small form if it has one.

    They compile in the background, and a first call waits for that.

    Raises:
        running.NoCompiler: There is no compiler, or, on a first call, none that works.
    """
    header.check_name(name)
    interface, compiler = header.Interface(program, name), running.find_compiler()
    steps = values.in_order(field.value for field in program.outputs)
    products = sum(step.operands[0].size * step.shape[-1] for step in steps if step.op == "dense")
    if products > _MOST_UNOPTIMIZED_PRODUCTS:
        compiler.append("-O1")
    options = {C: "-DTFOPS_SMALL=0"}
    if source.SMALL_FORM.encode() in (folder / source.SOURCE_NAME).read_bytes():
        options[SMALL_C] = "-DTFOPS_SMALL=1"
    with contextlib.ExitStack() as stack:
        runners: dict[str, Runner] = {}
        for form, option in options.items():
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tfops-")))
            build = running.Build(interface, folder, scratch, [*compiler, option])
            stack.callback(build.close)
            runners[form] = functools.partial(results_of, build)
        yield runners


def results_of(build: running.Build, rows: Rows) -> Results:
    """Runs the rows through a build of the C."""
    found = dict(zip(build.interface.outputs, build(rows), strict=True))
    logits = found.pop(build.interface.logits) if build.interface.logits else None
    return Results({member.field.name: x for member, x in found.items()}, logits)


def in_onnx_runtime(content: bytes, program: Program) -> Runner:
    """A runner for the content of model.onnx."""
    import onnx
    import onnxruntime

    model, wanted = onnx.load_from_string(content), onnx_form.output_names(program)
    if any(onnx_form.LOGITS in node.output for node in model.graph.node):
        model.graph.output.add(name=onnx_form.LOGITS)
        wanted.append(onnx_form.LOGITS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )

    def run(rows: Rows) -> Results:
        count = row_count(rows)
        feeds = {
            f.key: _for_onnx(rows[f.name]).reshape(count, *f.value.shape) for f in program.inputs
        }
        found = [x.reshape(count, x.size // count) for x in session.run(wanted, feeds)]
        outputs = {field.name: x for field, x in zip(program.outputs, found, strict=False)}
        return Results(outputs, found[-1] if wanted[-1] == onnx_form.LOGITS else None)

    return run


def _for_onnx(array: np.ndarray) -> np.ndarray:
    """ONNX takes only UTF-8. A word that is not is unknown to the model, and stays so."""
    if array.dtype != object:
        return array
    words = [word.decode(errors="replace") for word in observations.as_bytes(array).flat]
    return np.array(words, object)
