"""Runs an export's C and ONNX forms. `tfops.codegen.runners` does the work."""

import contextlib
from pathlib import Path

from tfops.codegen import onnx_form, program, runners
from tfops.export.checks.answers import Answers, Rows, Runner


def in_c(
    folder: Path, traced: program.Program, name: str, stack: contextlib.ExitStack
) -> dict[str, Runner]:
    """A runner for each form of the C. They compile in the background until `stack` closes."""
    builds = stack.enter_context(runners.compiled(folder, traced, name))
    return {form: _answering(run) for form, run in builds.items()}


def in_onnx(folder: Path, traced: program.Program) -> Runner:
    """Runs model.onnx in ONNX Runtime."""
    return _answering(runners.in_onnx_runtime((folder / onnx_form.FILE_NAME).read_bytes(), traced))


def _answering(run: runners.Runner) -> Runner:
    def answers(rows: Rows) -> Answers:
        found = run(rows)
        return Answers(found.outputs, found.logits)

    return answers
