"""What all tfops layers share: exact inputs, a versioned config, and the fused call."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Self

import numpy as np

from tfops.encodings import Encoding
from tfops.encodings.evaluation.arrays import Array
from tfops.formats import versions
from tfops.layers.backend import eager, precision, tensors
from tfops.layers.backend.framework import keras, tf
from tfops.layers.backend.tracing import is_eager, outside_graphs
from tfops.layers.base.stateful import StatefulLayer
from tfops.layers.fused import embeddings, graph

CONFIG_VERSION = 3
Config = dict[str, Any]
# One tensor, or a dict of them by name.
Inputs = Any


@dataclasses.dataclass
class _Calls:
    """What a layer knows of its callers. Keras does not look into this object.

    Attributes:
        inputs: The shape and type of the latest input, or a dict of them by name.
        in_model: Whether a model calls the layer. Keras may then have cast its inputs.
    """

    inputs: Any = None
    in_model: bool = False


class ExactLayer(StatefulLayer):
    """A layer whose inputs keep their type and whose output is float32, under any policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self._eager = eager.Graphs()
        self._calls = _Calls()
        self._embeddings = embeddings.Embeddings()

    @property
    def last_inputs(self) -> Any:
        """The `tf.TensorSpec`, or dict of them, of the latest trace or `adapt`; None before."""
        inputs = self._calls.inputs
        if isinstance(inputs, dict):
            return {name: tf.TensorSpec(*each, name) for name, each in inputs.items()}
        return None if inputs is None else tf.TensorSpec(*inputs)

    @property
    def takes_dict(self) -> bool:
        """Whether the latest inputs were a dict."""
        return isinstance(self._calls.inputs, dict)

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
        self._traces.models.add(model)
        if not self._calls.in_model:
            self._calls.in_model = True
            self._eager.clear()

    def build(self, input_shape: Any) -> None:
        self._embeddings.build(self)
        self.built = True

    def get_config(self) -> Config:
        return {"name": self.name, "trainable": self.trainable, "version": CONFIG_VERSION}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        cls._check_version(config)
        return cls(**{key: value for key, value in config.items() if key != "version"})

    def _save_variables(self, store: MutableMapping[str, Array]) -> None:
        if not self._embeddings.frozen:
            return super()._save_variables(store)
        for at, array in enumerate(self._embeddings.as_if_none_were_frozen()):
            store[str(at)] = array

    def _load_variables(self, store: Mapping[str, Array]) -> None:
        if not self._embeddings.frozen:
            return super()._load_variables(store)
        self._embeddings.load([np.asarray(store[str(at)]) for at in range(len(store))], self.name)

    @staticmethod
    def _check_version(config: Config) -> None:
        source = f"The config of layer {config.get('name')!r}"
        versions.check(config.get("version", CONFIG_VERSION), CONFIG_VERSION, source)

    def _call(self, inputs: Inputs, arrays: Sequence[Array], *args: Any, **kwargs: Any) -> Array:
        """Keras' `__call__`, unless that would change the tensors."""
        if not tensors.goes_around_keras(arrays):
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

    def _fuse(self, blocks: Sequence[graph.Block], may_compile: bool) -> Array:
        """`graph.encode`, with an eager call's graph kept for the next."""
        if not is_eager(blocks[0].values):
            return graph.encode(blocks, may_compile)

        def build(traced: Sequence[Array], may_compile: bool) -> Array:
            pairs = zip(blocks, traced, strict=True)
            return graph.encode([dataclasses.replace(b, values=x) for b, x in pairs], may_compile)

        key = tuple(tuple(block.encodings) for block in blocks)
        return self._eager.run(build, [block.values for block in blocks], free_axes=1, key=key)

    def _note_inputs(self, inputs: Inputs) -> None:
        if isinstance(inputs, Mapping):
            self._calls.inputs = {name: _shape_and_type(x) for name, x in inputs.items()}
        else:
            self._calls.inputs = _shape_and_type(inputs)

    def _declare_inputs(self, rows: Mapping[str, tuple[Sequence[int], str]]) -> None:
        """Sets `last_inputs` from the shape of one row and the type of each input."""
        self._calls.inputs = {
            name: ((None, *shape), dtype) for name, (shape, dtype) in rows.items()
        }

    def _warn_if_traced(self) -> None:
        if self._traces.graphs:
            warnings.warn(
                f"Layer {self.name!r} was traced before this `adapt`, and those graphs keep the "
                "old edges. Call `model.compile` again, and remake each `tf.function` and dataset "
                "that uses the layer.",
                RuntimeWarning,
                stacklevel=3,
            )


def layers_in(model: keras.layers.Layer) -> Iterator[ExactLayer]:
    """The tfops layers of a model, at any depth. Only a model lists its layers in public."""
    return (layer for layer in model._flatten_layers() if isinstance(layer, ExactLayer))


def _shape_and_type(x: Array) -> tuple[tensors.Shape | None, np.dtype | str]:
    """With any number of rows. Dates are int64 seconds, and all text is "string"."""
    dtype = tensors.ops_of(x).dtype(x)
    shape = tensors.shape_of(x) if tensors.has_known_rank(x) else None
    return (
        (None, *shape[1:]) if shape else shape,
        "int64" if dtype.kind == "M" else "string" if dtype.kind in "OSUTm" else dtype,
    )
