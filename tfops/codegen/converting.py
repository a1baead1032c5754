"""Makes the C and ONNX forms for an export that exists, and checks them against NumPy."""

import contextlib
import dataclasses
import shutil
from pathlib import Path

import numpy as np

from tfops import runtime
from tfops.checks import answers, numpy_runner, probes
from tfops.checks.answers import Answers, Rows
from tfops.checks.comparison import COARSE_TOLERANCES, TOLERANCE, Judge
from tfops.codegen import forms, program
from tfops.codegen.c import header, running
from tfops.outputs import atomic, ownership
from tfops.runtime import features, manifest, storage

_FAKE_ROWS = 256


def convert(directory: atomic.StrPath, *, name: str | None = None) -> dict[str, str]:
    """Writes `c/model.h`, `c/model.c` and `model.onnx` into an export, without TensorFlow.

    `export.save` writes them itself. This is for an export of an earlier release, for one that
    needs another prefix, and for the folder of `Policy.save`. The new files are kept only if they
    agree with the NumPy runtime.

    >>> import keras
    >>> from tfops import codegen, export
    >>> export.to_runtime(keras.Sequential([keras.Input([1]), keras.layers.Dense(2)])).save("model")
    >>> codegen.convert("model", name="price")["ONNX"]
    'It agrees with NumPy on 358 inputs.'

    Args:
        directory: An export, a training run's folder, or a folder with only `policy.tfops`.
        name: The prefix of the names in the C. The default is the export's own, or "model".

    Returns:
        For each form, a sentence on its check, or on why it was left out.

    Raises:
        RuntimeError: A form gives other answers than NumPy. Nothing was changed.
    """
    for place in Path(directory), Path(directory, "policy"):
        atomic.mend(place)
    folder = manifest.locate(Path(directory), storage.FILE_NAME)
    if name is not None:
        header.check_name(name)
    runtime.load(folder)  # Says what is wrong with the folder before anything is written.
    with atomic.new_directory(folder, manifest.OUTPUT) as staged:
        generated = {path for paths in forms.FILES.values() for path in paths}
        for path in (ownership.ours(folder, manifest.OUTPUT) | {storage.FILE_NAME}) - generated:
            (staged / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / path, staged / path)
        policy = runtime.load(staged)
        has_manifest = (staged / manifest.FILE_NAME).exists()
        contents = manifest.read(staged) if has_manifest else described(policy)
        sizes = {path: size for path, size in contents.sizes.items() if path not in generated}
        contents = dataclasses.replace(contents, name=name or contents.name, sizes=sizes)
        contents = forms.add(staged, contents)
        left_out = {form: why for form, why in contents.skipped.items() if form in forms.FILES}
        if left_out.keys() == forms.FILES.keys():
            raise ValueError(f"{directory} can have neither form. {left_out[forms.C]}")
        if has_manifest:
            contents.write(staged)
        return left_out | _check(staged, policy, contents)


def described(policy: runtime.Policy) -> manifest.Manifest:
    """A manifest for a runtime's file that stands alone."""
    inputs, outputs = (
        [{"name": each["name"], "key": each["name"]} for each in policy.description[side]]
        for side in ("inputs", "outputs")
    )
    kind = "policy" if policy.description["logits"] else "model"
    found = manifest.Manifest(kind, "", inputs, outputs, edges={}, pinned={}, skipped={}, sizes={})
    nodes = policy.description["nodes"]
    behind = numpy_runner.features_behind(nodes)
    for node in nodes:
        for each in map(features.Feature, node.get("features", ())):
            edges = each.edges[np.isfinite(each.edges)].tolist()
            if each.operand is not None and edges:
                for name in behind[node["inputs"][each.operand]]:
                    found.edges.setdefault(name, []).extend(edges)
        if node["op"] == "find":
            keys = node["settings"]["keys"]
            for name in behind[node["inputs"][0]]:
                if (keys.dtype == object) == (policy.every_input[name].dtype == object):
                    found.keys.setdefault(name, []).extend(probes.sampled(keys))
    return found


def _check(folder: Path, policy: runtime.Policy, contents: manifest.Manifest) -> dict[str, str]:
    """A sentence on the check of each form that was written."""
    traced = program.trace(policy, contents)
    layers = numpy_runner.encodings(policy)
    rows = _probes(policy, layers)
    verdicts = {}
    batches = list(probes.evenly(rows, probes.rows_at_once(policy.every_input, layers)))
    expected = [_measured(policy, batch) for batch in batches]
    dtypes = (node["dtype"] for node in policy.description["nodes"])
    tolerance = max(COARSE_TOLERANCES.get(dtype, TOLERANCE) for dtype in dtypes)
    with contextlib.ExitStack() as stack:
        for form in (each for each in forms.FILES if each not in contents.skipped):
            verdicts[form] = f"It agrees with NumPy on {answers.row_count(rows):,} inputs."
            try:
                for name, run in forms.runners(form, folder, traced, contents.name, stack).items():
                    for batch, known in zip(batches, expected, strict=True):
                        found = Judge([], [], known, tolerance, tolerance)(known, run(batch))
                        if found.wrong_rows.any():
                            contrast = found.worst().against("NumPy")
                            raise RuntimeError(f"{name} gives {contrast} Nothing was written.")
            except running.NoCompiler as error:
                verdicts[form] = str(error)
    return verdicts


def _probes(policy: runtime.Policy, layers: list[numpy_runner.Encoding]) -> Rows:
    """The rows of an export's check. With no graph to read, an index gets 0 and 1, or only 0."""
    inputs = policy.every_input
    own = described(policy)
    most = probes.rows_at_once(inputs, layers)

    def accepts(rows: Rows) -> bool:
        try:
            for batch in probes.evenly(rows, most):
                policy.evaluate(batch, policy.description["outputs"])
        except ValueError:
            return False
        return True

    truncated = dict.fromkeys(inputs, (np.int8, np.uint8))  # Any number may be cast to these.
    for high in (2, 1):
        fake = probes.uniform(inputs, high, _FAKE_ROWS, seed=0)
        rows = probes.generate(fake, own, layers, accepts, truncated, seed=0)
        if accepts(rows):
            return rows
    raise ValueError("The model refuses every input that was tried, so it cannot be checked.")


def _measured(policy: runtime.Policy, rows: Rows) -> Answers:
    """NumPy's answers, with the magnitudes and margins by which others' are judged."""
    nodes = policy.description["nodes"]
    count = answers.row_count(rows)

    def operands_of(*ops: str) -> list[np.ndarray]:
        sources = [node["inputs"][0] for node in nodes if node["op"] in ops]
        return policy.evaluate(rows, [{"node": at, "shape": nodes[at]["shape"]} for at in sources])

    summed = operands_of("dense", "matmul", "Sum", "Mean", "argmax")
    sizes = np.hstack([np.ones((count, 1)), *(abs(answers.by_row(x, count)) for x in summed)])
    return dataclasses.replace(
        numpy_runner.runner(policy, [])(rows),
        magnitude=np.nan_to_num(sizes.max(axis=1), nan=np.inf),
        margin=answers.margin(operands_of("argmax"), count),
    )
