"""What all tfops layers share: exact inputs, a versioned config, and the fused call."""

import inspect
import json
import sys
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfops.encodings import Encoding
from tfops.encodings.evaluation.arrays import Array
from tfops.formats import versions
from tfops.layers.fused import backends, banks, eager, graph, other_ops

CONFIG_VERSION = 2
_FITTED = "fitted"


class _Traces:
    """The graphs that hold a layer's constants, and the latest inputs. A copy starts empty."""

    def __init__(self) -> None:
        self.graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self.inputs: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Traces, ()


def plain_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps out AutoGraph and Dynamo, which would spend seconds here and change nothing."""
    wrapper = tf.autograph.experimental.do_not_convert(function)
    if backends.NAME == "torch":
        wrapper = sys.modules["torch"].compiler.disable(wrapper)
    wrapper.__signature__ = inspect.signature(function)  # Legacy Keras reads the arguments.
    return wrapper


def is_inferring_shapes() -> bool:
    """Whether the graph being built is one that Keras throws away after reading its shapes."""
    name = getattr(tf.compat.v1.get_default_graph(), "name", "")
    return not tf.executing_eagerly() and "scratch_graph" in name


def is_eager(x: Array) -> bool:
    """Whether TensorFlow would compute on `x` at once."""
    return isinstance(x, tf.Tensor) and tf.executing_eagerly()


def _batch_spec(x: Array, name: str | None) -> tf.TensorSpec:
    shape, dtype = backends.shape_of(x), backends.ops_of(x).dtype(x)
    shape = tf.TensorShape([None]).concatenate(shape[1:]) if shape.rank else shape
    dtype = {"M": "int64", **dict.fromkeys("OSUTm", "string")}.get(dtype.kind, dtype)
    return tf.TensorSpec(shape, dtype, name)


class ExactLayer(tf.keras.layers.Layer):
    """A layer whose inputs keep their type and whose output is float32, under any policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self._eager = eager.Graphs()
        self._traces = _Traces()
        self._banks = banks.Banks()

    @property
    def last_inputs(self) -> Any:
        """The `tf.TensorSpec`, or dict of them, of the latest trace or `adapt`; None before."""
        return self._traces.inputs

    @property
    def input_names(self) -> Sequence[str]:
        """The names that the columns of a matrix must have, in order, if the layer knows any."""
        return ()

    def build(self, input_shape: Any) -> None:
        self._banks.build(self)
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

    def _call(self, inputs: Any, tensors: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        """Keras' `__call__`, unless that would change the tensors."""
        if not backends.goes_around_keras(tensors):
            return tf.keras.layers.Layer.__call__(self, inputs, *args, **kwargs)
        if not self.built:
            with tf.init_scope():
                self.build(None)
        return self.call(inputs)

    def _check_declared(self, x: Any, definitions: Sequence[Encoding] = ()) -> None:
        """Refuses a 64-bit `keras.Input` that is needed, and would be narrowed on the way here."""
        beyond = (np.abs(each.knots).max(initial=0) >= 2**31 for each in definitions)
        if other_ops.is_narrow() and (x.dtype == "float64" or (x.dtype == "int64" and any(beyond))):
            raise ValueError(
                f"Layer {self.name!r} has an input of {x.dtype}, which Keras would cut to 32 bits "
                f"on this back end. {other_ops.X64_REMEDY}"
            )

    def _fuse(self, blocks: Sequence[graph.Block], may_compile: bool) -> Array:
        """`graph.encode`, with an eager call's graph kept for the next."""
        if not is_eager(blocks[0].values):
            return graph.encode(blocks, may_compile)

        def build(tensors: Sequence[tf.Tensor], may_compile: bool) -> tf.Tensor:
            pairs = zip(tensors, blocks, strict=True)
            traced = [graph.Block(x, b.definitions, b.names, b.label) for x, b in pairs]
            return graph.encode(traced, may_compile)

        key = tuple(tuple(block.definitions) for block in blocks)
        return self._eager.run(build, [block.values for block in blocks], free_axes=1, key=key)

    def _note_inputs(self, inputs: Any) -> None:
        if isinstance(inputs, Mapping):
            self._traces.inputs = {name: _batch_spec(x, name) for name, x in inputs.items()}
        else:
            self._traces.inputs = _batch_spec(inputs, None)

    def _note_trace(self, x: Array) -> None:
        if not tf.executing_eagerly() and not is_inferring_shapes():
            self._traces.graphs.add(tf.compat.v1.get_default_graph())
        elif backends.NAME == "jax" and other_ops.jax().is_compiling(x):
            self._traces.graphs.add(other_ops.jax())  # JAX does not say when it drops a trace.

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


class ColumnLayer(ExactLayer):
    """Turns each value of one tensor into columns, on a new last axis."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def definitions(self) -> tuple[Encoding, ...]:
        """The arithmetic: one definition for all values, or one for each slot of the last axis."""
        raise NotImplementedError

    @plain_python
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = self._as_tensor(inputs, "The input")
        return self._call(inputs, [inputs], *args, **kwargs)

    @plain_python
    def call(self, inputs: Array) -> Array:
        self._note_inputs(inputs)
        shape = backends.shape_of(inputs)
        if is_inferring_shapes() and shape.rank is not None:
            return tf.compat.v1.placeholder(tf.float32, self.compute_output_shape(shape))
        self._note_trace(inputs)
        definitions, x = self._definitions_for(shape), self._prepare(inputs)
        if self._banks.of or not is_eager(x):
            return self._encode(x, definitions, True)
        return self._eager.run(
            lambda tensors, may_compile: self._encode(tensors[0], definitions, may_compile),
            [x],
            free_axes=shape.rank - self._fixed_axes(),
            key=definitions,
        )

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape, max(self._widths(input_shape)))

    def compute_output_spec(self, inputs: Any) -> Any:
        self._check_declared(inputs, self.definitions() if getattr(self, "is_fitted", True) else ())
        return tf.keras.KerasTensor(self.compute_output_shape(inputs.shape), "float32")

    def _as_tensor(self, value: Any, label: str) -> Any:
        """What a caller gave, as a tensor."""
        return backends.as_tensor(value, label)

    def _prepare(self, x: Array) -> Array:
        """The numbers that the tables take, in the shape of `x`."""
        return x

    def _fixed_axes(self) -> int:
        """How many of the input's last axes must have a known size."""
        return 0

    def _definitions_for(self, shape: Any) -> tuple[Encoding, ...]:
        return self.definitions()

    def _widths(self, shape: Any) -> list[int]:
        return [len(each.outputs) for each in self._definitions_for(shape)]

    def _columns(self, x: Array, definitions: Sequence[Encoding], may_compile: bool) -> Array:
        """The columns of `x`, with a row for each run of `len(definitions)` values."""
        names = self.input_names if len(definitions) > 1 else ()
        block = graph.Block(
            backends.reshape(x, [-1, len(definitions)]), definitions, names or [self.name]
        )
        bank = self._banks.of.get(definitions[0])
        return banks.encode([block], [bank], lambda blocks: self._fuse(blocks, may_compile))

    def _encode(self, x: Array, definitions: Sequence[Encoding], may_compile: bool) -> Array:
        encoded, width = self._columns(x, definitions, may_compile), len(definitions[0].outputs)
        return graph.restore_axes(encoded, x, backends.shape_of(x).rank, width)
