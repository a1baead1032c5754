"""What all tfops layers share: exact inputs, a versioned config, and the fused call."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from tfops.arguments import require_count
from tfops.encodings import Encoding
from tfops.formats import versions
from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import NOT_TENSORFLOW, Array, Shape, is_tf_tensor, keras, tf
from tfops.layers.backend.tracing import is_eager, outside_graphs
from tfops.layers.base.stateful import StatefulLayer
from tfops.layers.fused import graph

CONFIG_VERSION = 3
Config = dict[str, Any]
# One tensor, or a dict of them by name.
Inputs = Any


class ExactLayer(StatefulLayer):
    """A layer whose inputs keep their type and whose output is float32, under any policy.

    Attributes:
        setting_names: The constructor's arguments that are attributes, and so go into the config.
    """

    setting_names: ClassVar[Sequence[str]] = ()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})

    @property
    def last_inputs(self) -> Any:
        """The `tf.TensorSpec`, or dict of them, of the latest trace or `adapt`; None before."""
        inputs = self._calls.inputs
        if isinstance(inputs, dict):
            return {name: tf.TensorSpec(*each, name) for name, each in inputs.items()}
        return None if inputs is None else tf.TensorSpec(*inputs)

    @property
    def input_names(self) -> Sequence[str]:
        """The names that the columns of a matrix must have, in order, if the layer knows any."""
        return ()

    @property
    def needs_float64(self) -> bool:
        """Whether rounding a float64 input to float32 would change the layer's answers."""
        return False

    @property
    def compute_dtype(self) -> str:
        """Keras 3 casts a Sequential's inputs to this if it has no Input, so it must hold them."""
        is_ready = hasattr(self, "_calls")  # Keras also asks in `__init__`.
        is_wide = is_ready and self.needs_float64 and not precision.is_narrow()
        return "float64" if is_wide else "float32"

    def join_model(self, model: keras.Model) -> None:
        """Tells the layer that its inputs come through a model, and so must be checked."""
        self._calls.models.add(model)
        if not self._calls.in_model:
            self._calls.in_model = True
            self._calls.eager.clear()

    def build(self, input_shape: Any) -> None:
        self._embeddings.build(self)
        self.built = True

    def get_config(self) -> Config:
        common = {"name": self.name, "trainable": self.trainable, "version": CONFIG_VERSION}
        return common | self._settings()

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**without_version(config))

    def copy_with(self, **changes: Any) -> Self:
        """A new layer from this one's config, with some entries changed."""
        return self.from_config(self.get_config() | changes)

    def _settings(self) -> Config:
        return {name: getattr(self, name) for name in self.setting_names}

    def _call(self, inputs: Inputs, arrays: Sequence[Array], *args: Any, **kwargs: Any) -> Array:
        """Keras' `__call__`, unless that would make the arrays tensors of another library."""
        is_foreign = any(isinstance(x, np.ndarray) or is_tf_tensor(x) for x in arrays)
        if not (NOT_TENSORFLOW and is_foreign):
            return keras.layers.Layer.__call__(self, inputs, *args, **kwargs)
        if not self.built:
            with outside_graphs():
                self.build(None)
        return self.call(inputs)

    def _check_declared(self, x: Array, encodings: Sequence[Encoding] = ()) -> None:
        """Refuses a 64-bit `keras.Input` that is needed, and would be narrowed on the way here."""
        beyond = (np.abs(each.knots).max(initial=0) >= 2**31 for each in encodings)
        if precision.is_narrow() and (x.dtype == "float64" or (x.dtype == "int64" and any(beyond))):
            raise ValueError(
                f"Layer {self.name!r} has an input of {x.dtype}, which Keras would cut to 32 bits "
                f"on this back end. {precision.X64_REMEDY}"
            )

    def _fuse(self, blocks: Sequence[graph.Block], may_compile: bool = True) -> Array:
        """`graph.encode`, with an eager call's graph kept for the next."""
        if not is_eager(blocks[0].values):
            return graph.encode(blocks, may_compile)

        def build(traced: Sequence[Array], may_compile: bool) -> Array:
            pairs = zip(blocks, traced, strict=True)
            return graph.encode([dataclasses.replace(b, values=x) for b, x in pairs], may_compile)

        key = tuple(tuple(block.encodings) for block in blocks)
        return graph.run_traced(self._calls.eager, key, build, [b.values for b in blocks], 1)

    def _note_inputs(self, inputs: Inputs) -> None:
        if isinstance(inputs, Mapping):
            self._calls.inputs = {name: _shape_and_type(x) for name, x in inputs.items()}
        else:
            self._calls.inputs = _shape_and_type(inputs)

    def _warn_if_traced(self) -> None:
        if self._calls.graphs:
            warnings.warn(
                f"Layer {self.name!r} was traced before this `adapt`, and those graphs keep the "
                "old edges. Call `model.compile` again, and remake each `tf.function` and dataset "
                "that uses the layer.",
                RuntimeWarning,
                stacklevel=3,
            )


def optional_count(name: str, value: int | None, least: int = 1) -> int | None:
    """A checked argument, as the plain integer that a config can hold."""
    if value is None:
        return None
    require_count(name, value, least)
    return int(value)


def without_version(config: Config) -> Config:
    """A copy of a layer's config. One that a later release wrote is refused."""
    source = f"The config of layer {config.get('name')!r}"
    versions.check(config.get("version", CONFIG_VERSION), CONFIG_VERSION, source)
    return {key: value for key, value in config.items() if key != "version"}


def layers_in(model: keras.layers.Layer) -> Iterator[ExactLayer]:
    """The tfops layers of a model, at any depth. Only a model lists its layers in public."""
    return (layer for layer in model._flatten_layers() if isinstance(layer, ExactLayer))


def _shape_and_type(x: Array) -> tuple[Shape | None, np.dtype | str]:
    """With any number of rows. Dates are int64 seconds, and all text is "string"."""
    dtype = tensors.dtype_of(x)
    shape = tensors.shape_of(x) if tensors.has_known_rank(x) else None
    return (
        (None, *shape[1:]) if shape else shape,
        "int64" if dtype.kind == "M" else "string" if dtype.kind in "OSUTm" else dtype,
    )
