"""Makes the C and ONNX forms for an export that exists, and checks them against NumPy."""

import dataclasses
import math
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from tfops import runtime
from tfops.codegen import forms, onnx_form, program, runners
from tfops.codegen.c import header, running
from tfops.outputs import atomic, ownership
from tfops.runtime import features, manifest, storage

_TOLERANCE, _COARSE_TOLERANCE = 1e-5, 1e-2
_LEAST_ROWS, _MOST_VALUES = 256, 1 << 20
# Past this, runtimes overflow at different points.
_LARGEST_SUM = 1e18


def convert(directory: atomic.StrPath, *, name: str | None = None) -> dict[str, str]:
    """Writes `c/model.h`, `c/model.c` and `model.onnx` into an export, without TensorFlow.

    `export.save` writes them itself. This is for an export of an earlier release, for one that
    needs another prefix, and for the folder of `Policy.save`. The new files are kept only if they
    agree with the NumPy runtime.

    >>> import keras
    >>> from tfops import codegen, export
    >>> export.to_runtime(keras.Sequential([keras.Input([1]), keras.layers.Dense(2)])).save("model")
    >>> codegen.convert("model", name="price")["ONNX"]
    'It agrees with NumPy on 256 inputs.'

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
        policy, has_manifest = runtime.load(staged), (staged / manifest.FILE_NAME).exists()
        contents = manifest.read(staged) if has_manifest else described(policy)
        sizes = {path: size for path, size in contents.sizes.items() if path not in generated}
        contents = dataclasses.replace(contents, name=name or contents.name, sizes=sizes)
        contents = forms.add(staged, contents)
        left_out = {form: why for form, why in contents.skipped.items() if form in forms.FILES}
        if left_out.keys() == forms.FILES.keys():
            raise ValueError(f"{directory} can have neither form. {left_out[forms.C]}")
        if has_manifest:
            contents.write(staged)
        return left_out | dict(_check(staged, policy, contents))


def described(policy: runtime.Policy) -> manifest.Manifest:
    """A manifest for a runtime's file that stands alone."""
    inputs, outputs = (
        [{"name": each["name"], "key": each["name"]} for each in policy.description[side]]
        for side in ("inputs", "outputs")
    )
    kind = "policy" if policy.description["logits"] else "model"
    return manifest.Manifest(kind, "", inputs, outputs, edges={}, pinned={}, skipped={}, sizes={})


def _check(
    folder: Path, policy: runtime.Policy, contents: manifest.Manifest
) -> Iterator[tuple[str, str]]:
    """Each form that was written, and a sentence on its check."""
    traced, rows = program.trace(policy, contents), _accepted(policy, _probes(policy))
    passed = f"It agrees with NumPy on {runners.row_count(rows):,} inputs."
    if forms.C not in contents.skipped:
        try:
            with runners.compiled(folder, traced, contents.name) as builds:
                for form, run in builds.items():
                    _require_agreement(form, policy, rows, run(rows))
            yield forms.C, passed
        except running.NoCompiler as error:
            yield forms.C, str(error)
    if forms.ONNX not in contents.skipped:
        run = runners.in_onnx_runtime((folder / onnx_form.FILE_NAME).read_bytes(), traced)
        _require_agreement(forms.ONNX, policy, rows, run(rows))
        yield forms.ONNX, passed


def _probes(policy: runtime.Policy) -> dict[str, np.ndarray]:
    """Rows with the edges and keys that each input meets, and the values beside them."""
    nodes, random = policy.description["nodes"], np.random.default_rng(0)
    met: dict[str, list[np.ndarray]] = {}
    behind: list[set[str]] = []
    for node in nodes:
        own = {node["name"]} if node["op"] == "input" else set()
        behind.append(own.union(*(behind[at] for at in node["inputs"])))
        points = [(f.operand, f.edges) for f in map(features.Feature, node.get("features", ()))]
        if node["op"] == "find":
            points.append((0, node["settings"]["keys"]))
        for operand, each in points:
            for name in () if operand is None else behind[node["inputs"][operand]]:
                met.setdefault(name, []).append(each)
    specs = {spec["name"]: spec for spec in policy.description["inputs"]}
    choices = {n: _around(met.get(n, []), np.dtype(spec["dtype"])) for n, spec in specs.items()}
    width = sum(math.prod(spec["shape"]) for spec in specs.values())
    count = max(_LEAST_ROWS, min(max(map(len, choices.values())), _MOST_VALUES // max(width, 1)))
    rows = {}
    for name, spec in specs.items():
        shape = count, *spec["shape"]
        rows[name] = random.permutation(
            np.resize(random.permutation(choices[name]), math.prod(shape))
        ).reshape(shape)
    return rows


def _around(points: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "O":
        words = [word for each in points if each.dtype == object for word in each]
        return np.array([*words, "", "never seen"], object)
    with np.errstate(all="ignore"):
        numbers = [each[np.isfinite(each)].astype(dtype) for each in points if each.dtype != object]
        on = np.unique(np.concatenate([np.arange(2).astype(dtype), *numbers]))
        if not any(map(len, numbers)) or dtype.kind == "b":  # It may be an index.
            return np.linspace(0, 1.9, _LEAST_ROWS).astype(dtype)
        if dtype.kind != "f":
            return np.concatenate([on - 1, on, on + 1])
        sides = [np.nextafter(on, dtype.type(end)) for end in (-np.inf, np.inf)]
        return np.concatenate([on, *sides, on[:-1] / 2 + on[1:] / 2, [np.nan]], dtype=dtype)


def _accepted(policy: runtime.Policy, rows: runners.Rows) -> runners.Rows:
    """The rows that NumPy does not refuse, as it does an index outside a table."""

    def is_accepted(some: slice) -> bool:
        try:
            policy.evaluate({name: x[some] for name, x in rows.items()}, outputs)
        except ValueError:
            return False
        return True

    outputs = policy.description["outputs"]
    if is_accepted(slice(None)):
        return rows
    kept = [at for at in range(runners.row_count(rows)) if is_accepted(slice(at, at + 1))]
    if not kept:
        raise ValueError("The model refuses every input that was tried, so it cannot be checked.")
    return {name: x[kept] for name, x in rows.items()}


def _operands_of(
    ops: Collection[str], policy: runtime.Policy, rows: runners.Rows
) -> list[np.ndarray]:
    """The values that go into the nodes of some kinds."""
    nodes = policy.description["nodes"]
    sources = [node["inputs"][0] for node in nodes if node["op"] in ops]
    return policy.evaluate(rows, [{"node": at, "shape": nodes[at]["shape"]} for at in sources])


@np.errstate(all="ignore")
def _require_agreement(
    form: str, policy: runtime.Policy, rows: runners.Rows, found: runners.Results
) -> None:
    """Compares as `export.verify` does: in proportion to a row's largest sum, but for ties."""
    description, count = policy.description, runners.row_count(rows)
    is_coarse = any(node["dtype"] == "float16" for node in description["nodes"])
    tolerance = _COARSE_TOLERANCE if is_coarse else _TOLERANCE
    largest = np.ones((count, 1))
    for x in _operands_of(("dense", "matmul", "Sum", "Mean", "argmax"), policy, rows):
        largest = np.maximum(largest, np.abs(x).reshape(count, -1).max(axis=1, keepdims=True))
    is_tie = np.zeros((count, 1), bool)
    for scores in _operands_of(["argmax"], policy, rows):
        leads = np.diff(np.sort(scores)[..., -2:]).reshape(count, -1)
        is_tie |= (leads <= 2 * tolerance * largest).any(axis=1, keepdims=True)

    outputs = list(description["outputs"])
    answers = [found.outputs[output["name"]] for output in outputs]
    if found.logits is not None:
        outputs.append({"name": "logits", **description["logits"]})
        answers.append(found.logits)
    for output, received, value in zip(
        outputs, answers, policy.evaluate(rows, outputs), strict=True
    ):
        expected = value.reshape(received.shape)
        if expected.dtype.kind == "f":
            agrees = np.isclose(received, expected, tolerance, tolerance * largest, equal_nan=True)
        else:
            agrees = (received == expected) | is_tie
        wrong = ~agrees & (largest < _LARGEST_SUM)
        if wrong.any():
            raise RuntimeError(
                f"{form} gives {output['name']} = {received[wrong][0]}, against "
                f"{expected[wrong][0]} in NumPy. Nothing was written."
            )
