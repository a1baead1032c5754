"""Converts a SavedModel to model.tflite, and runs that file in LiteRT."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

from tfops.checks import answers
from tfops.checks.answers import Answers, Intermediate, Rows, Runner
from tfops.checks.report import first_line
from tfops.export import internals
from tfops.quiet import silenced_stderr
from tfops.runtime.manifest import Manifest
from tfops.runtime.observations import Input

FILE_NAME = "model.tflite"
_ALIGNMENT = 16
# TFLite is mostly run on one row. With more inputs than this, feeding it so takes too long.
_MOST_INPUTS_BY_ROW = 64

# What LiteRT tells of a tensor: its name, index, shape and type.
Details = dict[str, Any]


def convert(directory: Path, signature: str) -> str | None:
    """Writes model.tflite beside the SavedModel, or says why built-in ops cannot express it."""
    try:
        with silenced_stderr():
            content = internals.to_tflite(str(directory), signature)
        builder = _AligningBuilder(len(content))
        builder.Finish(schema.ModelT.InitFromPackedBuf(content).Pack(builder), b"TFL3")
        (directory / FILE_NAME).write_bytes(builder.Output())
        interpreter(directory)
    except OSError:
        raise
    except Exception as error:  # The converter's own error type is not public.
        (directory / FILE_NAME).unlink(missing_ok=True)
        ops = re.search(r"(?:TF Select|Custom) ops: (.+)", str(error))
        cause = f"it uses {ops[1].strip()}." if ops else first_line(error)
        return f"TFLite's built-in ops cannot express it: {cause}"
    return None


class _AligningBuilder(flatbuffers.Builder):
    """Aligns each tensor's bytes, as TFLite's schema asks. LiteRT has to copy any that are not."""

    def CreateNumpyVector(self, x: np.ndarray) -> int:  # noqa: N802
        if x.dtype == np.uint8:
            self.Prep(_ALIGNMENT, x.size)
        return super().CreateNumpyVector(x)


def interpreter(directory: Path, *, keep_intermediates: bool = False) -> litert.Interpreter:
    """An interpreter of the export's model, with its tensors allocated."""
    # LiteRT remarks on delegates and memory, which a user cannot act on.
    with silenced_stderr(), warnings.catch_warnings(action="ignore"):
        opened = litert.Interpreter(
            model_path=str(directory / FILE_NAME),
            num_threads=1,
            experimental_preserve_all_tensors=keep_intermediates,
        )
        opened.allocate_tensors()
    return opened


def signature_tensors(
    opened: litert.Interpreter, signature: str
) -> tuple[dict[str, Details], dict[str, Details]]:
    """The details of the inputs and of the outputs, by their keys in the signature."""
    known = opened.get_signature_list()
    if signature not in known and len(known) != 1:
        raise ValueError(f"it has no signature {signature!r}")
    runner = opened.get_signature_runner(signature if signature in known else None)
    return runner.get_input_details(), runner.get_output_details()


def operators(directory: Path) -> list[tuple[str, list[int], list[int]]]:
    """The name, inputs and outputs of each operator. Custom ones start with "custom:"."""
    model = schema.Model.GetRootAs((directory / FILE_NAME).read_bytes())
    builtin = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    names = [
        f"custom:{code.CustomCode().decode()}"
        if code.CustomCode()
        else builtin.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "")
        for code in map(model.OperatorCodes, range(model.OperatorCodesLength()))
    ]
    graph = model.Subgraphs(0)
    return [
        (
            names[op.OpcodeIndex()],
            [op.Inputs(at) for at in range(op.InputsLength())],
            [op.Outputs(at) for at in range(op.OutputsLength())],
        )
        for op in map(graph.Operators, range(graph.OperatorsLength()))
    ]


def runner(
    directory: Path,
    manifest: Manifest,
    inputs: Mapping[str, Input],
    block: int,
    widths: Collection[int],
) -> Runner:
    """Takes outputs from a default interpreter, and the rest from one that keeps all tensors.

    `inputs` are the SavedModel's, `block` the rows that it can take at once, and `widths` those of
    the tfops layers' outputs.
    """
    block = block if len(inputs) > _MOST_INPUTS_BY_ROW else 1
    sizes = {block * width for width in widths}
    default = interpreter(directory)
    keeping = interpreter(directory, keep_intermediates=True)
    taken, given = signature_tensors(default, manifest.signature)
    outputs = {n: _tensor(given, key, "output")["index"] for n, key in manifest.output_keys.items()}
    feeds = {}
    for name, key in manifest.input_keys.items():
        details = _tensor(taken, key, "input")
        expected = inputs[name].dtype
        own = np.dtype(details["dtype"])
        if expected.kind != "O" and own != expected:
            raise ValueError(f"its input {name!r} is {own}, and the SavedModel's is {expected}")
        feeds[name] = details["index"]
    for opened in (default, keeping):
        for name, index in feeds.items():
            opened.resize_tensor_input(index, [block, *inputs[name].shape], strict=True)
        opened.allocate_tensors()
        for key in taken.keys() - manifest.input_keys.values():
            details = taken[key]
            opened.set_tensor(details["index"], np.zeros(details["shape"], details["dtype"]))

    steps = operators(directory)
    behind = answers.features_behind(
        {index: name for name, index in feeds.items()},
        ((result, sources) for _, sources, results in steps for result in results),
    )
    choices = [sources[0] for name, sources, _ in steps if name == "ARG_MAX"]
    logits = choices if len(choices) == 1 else []

    def invoke(opened: litert.Interpreter, rows: Rows, read: Sequence[int]) -> list[np.ndarray]:
        count = answers.row_count(rows)
        places = answers.in_blocks(count, block)
        results = []
        columns = [(index, rows[name][places]) for name, index in feeds.items()]
        for at in range(len(places)):
            for index, column in columns:
                opened.set_tensor(index, column[at])
            opened.invoke()
            results.append([opened.get_tensor(index) for index in read])
        return [answers.by_row(each, places.size)[:count] for each in zip(*results, strict=True)]

    def run(rows: Rows) -> Answers:
        # A tensor whose shape is computed has its size only after a run.
        invoke(keeping, answers.select(rows, [0]), [])
        watched = [
            t["index"]
            for t in keeping.get_tensor_details()
            if behind.get(t["index"]) and t["dtype"] == np.float32 and t["shape"].prod() in sizes
        ]
        results = dict(zip(outputs, invoke(default, rows, list(outputs.values())), strict=True))
        inside = invoke(keeping, rows, [*watched, *logits])
        inner = list(map(Intermediate, map(behind.get, watched), inside))
        return Answers(results, inside[-1] if logits else None, inner)

    return run


def _tensor(details: Mapping[str, Details], key: str, role: str) -> Details:
    if key not in details:
        raise ValueError(f"it has no {role} {key!r}, only {', '.join(map(repr, details))}")
    return details[key]
