"""Converts a SavedModel to model.tflite, and opens that file."""

import re
import warnings
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

from tfops.export import internals
from tfops.export.checks.report import first_line
from tfops.quiet import silenced_stderr

FILE_NAME = "model.tflite"
_ALIGNMENT = 16

# What LiteRT tells of a tensor: its name, index, shape and type.
Details = dict[str, Any]


def convert(directory: Path, signature: str) -> None:
    """Writes model.tflite beside the SavedModel, with built-in ops only."""
    with silenced_stderr():
        content = internals.to_tflite(str(directory), signature)
    builder = _AligningBuilder(len(content))
    builder.Finish(schema.ModelT.InitFromPackedBuf(content).Pack(builder), b"TFL3")
    (directory / FILE_NAME).write_bytes(builder.Output())


class _AligningBuilder(flatbuffers.Builder):
    """Aligns each tensor's bytes, as TFLite's schema asks. LiteRT has to copy any that are not."""

    def CreateNumpyVector(self, x: np.ndarray) -> int:  # noqa: N802
        if x.dtype == np.uint8:
            self.Prep(_ALIGNMENT, x.size)
        return super().CreateNumpyVector(x)


def why_not_converted(error: Exception) -> str:
    """The ops that have no built-in form, if the converter's pages of error list them."""
    ops = re.search(r"(?:TF Select|Custom) ops: (.+)", str(error))
    return f"it uses {ops[1].strip()}." if ops else first_line(error)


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
