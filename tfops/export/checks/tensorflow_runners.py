"""Runs an export's SavedModel, plainly and under XLA, and the model it was made from."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops.export import encoders, folding, interception, model_adapter
from tfops.export.checks.answers import (
    Answers,
    Intermediate,
    Rows,
    Runner,
    by_row,
    in_blocks,
    row_count,
)
from tfops.export.type_names import Layer, Nest
from tfops.runtime.manifest import Manifest

_SUMS = (
    "MatMul",
    "BatchMatMul",
    "Conv",
    "DepthwiseConv",
    "Einsum",
    "FusedBatchNorm",
    "Mean",
    "Sum",
)
# The rows that the graph is run on at once. Being prime, it tells the batch axis from others.
BLOCK = 61
# Making a loop in a graph takes about as long as this many calls from Python.
_MOST_CALLS_FROM_PYTHON = 400


class SavedModel:
    """The signature of a SavedModel, and the same computation as one flat graph.

    Attributes:
        specs: The spec of one row of each feature.
        flat: A concrete function of `block` rows of features, in the order of `specs`.
        read: The features that have any effect.
        truncated: The features behind a cast from floating point to integers.
        takes_batches: Whether the signature takes any number of rows.
    """

    def __init__(self, directory: Path, manifest: Manifest, widths: Collection[int]) -> None:
        self._loaded = tf.saved_model.load(str(directory))
        if manifest.signature not in self._loaded.signatures:
            raise ValueError(f"it has no signature {manifest.signature!r}")
        self._signature = self._loaded.signatures[manifest.signature]
        self._taken = self._signature.structured_input_signature[1]
        self._keys = {each["name"]: each["key"] for each in manifest.inputs}
        self._outputs = {each["name"]: each["key"] for each in manifest.outputs}
        if absent := self._keys.values() - self._taken.keys():
            raise ValueError(f"its signature has no input {min(absent)!r}")
        if absent := self._outputs.values() - self._signature.structured_outputs.keys():
            raise ValueError(f"its signature has no output {min(absent)!r}")
        self.specs = {
            name: model_adapter.closed(self._taken[key]) for name, key in self._keys.items()
        }
        self.takes_batches = all(spec.shape[0] is None for spec in self._taken.values())
        if not (self.takes_batches and self._flatten(BLOCK, widths)):
            self._flatten(1, widths)

    def _flatten(self, block: int, widths: Collection[int]) -> bool:
        """Makes the graph for `block` rows, and tells whether its tensors can be cut into rows."""
        self.block = block
        specs = [tf.TensorSpec([block, *s.shape[1:]], s.dtype) for s in self.specs.values()]
        call = tf.function(lambda *rows: self._call(rows), autograph=False)
        body = folding.fold(
            call.get_concrete_function(*specs), keep_variables=False, capture_large=True
        )
        self.flat = body.concrete(specs)
        self._body = folding.Body.of(self.flat)
        ops = self.flat.graph.get_operations()
        behind = {
            t.op.name: frozenset([n]) for n, t in zip(self.specs, self.flat.inputs, strict=False)
        }
        for op in ops:
            behind.setdefault(
                op.name, frozenset().union(*(behind.get(t.op.name, ()) for t in op.inputs))
            )
        self.read = frozenset().union(*(behind[tensor.op.name] for tensor in self.flat.outputs))
        casts = [op for op in ops if op.type == "Cast" and op.outputs[0].dtype.is_integer]
        self.truncated = {
            n for op in casts if op.inputs[0].dtype.is_floating for n in behind[op.name]
        }
        live = [t for op in ops for t in op.outputs if t.dtype.is_floating and behind[op.name]]
        self.precision = max((t.dtype for t in live), key=_coarseness, default=tf.float32)
        sizes = {block * width for width in widths}
        self._intermediates = {
            t.name: behind[t.op.name] for t in live if t.shape.num_elements() in sizes
        }
        logits = [op.inputs[0] for op in ops if op.type == "ArgMax"]
        summed = [
            t for t in live if any(op.type.startswith(_SUMS) for op in (t.op, *t.consumers()))
        ]
        self._logits, self._summed = [t.name for t in logits], [t.name for t in summed]
        return all(
            t.shape.is_fully_defined() and t.shape.rank and t.shape[0] % block == 0
            for t in (*logits, *summed, *self.flat.outputs)
        )

    def accepts(self, rows: Rows) -> bool:
        """Whether the signature runs on every row."""
        try:
            self._outputs_for(rows)
        except tf.errors.OpError:
            return False
        return True

    def plain(self) -> Runner:
        """Takes outputs from the signature itself, and the rest from the flat graph."""
        outputs, inside = self._outputs_for, self._in_blocks(self._look_inside)
        return lambda rows: self._answers({**inside(rows), "outputs": outputs(rows)}, rows)

    def compiled(self) -> Runner:
        """Runs the graph under XLA with fixed shapes, as ahead-of-time compilation does."""
        run = self._in_blocks(self._look_inside, xla=True)
        return lambda rows: self._answers(run(rows), rows)

    @functools.cached_property
    def _outputs_for(self) -> Callable[[Rows], Nest]:
        """Calls the signature as a user would: on the whole batch, if it takes one."""
        if not self.takes_batches:
            return self._in_blocks(self._call)
        return lambda rows: self._call([tf.constant(rows[name]) for name in self.specs])

    def _call(self, row: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        given = dict(zip(self._keys.values(), row, strict=True))
        rest = {
            k: tf.zeros(model_adapter.closed(s).shape, s.dtype)
            for k, s in self._taken.items()
            if k not in given
        }
        results = self._signature(**given, **rest)
        return [results[key] for key in self._outputs.values()]

    def _look_inside(self, row: Sequence[tf.Tensor]) -> dict[str, Nest]:
        wanted = {
            "outputs": self._body.outputs,
            "logits": self._logits,
            "intermediates": list(self._intermediates),
            "summed": self._summed,
        }
        found = tf.nest.pack_sequence_as(wanted, self._body(row, tf.nest.flatten(wanted)))
        largest = [tf.zeros(self.block)]
        for tensor in found.pop("summed"):
            sizes = tf.reshape(tf.abs(tf.cast(tensor, tf.float32)), [self.block, -1])
            largest.append(tf.reduce_max(tf.where(tf.math.is_nan(sizes), np.inf, sizes), axis=1))
        return {**found, "magnitude": tf.reduce_max(largest, axis=0)}

    def _in_blocks(
        self, function: Callable[[Nest], Nest], *, xla: bool = False
    ) -> Callable[[Rows], Nest]:
        """Gives each result with the rows on its first axis. The last block repeats some rows.

        Features of one type and shape go in as one tensor, since each tensor has a fixed cost.
        """
        groups: dict[tf.TensorSpec, list[str]] = {}
        for name, spec in self.specs.items():
            groups.setdefault(spec, []).append(name)

        def on_stacks(*stacks: tf.Tensor) -> Nest:
            features: dict[str, tf.Tensor] = {}
            for names, stack in zip(groups.values(), stacks, strict=True):
                features.update(zip(names, tf.unstack(stack), strict=True))
            return function([features[name] for name in self.specs])

        def specs(*outer: None) -> list[tf.TensorSpec]:
            return [
                tf.TensorSpec([*outer, len(names), self.block, *spec.shape[1:]], spec.dtype)
                for spec, names in groups.items()
            ]

        block = self.block
        one = tf.function(on_stacks, jit_compile=xla or None, autograph=False)
        one = one.get_concrete_function(*specs())
        dtypes = tf.nest.map_structure(lambda tensor: tensor.dtype, one.structured_outputs)

        def every_block(*stacks: tf.Tensor) -> Nest:
            return tf.map_fn(
                lambda each: one(*each), stacks, fn_output_signature=dtypes, parallel_iterations=1
            )

        loop = tf.function(every_block, specs(None), autograph=False)

        def run(rows: Rows) -> Nest:
            count = row_count(rows)
            places = in_blocks(count, block)
            stacks = [np.stack([rows[n][places] for n in names], 1) for names in groups.values()]
            if len(places) > _MOST_CALLS_FROM_PYTHON:
                found = loop(*map(tf.constant, stacks))
            else:
                each = [one(*map(tf.constant, parts)) for parts in zip(*stacks, strict=True)]
                found = tf.nest.map_structure(lambda *parts: np.stack(parts), *each)
            return tf.nest.map_structure(
                lambda blocks: _rows_first(np.asarray(blocks), places.size)[:count], found
            )

        return run

    def _answers(self, found: Mapping[str, Nest], rows: Rows) -> Answers:
        count = row_count(rows)
        sources = self._intermediates.values()
        return Answers(
            {n: by_row(t, count) for n, t in zip(self._outputs, found["outputs"], strict=True)},
            by_row(found["logits"][0], count) if len(found["logits"]) == 1 else None,
            [
                Intermediate(f, by_row(t, count))
                for f, t in zip(sources, found["intermediates"], strict=True)
            ],
            np.array(found["magnitude"]).ravel(),
            np.min([_margin(np.asarray(x)) for x in found["logits"]], 0)
            if found["logits"]
            else None,
        )


def _rows_first(blocks: np.ndarray, rows: int) -> np.ndarray:
    """A tensor of all blocks, by row. Its last axis stays, since scores lie along it."""
    whole = blocks.ndim > 2 and blocks.size and math.prod(blocks.shape[:-1]) % rows == 0
    return blocks.reshape(rows, -1, blocks.shape[-1]) if whole else by_row(blocks, rows)


def _margin(scores: np.ndarray) -> np.ndarray:
    """For each row, the least lead that a best score has over the second best."""
    with np.errstate(invalid="ignore", over="ignore"):
        leads = np.diff(np.sort(scores.astype(np.float64))[..., -2:])
    return leads.reshape(len(scores), -1).min(axis=1, initial=np.inf)


def _coarseness(dtype: tf.DType) -> int:
    return {tf.float16: 1, tf.bfloat16: 2}.get(dtype, 0)


def in_memory(adapter: model_adapter.ModelAdapter) -> Runner:
    """Calls the model eagerly on the whole batch, with nothing folded."""

    def run(rows: Rows) -> Answers:
        count, encoded = row_count(rows), []

        def around(layer: Layer, inputs: Nest, proceed: Callable[[], Nest]) -> Nest:
            outputs = proceed()
            if encoders.is_ours(layer) and not tf.is_symbolic_tensor(outputs):
                encoded.append(outputs.numpy())
            return outputs

        with interception.layer_calls(around):
            outputs = adapter({name: tf.constant(values) for name, values in rows.items()})
        _, names = adapter.output_names(outputs)
        for name, value in zip(names, tf.nest.flatten(outputs), strict=True):
            if value.shape[:1] != [count]:
                raise ValueError(f"{name} has shape {value.shape}, not one row for each input")
        return Answers(
            {n: by_row(t, count) for n, t in zip(names, tf.nest.flatten(outputs), strict=True)},
            intermediates=[
                Intermediate(None, by_row(x, count)) for x in encoded if len(x) == count
            ],
        )

    return run
