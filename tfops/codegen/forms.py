"""Adds the C and ONNX forms to an export's folder, and opens them for a check."""

import contextlib
import dataclasses
from pathlib import Path

from tfops import runtime
from tfops.checks.answers import Runner
from tfops.codegen import onnx_form, program, values
from tfops.codegen.c import header, running, source
from tfops.runtime import manifest

C, SMALL_C, ONNX = "C", "C, small", "ONNX"
FILES = {C: (source.SOURCE_NAME, source.HEADER_NAME), ONNX: (onnx_form.FILE_NAME,)}

# With fewer multiplications in a row, optimizing takes longer than it saves in a check.
_MOST_UNOPTIMIZED_PRODUCTS = 400_000


def add(folder: Path, contents: manifest.Manifest) -> manifest.Manifest:
    """Writes each form that can express the model, and returns the manifest that lists them."""
    header.check_name(contents.name)
    skipped = {form: why for form, why in contents.skipped.items() if form not in FILES}
    if "NumPy" in skipped:
        reasons = dict.fromkeys(FILES, "It is made from the NumPy form, which is left out.")
        return dataclasses.replace(contents, skipped=skipped | reasons)
    sizes, traced = dict(contents.sizes), None
    for form, write in {C: source.write, ONNX: onnx_form.write}.items():
        try:
            traced = traced or program.trace(runtime.load(folder), contents)
            files = write(traced, contents.name)
        except values.Unsupported as error:
            skipped[form] = f"{form} cannot express the model: {error}."
            continue
        for path, content in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            sizes[path] = (folder / path).write_bytes(content)
    return dataclasses.replace(contents, skipped=skipped, sizes=sizes)


def runners(
    form: str, folder: Path, traced: program.Program, name: str, stack: contextlib.ExitStack
) -> dict[str, Runner]:
    """The runner of ONNX, or those of the C and its small form, which compile until `stack` closes.

    Raises:
        running.NoCompiler: There is no compiler, or, on a first call, none that works.
    """
    if form == ONNX:
        return {ONNX: onnx_form.runner(folder, traced)}
    interface = header.Interface(traced, name)
    compiler = running.find_compiler()
    steps = values.in_order(field.value for field in traced.outputs)
    products = sum(step.operands[0].size * step.shape[-1] for step in steps if step.op == "dense")
    if products > _MOST_UNOPTIMIZED_PRODUCTS:
        compiler.append("-O1")
    path = folder / source.SOURCE_NAME
    options = {C: "-DTFOPS_SMALL=0"}
    if source.SMALL_FORM.encode() in path.read_bytes():
        options[SMALL_C] = "-DTFOPS_SMALL=1"
    builds: dict[str, Runner] = {}
    for each, option in options.items():
        build = running.Build(interface, path.parent, [*compiler, option])
        builds[each] = stack.enter_context(contextlib.closing(build))
    return builds
