"""Adds the C and ONNX forms to an export's folder."""

import dataclasses
from pathlib import Path

from tfops import runtime
from tfops.codegen import onnx_form, program
from tfops.codegen.c import header, source
from tfops.codegen.values import Unsupported
from tfops.runtime import manifest

C, ONNX = "C", "ONNX"
FILES = {C: (source.SOURCE_NAME, source.HEADER_NAME), ONNX: (onnx_form.FILE_NAME,)}


def _c_files(traced: program.Program, name: str) -> dict[str, bytes]:
    texts = source.write(header.Interface(traced, name))
    return {path: text.encode() for path, text in texts.items()}


def _onnx_files(traced: program.Program, name: str) -> dict[str, bytes]:
    return {onnx_form.FILE_NAME: onnx_form.write(traced, name)}


def add(folder: Path, contents: manifest.Manifest) -> manifest.Manifest:
    """Writes each form that can express the model, and returns the manifest that lists them."""
    header.check_name(contents.name)
    skipped = {form: why for form, why in contents.skipped.items() if form not in FILES}
    if "NumPy" in skipped:
        reasons = dict.fromkeys(FILES, "It is made from the NumPy form, which is left out.")
        return dataclasses.replace(contents, skipped=skipped | reasons)
    sizes, traced = dict(contents.sizes), None
    for form, write in {C: _c_files, ONNX: _onnx_files}.items():
        try:
            traced = traced or program.trace(runtime.load(folder), contents)
            files = write(traced, contents.name)
        except Unsupported as error:
            skipped[form] = f"{form} cannot express the model: {error}."
            continue
        for path, content in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            sizes[path] = (folder / path).write_bytes(content)
    return dataclasses.replace(contents, skipped=skipped, sizes=sizes)
