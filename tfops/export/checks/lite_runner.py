"""Runs an export's model.tflite in LiteRT."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tfops.export import lite
from tfops.export.checks.answers import (
    Answers,
    Intermediate,
    Rows,
    Runner,
    by_row,
    in_blocks,
    row_count,
)
from tfops.export.checks.tensorflow_runners import SavedModel
from tfops.runtime.manifest import Manifest

# TFLite is mostly run on one row. With more inputs than this, feeding it so takes too long.
_MOST_INPUTS_BY_ROW = 64


def runner(
    directory: Path, manifest: Manifest, saved: SavedModel, widths: Collection[int]
) -> Runner:
    """Takes outputs from a default interpreter, and the rest from one that keeps all tensors."""
    specs, block = saved.specs, saved.block if len(saved.specs) > _MOST_INPUTS_BY_ROW else 1
    sizes = {block * width for width in widths}
    default, keeping = (lite.interpreter(directory, keep_intermediates=k) for k in (False, True))
    taken, given = lite.signature_tensors(default, manifest.signature)
    inputs = {e["name"]: _tensor(taken, e["key"], "input") for e in manifest.inputs}
    outputs = {e["name"]: _tensor(given, e["key"], "output")["index"] for e in manifest.outputs}
    for name, details in inputs.items():
        expected = specs[name].dtype
        if expected != tf.string and details["dtype"] != expected.as_numpy_dtype:
            raise ValueError(
                f"its input {name!r} is {np.dtype(details['dtype'])}, and the SavedModel's is "
                f"{expected.name}"
            )
    feeds = {name: details["index"] for name, details in inputs.items()}
    for opened in (default, keeping):
        for name, index in feeds.items():
            opened.resize_tensor_input(index, [block, *specs[name].shape[1:]], strict=True)
        opened.allocate_tensors()
        for details in taken.values():
            if details["index"] not in feeds.values():
                opened.set_tensor(details["index"], np.zeros(details["shape"], details["dtype"]))

    operators = lite.operators(directory)
    behind = {index: frozenset([name]) for name, index in feeds.items()}
    for _, sources, results in operators:
        features = frozenset().union(*(behind.get(index, ()) for index in sources))
        behind.update(dict.fromkeys(results, features))
    choices = [sources[0] for name, sources, _ in operators if name == "ARG_MAX"]
    logits = choices if len(choices) == 1 else []

    def run(rows: Rows) -> Answers:
        # A tensor whose shape is computed has its size only after a run.
        _invoke(keeping, feeds, block, {name: values[:1] for name, values in rows.items()}, [])
        watched = [
            t["index"]
            for t in keeping.get_tensor_details()
            if behind.get(t["index"]) and t["dtype"] == np.float32 and t["shape"].prod() in sizes
        ]
        results = _invoke(default, feeds, block, rows, list(outputs.values()))
        inside = _invoke(keeping, feeds, block, rows, [*watched, *logits])
        return Answers(
            dict(zip(outputs, results, strict=True)),
            inside[-1] if logits else None,
            [Intermediate(behind[i], values) for i, values in zip(watched, inside, strict=False)],
        )

    return run


def _tensor(details: Mapping[str, lite.Details], key: str, role: str) -> lite.Details:
    if key not in details:
        raise ValueError(f"it has no {role} {key!r}, only {', '.join(map(repr, details))}")
    return details[key]


def _invoke(
    opened: Interpreter, feeds: Mapping[str, int], block: int, rows: Rows, read: Sequence[int]
) -> list[np.ndarray]:
    count = row_count(rows)
    places = in_blocks(count, block)
    columns = [(index, rows[name][places]) for name, index in feeds.items()]
    results = []
    for at in range(len(places)):
        for index, column in columns:
            opened.set_tensor(index, column[at])
        opened.invoke()
        results.append([opened.get_tensor(index) for index in read])
    return [by_row(values, places.size)[:count] for values in zip(*results, strict=True)]
