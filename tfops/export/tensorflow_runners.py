"""Runs an export's SavedModel, plainly and under XLA, and the model it was made from."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfops.checks import answers, probes
from tfops.checks.answers import Answers, Intermediate, Rows, Runner, by_row, row_count
from tfops.export import encoders, folding, interception, internals, model_adapter
from tfops.export.fake_arguments.arguments import draws
from tfops.export.type_names import Layer, Nest
from tfops.runtime.manifest import Manifest
from tfops.runtime.observations import Input

# The ops that add numbers up, by the start of their names.
_SUMS = ("MatMul", "BatchMatMul", "Conv", "DepthwiseConv", "Einsum", "FusedBatch", "Mean", "Sum")
_FAKE_ROWS = 16
# Making a loop in a graph takes about as long as this many calls from Python.
_MOST_CALLS_FROM_PYTHON = 1000


class Inside(NamedTuple):
    """The tensors of a graph that are compared, or their values. `Answers` describes them."""

    outputs: list[Nest]
    logits: list[Nest]
    intermediates: list[Nest]
    magnitude: list[Nest]


class SavedModel:
    """The signature of a SavedModel, and the same computation as one flat graph.

    Attributes:
        inputs: The shape and type of each feature in one row.
        takes_batches: Whether the signature takes any number of rows.
        flat: A concrete function of `block` rows of `inputs`, which gives an `Inside`.
        read: The features that have any effect.
        truncated: The integer types to which each feature is cast from floating point.
        dtypes: The floating-point types that it computes in.
    """

    def __init__(self, directory: Path, manifest: Manifest, widths: Collection[int]) -> None:
        self._loaded = tf.saved_model.load(str(directory))
        if manifest.signature not in self._loaded.signatures:
            raise ValueError(f"it has no signature {manifest.signature!r}")
        self._signature = self._loaded.signatures[manifest.signature]
        taken = self._signature.structured_input_signature[1]
        self._keys = manifest.input_keys
        self._outputs = manifest.output_keys
        if absent := self._keys.values() - taken.keys():
            raise ValueError(f"its signature has no input {min(absent)!r}")
        if absent := self._outputs.values() - self._signature.structured_outputs.keys():
            raise ValueError(f"its signature has no output {min(absent)!r}")
        self.takes_batches = all(spec.shape[0] is None for spec in taken.values())
        self._others = {key: model_adapter.one_row(spec) for key, spec in taken.items()}
        self.inputs = {name: self._others.pop(key) for name, key in self._keys.items()}
        self._widths = widths
        self._flatten(probes.BLOCK if self.takes_batches else 1)
        if not self._splits_into_rows:
            self._flatten(1)

    def _flatten(self, rows: int) -> None:
        self.block = rows
        specs = [tf.TensorSpec([rows, *shape], dtype) for shape, dtype in self.inputs.values()]
        call = folding.concrete(lambda *block: self._call(block), specs)
        body = folding.fold(call, keep_variables=False, capture_large=True)
        self.flat = folding.concrete(lambda *block: self._look_inside(body, block), specs)

    def _look_inside(self, body: folding.Body, block: Sequence[tf.Tensor]) -> Inside:
        """Copies `body` into the graph being traced, and returns the tensors that are compared."""
        outputs = body(block)
        ops = tf.compat.v1.get_default_graph().get_operations()
        behind = answers.features_behind(
            {tensor.op: name for name, tensor in zip(self.inputs, block, strict=True)},
            ((op, [tensor.op for tensor in op.inputs]) for op in ops),
        )
        self.read = frozenset().union(*(behind[tensor.op] for tensor in outputs))
        self.truncated: dict[str, list[type[np.integer]]] = {}
        casts = [op for op in ops if op.type == "Cast" and op.outputs[0].dtype.is_integer]
        for op in casts:
            if op.inputs[0].dtype.is_floating:
                for name in behind[op]:
                    self.truncated.setdefault(name, []).append(op.outputs[0].dtype.as_numpy_dtype)
        live = [t for op in ops for t in op.outputs if t.dtype.is_floating and behind[op]]
        self.dtypes = {tensor.dtype.name for tensor in live}
        sizes = {self.block * width for width in self._widths}
        intermediates = [tensor for tensor in live if tensor.shape.num_elements() in sizes]
        self._sources = [behind[tensor.op] for tensor in intermediates]
        logits = [op.inputs[0] for op in ops if op.type == "ArgMax"]
        summed = [t for t in live if any(o.type.startswith(_SUMS) for o in (t.op, *t.consumers()))]
        self._splits_into_rows = self.block == 1 or all(
            t.shape.is_fully_defined() and t.shape.rank and t.shape[0] % self.block == 0
            for t in (*logits, *summed, *outputs)
        )
        terms = [tf.zeros([self.block, 1])]
        if self._splits_into_rows:
            terms += [tf.reshape(tf.cast(t, tf.float32), [self.block, -1]) for t in summed]
        joined = tf.concat(terms, axis=1)
        largest = tf.reduce_max(tf.where(tf.math.is_nan(joined), np.inf, tf.abs(joined)), axis=1)
        return Inside(outputs, logits, intermediates, [largest])

    def fake_rows(self, encoded: Collection[str], seed: int) -> Rows:
        """A few valid rows. A feature that is `encoded` takes any number, unless it is an index."""
        if self.read.issubset(encoded):
            rows = probes.uniform(self.inputs, 100, _FAKE_ROWS, seed)
            if self.accepts(rows):
                return rows
        blocks = zip(*draws(self.flat, seed, math.ceil(_FAKE_ROWS / self.block)), strict=True)
        return dict(zip(self.inputs, map(np.concatenate, blocks), strict=True))

    def accepts(self, rows: Rows) -> bool:
        """Whether the signature runs on every row."""
        try:
            self._signature_on(rows)
        except tf.errors.OpError:
            return False
        return True

    def plain(self, rows: Rows) -> Answers:
        """Takes outputs from the signature itself, and the rest from the flat graph."""
        return self._answers(self._flat_on(rows)._replace(outputs=self._signature_on(rows)), rows)

    def compiled(self, rows: Rows) -> Answers:
        """Runs the graph under XLA with fixed shapes, as ahead-of-time compilation does."""
        return self._answers(self._compiled_on(rows), rows)

    @functools.cached_property
    def _signature_on(self) -> Callable[[Rows], Nest]:
        """Calls the signature as a user would: on the whole batch, if it takes one."""
        if not self.takes_batches:
            return self._in_blocks(self._call)
        return lambda rows: self._call([tf.constant(rows[name]) for name in self.inputs])

    @functools.cached_property
    def _flat_on(self) -> Callable[[Rows], Inside]:
        return self._in_blocks(lambda block: self.flat(*block))

    @functools.cached_property
    def _compiled_on(self) -> Callable[[Rows], Inside]:
        return self._in_blocks(lambda block: self.flat(*block)._replace(magnitude=[]), xla=True)

    def _call(self, block: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        rest = {key: tf.zeros([1, *each.shape], each.dtype) for key, each in self._others.items()}
        results = self._signature(**dict(zip(self._keys.values(), block, strict=True)), **rest)
        return [results[key] for key in self._outputs.values()]

    def _in_blocks(
        self, function: Callable[[Nest], Nest], *, xla: bool = False
    ) -> Callable[[Rows], Nest]:
        """Gives each result with the rows on its first axis. The last block repeats some rows.

        Features of one type and shape go in as one tensor, since each tensor has a fixed cost.
        """
        groups: dict[Input, list[str]] = {}
        for name, spec in self.inputs.items():
            groups.setdefault(spec, []).append(name)

        def on_stacks(*stacks: tf.Tensor) -> Nest:
            features: dict[str, tf.Tensor] = {}
            for names, stack in zip(groups.values(), stacks, strict=True):
                features.update(zip(names, tf.unstack(stack), strict=True))
            return function([features[name] for name in self.inputs])

        def specs(*outer: None) -> list[tf.TensorSpec]:
            return [
                tf.TensorSpec([*outer, len(names), self.block, *shape], dtype)
                for (shape, dtype), names in groups.items()
            ]

        one = folding.concrete(on_stacks, specs(), jit_compile=xla or None)

        def on_block(stacks: Sequence[Nest]) -> list[tf.Tensor]:
            return internals.call_flat(one, list(map(tf.convert_to_tensor, stacks)))

        def on_all(*stacks: tf.Tensor) -> list[tf.Tensor]:
            dtypes = [tensor.dtype for tensor in one.outputs]
            return tf.map_fn(on_block, stacks, fn_output_signature=dtypes, parallel_iterations=1)

        loop = functools.cache(lambda: folding.concrete(on_all, specs(None)))

        def run(rows: Rows) -> Nest:
            count = row_count(rows)
            places = answers.in_blocks(count, self.block)
            stacks = [np.stack([rows[n][places] for n in names], 1) for names in groups.values()]
            # In a loop, XLA would compile the function again.
            if len(places) > _MOST_CALLS_FROM_PYTHON and not xla:
                found = [tensor.numpy() for tensor in loop()(*map(tf.constant, stacks))]
            else:
                each = zip(*map(on_block, zip(*stacks, strict=True)), strict=True)
                found = [np.array([tensor.numpy() for tensor in blocks]) for blocks in each]
            by_rows = [_rows_first(blocks, places.size)[:count] for blocks in found]
            return tf.nest.pack_sequence_as(one.structured_outputs, by_rows)

        return run

    def _answers(self, found: Inside, rows: Rows) -> Answers:
        count = row_count(rows)
        inner = [by_row(values, count) for values in found.intermediates]
        return Answers(
            {name: by_row(x, count) for name, x in zip(self._outputs, found.outputs, strict=True)},
            by_row(found.logits[0], count) if len(found.logits) == 1 else None,
            list(map(Intermediate, self._sources, inner)),
            found.magnitude[0].flatten() if found.magnitude else None,
            answers.margin(found.logits, count),
        )


def _rows_first(blocks: np.ndarray, rows: int) -> np.ndarray:
    """A tensor of all blocks, by row. Its last axis stays, since scores lie along it."""
    whole = blocks.ndim > 2 and blocks.size and math.prod(blocks.shape[:-1]) % rows == 0
    return blocks.reshape(rows, -1, blocks.shape[-1]) if whole else by_row(blocks, rows)


def in_memory(adapter: model_adapter.ModelAdapter) -> Runner:
    """Calls the model eagerly on the whole batch, with nothing folded."""

    def run(rows: Rows) -> Answers:
        count, encoded = row_count(rows), []

        def around(layer: Layer, proceed: Callable[[], Nest]) -> Nest:
            outputs = proceed()
            if encoders.is_ours(layer) and not tf.is_symbolic_tensor(outputs):
                encoded.append(outputs.numpy())
            return outputs

        with interception.layer_calls(around):
            outputs = adapter({name: tf.constant(values) for name, values in rows.items()})
        named = dict(zip(adapter.output_names(outputs)[1], tf.nest.flatten(outputs), strict=True))
        for name, value in named.items():
            if value.shape[:1] != [count]:
                raise ValueError(f"{name} has shape {value.shape}, not one row for each input")
        inner = [Intermediate(None, by_row(x, count)) for x in encoded if len(x) == count]
        return Answers({name: by_row(x, count) for name, x in named.items()}, None, inner)

    return run
