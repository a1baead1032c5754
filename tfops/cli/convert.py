"""`tfops convert`: adds the C and ONNX forms to an export, with no TensorFlow."""

import importlib.util
import json
from pathlib import Path

import click

from tfops.cli import console
from tfops.runtime import manifest, storage


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--name", help="The prefix of the names in the C.  [default: the export's, or model]")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(directory: Path, name: str | None, as_json: bool) -> None:
    """Write c/model.h, c/model.c and model.onnx into the export in DIR.

    Saving an export writes them already. Use this for an export of an earlier release, or to change
    the prefix. The files are kept only if they agree with the NumPy runtime.
    """
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise ImportError("This command needs two more packages: `pip install onnx onnxruntime`.")
    from tfops import codegen
    from tfops.codegen import forms

    checks = codegen.convert(directory, name=name)
    folder = manifest.locate(directory, storage.FILE_NAME)
    paths = [folder / path for each in forms.FILES.values() for path in each]
    written = [str(path) for path in paths if path.exists()]
    if as_json:
        print(json.dumps({"forms": checks, "files": written}, indent=2))
    else:
        console.table(["Form", "Result"], checks.items())
        console.say(f"Wrote {', '.join(written)}.")
