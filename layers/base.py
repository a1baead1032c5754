"""What all tfops layers share: exact inputs, a versioned config, and the fused call."""

import warnings
import weakref
from collections.abc import Sequence
from typing import Any, Self

import tensorflow as tf

from tfops.columns import Definition
from tfops.layers.fused import eager, graph

CONFIG_VERSION = 1


class Unwatched:
    """Holds what Keras should not scan, wrap or checkpoint as it does a layer's attributes."""

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


def is_inferring_shapes() -> bool:
    """Whether the graph being built is one that Keras throws away after reading its shapes."""
    name = getattr(tf.compat.v1.get_default_graph(), "name", "")
    return not tf.executing_eagerly() and "scratch_graph" in name


class ExactLayer(tf.keras.layers.Layer):
    """A layer whose inputs keep their type and whose output is float32, under any policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self._eager = eager.Graphs()
        self._traces = Unwatched(graphs=weakref.WeakSet())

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

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(eager.as_tensor(inputs), *args, **kwargs)

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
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
