"""What all tfops layers share: exact inputs, a versioned config, and the fused call."""

import inspect
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfops.encodings import Definition
from tfops.layers.fused import eager, graph

CONFIG_VERSION = 1


class _Traces:
    """The graphs that hold a layer's constants, and the latest inputs. A copy starts empty."""

    def __init__(self) -> None:
        self.graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
        self.inputs: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Traces, ()


def plain_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps out AutoGraph, which would spend seconds on this package and change nothing."""
    wrapper = tf.autograph.experimental.do_not_convert(function)
    wrapper.__signature__ = inspect.signature(function)  # Legacy Keras reads the arguments.
    return wrapper


def is_inferring_shapes() -> bool:
    """Whether the graph being built is one that Keras throws away after reading its shapes."""
    name = getattr(tf.compat.v1.get_default_graph(), "name", "")
    return not tf.executing_eagerly() and "scratch_graph" in name


def _batch_spec(x: Any, name: str | None) -> tf.TensorSpec:
    shape = tf.TensorShape(x.shape)
    shape = tf.TensorShape([None]).concatenate(shape[1:]) if shape.rank else shape
    is_text = isinstance(x, np.ndarray) and x.dtype.kind in "OSUMm"
    return tf.TensorSpec(shape, tf.string if is_text else x.dtype, name)


class ExactLayer(tf.keras.layers.Layer):
    """A layer whose inputs keep their type and whose output is float32, under any policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self._eager = eager.Graphs()
        self._traces = _Traces()

    @property
    def last_inputs(self) -> Any:
        """The `tf.TensorSpec`, or dict of them, of the latest trace or `adapt`; None before."""
        return self._traces.inputs

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, "version": CONFIG_VERSION}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        cls._check_version(config)
        return cls(**{key: value for key, value in config.items() if key != "version"})

    @staticmethod
    def _check_version(config: dict[str, Any]) -> None:
        version = config.get("version", CONFIG_VERSION)
        if version > CONFIG_VERSION:
            raise ValueError(
                f"This tfops reads layer configs up to version {CONFIG_VERSION}. Received version "
                f"{version} for layer {config.get('name')!r}. Upgrade tfops to load it."
            )

    def _note_inputs(self, inputs: Any) -> None:
        if isinstance(inputs, Mapping):
            self._traces.inputs = {name: _batch_spec(x, name) for name, x in inputs.items()}
        else:
            self._traces.inputs = _batch_spec(inputs, None)

    def _note_trace(self) -> None:
        if not tf.executing_eagerly() and not is_inferring_shapes():
            self._traces.graphs.add(tf.compat.v1.get_default_graph())

    def _warn_if_traced(self) -> None:
        if self._traces.graphs:
            warnings.warn(
                f"Layer {self.name!r} was traced before this `adapt`, and those graphs keep the "
                "old edges. Call `model.compile` again, and remake each `tf.function` and dataset "
                "that uses the layer.",
                RuntimeWarning,
                stacklevel=3,
            )


class ColumnLayer(ExactLayer):
    """Turns each value of one tensor into columns, on a new last axis."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def definitions(self) -> tuple[Definition, ...]:
        """The arithmetic: one definition for all values, or one for each slot of the last axis."""
        raise NotImplementedError

    @plain_python
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(eager.as_tensor(inputs), *args, **kwargs)

    def build(self, input_shape: Any) -> None:
        self.built = True

    @plain_python
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        self._note_inputs(inputs)
        if is_inferring_shapes() and inputs.shape.rank is not None:
            return tf.compat.v1.placeholder(tf.float32, self.compute_output_shape(inputs.shape))
        self._note_trace()
        definitions = self._definitions_for(inputs.shape)

        def build(tensors: Sequence[tf.Tensor], may_compile: bool) -> tf.Tensor:
            return self._encode(tensors[0], definitions, may_compile)

        if not tf.executing_eagerly():
            return build([inputs], True)
        free_axes = inputs.shape.rank - self._fixed_axes()
        return self._eager.run(build, [inputs], free_axes=free_axes, key=definitions)

    def compute_output_shape(self, input_shape: Any) -> Any:
        width = max(len(each.names) for each in self._definitions_for(input_shape))
        return (*input_shape, width)

    def _fixed_axes(self) -> int:
        """How many of the input's last axes must have a known size."""
        return 0

    def _definitions_for(self, shape: Any) -> tuple[Definition, ...]:
        return self.definitions()

    def _encode(
        self, x: tf.Tensor, definitions: Sequence[Definition], may_compile: bool
    ) -> tf.Tensor:
        return graph.encode_each(x, definitions, may_compile)
