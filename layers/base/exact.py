"""What all tfops layers share: exact inputs, a versioned config, and the fused call."""

import json
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfops.encodings import Encoding
from tfops.encodings.evaluation.arrays import Array
from tfops.formats import versions
from tfops.layers.backend import eager, precision, tensors
from tfops.layers.backend.framework import BACKEND, keras
from tfops.layers.backend.tracing import Traces, is_eager, is_inferring_shapes
from tfops.layers.fused import embeddings, graph

CONFIG_VERSION = 2
_FITTED = "fitted"


def _batch_spec(x: Array, name: str | None) -> tf.TensorSpec:
    shape, dtype = tensors.shape_of(x), tensors.ops_of(x).dtype(x)
    shape = tf.TensorShape([None]).concatenate(shape[1:]) if shape.rank else shape
    dtype = {"M": "int64", **dict.fromkeys("OSUTm", "string")}.get(dtype.kind, dtype)
    return tf.TensorSpec(shape, dtype, name)


class ExactLayer(keras.layers.Layer):
    """A layer whose inputs keep their type and whose output is float32, under any policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self._eager = eager.Graphs()
        self._traces = Traces()
        self._embeddings = embeddings.Embeddings()

    @property
    def last_inputs(self) -> Any:
        """The `tf.TensorSpec`, or dict of them, of the latest trace or `adapt`; None before."""
        return self._traces.inputs

    @property
    def input_names(self) -> Sequence[str]:
        """The names that the columns of a matrix must have, in order, if the layer knows any."""
        return ()

    def build(self, input_shape: Any) -> None:
        self._embeddings.build(self)
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, "version": CONFIG_VERSION}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        cls._check_version(config)
        return cls(**{key: value for key, value in config.items() if key != "version"})

    def save_own_variables(self, store: Any) -> None:
        """Saves what was fitted beside the weights, which mean nothing without it."""
        super().save_own_variables(store)
        if state := self._state():
            store[_FITTED] = np.frombuffer(zlib.compress(json.dumps(state).encode(), 1), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        keys = list(store.keys())
        if _FITTED in keys:
            self.restore_state(json.loads(zlib.decompress(np.asarray(store[_FITTED]).tobytes())))
        super().load_own_variables({key: store[key] for key in keys if key != _FITTED})

    def restore_state(self, saved: Any) -> None:
        """Takes the fit that was saved with some weights, or says why it cannot."""
        if saved == json.loads(json.dumps(self._state())):
            return
        try:
            if self._traces.graphs:
                raise ValueError("The model has run, and its graphs would keep the old edges.")
            self._restore(saved)
        except ValueError as error:
            raise ValueError(
                f"Layer {self.name!r} was adapted on other data than these weights were trained "
                f"with, so its edges do not match the saved ones. {error} Load the weights into a "
                "new model that is adapted as the saved one was, or save the whole model."
            ) from None

    def _state(self) -> Any:
        """What `adapt` sets, in JSON's types."""
        return None

    def _restore(self, state: Any) -> None:
        """Reverses `_state`, or raises ValueError if the layer's width would change."""
        raise ValueError("It takes no edges.")

    @staticmethod
    def _check_version(config: dict[str, Any]) -> None:
        source = f"The config of layer {config.get('name')!r}"
        versions.check(config.get("version", CONFIG_VERSION), CONFIG_VERSION, source)

    def _call(self, inputs: Any, arrays: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        """Keras' `__call__`, unless that would change the tensors."""
        if not tensors.goes_around_keras(arrays):
            return keras.layers.Layer.__call__(self, inputs, *args, **kwargs)
        if not self.built:
            with tf.init_scope():
                self.build(None)
        return self.call(inputs)

    def _check_declared(self, x: Any, encodings: Sequence[Encoding] = ()) -> None:
        """Refuses a 64-bit `keras.Input` that is needed, and would be narrowed on the way here."""
        beyond = (np.abs(each.knots).max(initial=0) >= 2**31 for each in encodings)
        if precision.is_narrow() and (x.dtype == "float64" or (x.dtype == "int64" and any(beyond))):
            raise ValueError(
                f"Layer {self.name!r} has an input of {x.dtype}, which Keras would cut to 32 bits "
                f"on this back end. {precision.X64_REMEDY}"
            )

    def _fuse(self, blocks: Sequence[graph.Block], may_compile: bool) -> Array:
        """`graph.encode`, with an eager call's graph kept for the next."""
        if not is_eager(blocks[0].values):
            return graph.encode(blocks, may_compile)

        def build(arrays: Sequence[tf.Tensor], may_compile: bool) -> tf.Tensor:
            pairs = zip(arrays, blocks, strict=True)
            traced = [graph.Block(x, b.encodings, b.names, b.label) for x, b in pairs]
            return graph.encode(traced, may_compile)

        key = tuple(tuple(block.encodings) for block in blocks)
        return self._eager.run(build, [block.values for block in blocks], free_axes=1, key=key)

    def _note_inputs(self, inputs: Any) -> None:
        if isinstance(inputs, Mapping):
            self._traces.inputs = {name: _batch_spec(x, name) for name, x in inputs.items()}
        else:
            self._traces.inputs = _batch_spec(inputs, None)

    def _note_trace(self, x: Array) -> None:
        if not tf.executing_eagerly() and not is_inferring_shapes():
            self._traces.graphs.add(tf.compat.v1.get_default_graph())
        elif BACKEND == "jax":
            from tfops.layers.backend.jax import JAX

            if JAX.is_compiling(x):
                self._traces.graphs.add(JAX)  # JAX does not say when it drops a trace.

    def _warn_if_traced(self) -> None:
        if self._traces.graphs:
            warnings.warn(
                f"Layer {self.name!r} was traced before this `adapt`, and those graphs keep the "
                "old edges. Call `model.compile` again, and remake each `tf.function` and dataset "
                "that uses the layer.",
                RuntimeWarning,
                stacklevel=3,
            )


def layers_in(model: Any) -> Iterator[ExactLayer]:
    """The tfops layers of a model, at any depth. Only a model lists its layers in public."""
    return (layer for layer in model._flatten_layers() if isinstance(layer, ExactLayer))
