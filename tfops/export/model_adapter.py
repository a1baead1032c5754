"""Gives Keras models and TF-Agents policies one form: a function of named features."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfops import arguments
from tfops.export import action_notes, folding, interception, internals, other_backends
from tfops.export.type_names import Concrete, Model, Nest
from tfops.layers.backend.framework import NOT_TENSORFLOW, keras
from tfops.layers.base.exact import layers_in
from tfops.runtime.observations import STEP_TYPE, Input, exactly

# Up to here, the time and memory of an export follow its columns.
_MOST_INPUTS = 5_000
# Any length serves to check an axis that a model leaves open, such as time.
_OPEN_AXIS = 3

Lookup = Callable[[tf.Tensor], tf.Tensor]


@dataclasses.dataclass(frozen=True)
class ModelAdapter:
    """What is being exported.

    Attributes:
        kind: "policy" or "model".
        structure: The nest of specs that `function` takes, each with a batch axis.
        inputs: The same specs, flat and by name.
        pinned: The value that stands in for a feature in every row, by name.
        state: The first value of each part of a policy's state, by name. A policy with state
            also takes the step's type and those parts, and gives the action and the next parts.
        lookups: For each input of words that the model takes as positions, what finds them.
        autograph: Whether `function` needs AutoGraph to be traced.
    """

    kind: str
    owner: Model
    function: Callable[[Nest], Nest]
    structure: Nest
    inputs: dict[str, tf.TensorSpec]
    pinned: dict[str, np.ndarray]
    state: dict[str, np.ndarray]
    lookups: dict[str, Lookup]
    autograph: bool = False

    def __call__(self, features: Mapping[str, tf.Tensor]) -> Nest:
        """Runs it on a batch. Pinned features are accepted and not read."""
        batch = _batch_size(features)
        given = {**features, **{name: _repeated(x, batch) for name, x in self.pinned.items()}}
        given |= {name: lookup(given[name]) for name, lookup in self.lookups.items()}
        flat = [given[name] for name in self.inputs]
        return self.function(tf.nest.pack_sequence_as(self.structure, flat))

    def output_names(self, outputs: Nest) -> tuple[str, list[str]]:
        """As the function `output_names`. The next state follows the action, under its names."""
        form, names = output_names(outputs[0] if self.state else outputs)
        return form, [*names, *self.state]

    def specs(self, batch_size: int | None) -> dict[str, tf.TensorSpec]:
        """The inputs for a batch. One row gets a length for every axis."""
        specs = {}
        for name, spec in self.inputs.items():
            shape = one_row(spec).shape if batch_size == 1 else spec.shape[1:]
            specs[name] = tf.TensorSpec([batch_size, *shape], spec.dtype)
        return specs

    def concrete(self, batch_size: int | None) -> Concrete:
        """Traces it as a function of flat tensors, with no calls of other functions."""

        def flat(*tensors: tf.Tensor) -> Nest:
            return self(dict(zip(self.inputs, tensors, strict=True)))

        with interception.functions_inlined():
            return folding.concrete(flat, self.specs(batch_size).values(), autograph=self.autograph)


def one_row(spec: tf.TensorSpec) -> Input:
    """The shape and type of one row, with no axis left open."""
    shape = tuple(_OPEN_AXIS if n is None else n for n in spec.shape[1:])
    return Input(shape, np.dtype(spec.dtype.as_numpy_dtype))


def is_policy(value: object) -> bool:
    """Whether `value` is a TF-Agents policy. This package never imports TF-Agents."""
    return hasattr(value, "time_step_spec") and hasattr(value, "action")


def needs_tensorflow(model: Model) -> bool:
    """Whether this is a layer or model of Keras on another back end."""
    return NOT_TENSORFLOW and isinstance(model, keras.layers.Layer)


def describe(
    model: Model, *, inputs: Nest = None, pinned: Mapping[str, ArrayLike] | None = None
) -> ModelAdapter:
    """The adapter for a Keras model or layer, or for a policy."""
    if needs_tensorflow(model):
        raise ValueError(other_backends.REMEDY)
    if is_policy(model):
        if not isinstance(model, tf.Module):
            raise ValueError(f"The policy must be a TFPolicy. Received {type(model).__name__}.")
        arguments.warn_ignored("a policy has specs of its own", inputs=inputs is not None)
        structure = tf.nest.map_structure(_batched, model.time_step_spec.observation)
        kind, function = "policy", functools.partial(_act, model)
    elif callable(model):
        structure = tf.nest.map_structure(_spec, _keras_inputs(model) if inputs is None else inputs)
        kind, function = "model", model
    else:
        raise ValueError(f"Expected a Keras model or a policy. Received {model!r:.80}.")
    names, state = _input_names(structure, kind), {}
    if kind == "policy" and (parts := tf.nest.flatten(model.policy_state_spec)):
        first = tf.nest.flatten(model.get_initial_state(1))
        state = {f"policy_state_{at}": np.asarray(part)[0] for at, part in enumerate(first)}
        structure = structure, tf.TensorSpec([None], tf.int32), [_batched(p) for p in parts]
        names = [*names, STEP_TYPE, *state]
        function = functools.partial(_act_with_state, model)
    named = dict(zip(names, tf.nest.flatten(structure), strict=True))
    if not named or len(named) != len(tf.nest.flatten(structure)):
        raise ValueError(f"Each input must have a name of its own. Received {structure}.")
    if len(named) > _MOST_INPUTS:
        raise ValueError(
            f"An export has at most {_MOST_INPUTS:,} inputs. Received {len(named):,}. Pass the "
            "features as one matrix. FeatureEncoder takes its columns in the order of their names."
        )
    lookups = _word_lookups(model, named)
    named |= {n: tf.TensorSpec(named[n].shape, tf.string, named[n].name) for n in lookups}
    pins = {name: _pin(name, value, named) for name, value in (pinned or {}).items()}
    return ModelAdapter(kind, model, function, structure, named, pins, state, lookups)


def _word_lookups(model: Model, inputs: Mapping[str, tf.TensorSpec]) -> dict[str, Lookup]:
    """JAX and PyTorch have no strings, so a model built there takes the positions of words."""
    inner = layers_in(model) if isinstance(model, keras.layers.Layer) else ()
    encoders = [each for each in inner if hasattr(each, "word_lookups")]
    return {
        name: lookup
        for encoder in encoders
        for name, lookup in encoder.word_lookups().items()
        if name in inputs and inputs[name].dtype != tf.string
    }


def output_names(outputs: Nest) -> tuple[str, list[str]]:
    """Whether the outputs are "single", a "list" or a "dict", and their flat names."""
    if not tf.nest.is_nested(outputs):
        return "single", ["output_0"]
    if isinstance(outputs, Mapping):
        return "dict", _paths(outputs)
    return "list", [f"output_{index}" for index in range(len(tf.nest.flatten(outputs)))]


def on_features(fn: Model) -> Callable[..., Nest]:
    """`fn` as `specialize` calls it: a layer or policy gets constants as whole batches."""
    if is_policy(fn):
        return functools.partial(_act_on_constants, fn)
    if needs_tensorflow(fn):
        raise ValueError(other_backends.REMEDY)
    if not hasattr(fn, "trainable_weights"):
        return fn

    @tf.autograph.experimental.do_not_convert
    def batched(features: Nest) -> Nest:
        known = _declared_inputs(fn)
        return _with_constants(features, known and tf.nest.map_structure(_spec, known))

    return lambda features, *args, **kwargs: fn(batched(features), *args, **kwargs)


def _batched(spec: tf.TensorSpec) -> tf.TensorSpec:
    return tf.TensorSpec([None, *spec.shape], spec.dtype, spec.name)


def _act(policy: Model, observation: Nest) -> Nest:
    action = policy.action(_time_step(policy, observation)).action
    return action_notes.shifted(policy.action_spec, action)


def _act_with_state(policy: Model, inputs: tuple[Nest, tf.Tensor, list[tf.Tensor]]) -> Nest:
    observation, step_type, state = inputs
    step = policy.action(
        _time_step(policy, observation)._replace(step_type=step_type),
        tf.nest.pack_sequence_as(policy.policy_state_spec, state),
    )
    return action_notes.shifted(policy.action_spec, step.action), tf.nest.flatten(step.state)


def _time_step(policy: Model, observation: Nest) -> Nest:
    """The rest of the time step is zero, since a deployed policy is told nothing else."""
    spec = policy.time_step_spec
    first = tf.nest.flatten(observation)[0]
    rank = first.shape.rank - tf.nest.flatten(spec.observation)[0].shape.rank
    batch = [first.shape[axis] or tf.shape(first)[axis] for axis in range(rank)]
    rest = tf.nest.map_structure(
        lambda each: tf.zeros([*batch, *each.shape], each.dtype), spec._replace(observation=())
    )
    return rest._replace(observation=observation)


def _act_on_constants(policy: Model, step: Nest) -> Nest:
    adapter = describe(policy)
    if adapter.state:
        raise ValueError("For a policy with state, specialize its `action` method.")
    if not hasattr(step, "observation"):
        return _act(policy, _with_constants(step, adapter.structure))
    observation = _with_constants(step.observation, adapter.structure)
    action = policy.action(step._replace(observation=observation)).action
    return action_notes.shifted(policy.action_spec, action)


def _with_constants(features: Nest, known: Nest) -> Nest:
    """Makes tensors of a dict's constants, with as many rows as its other features have."""
    if not isinstance(features, Mapping):
        is_plain = not any(tf.is_tensor(leaf) for leaf in tf.nest.flatten(features))
        return tf.constant(np.asarray(features)) if is_plain else features
    constants = {
        name: tf.get_static_value(value) if tf.is_tensor(value) else np.asarray(value)
        for name, value in features.items()
        if not isinstance(value, Mapping)
    }
    live = {name: features[name] for name, value in constants.items() if value is None}
    result = dict(features)
    for name, value in constants.items():
        if value is None:
            continue
        spec = known.get(name) if isinstance(known, Mapping) else None
        value = np.asarray(value if spec is None else exactly(value, one_row(spec).dtype, name))
        if not value.ndim:
            value = np.broadcast_to(value, [1] if spec is None else [1, *one_row(spec).shape])
        repeats = live and len(value) == 1
        result[name] = _repeated(value[0], _batch_size(live)) if repeats else tf.constant(value)
    return result


def _batch_size(features: Mapping[str, tf.Tensor]) -> int | tf.Tensor:
    first = next(iter(features.values()))
    return tf.shape(first)[0] if first.shape[0] is None else first.shape[0]


def _repeated(value: np.ndarray, rows: int | tf.Tensor) -> tf.Tensor:
    return tf.broadcast_to(tf.constant(np.asarray(value)[None]), [rows, *np.shape(value)])


def _pin(name: str, value: ArrayLike, inputs: Mapping[str, tf.TensorSpec]) -> np.ndarray:
    if name not in inputs:
        hint = arguments.nearest(name, inputs)
        raise ValueError(f"Cannot pin {name!r}: it is not an input.{hint}")
    array = exactly(value, one_row(inputs[name]).dtype, name)
    shape = inputs[name].shape[1:]
    if not shape.is_fully_defined() or array.size not in (1, shape.num_elements()):
        raise ValueError(
            f"The value pinned for {name!r} must be one number or have shape {shape}. "
            f"Received shape {array.shape}."
        )
    return np.resize(array, shape.as_list())


def _declared_inputs(model: Model) -> Nest:
    """The inputs of a functional or Sequential model, in their nest. Otherwise None."""
    inner = internals.as_functional(model)
    return inner.input if getattr(inner, "inputs", None) else None


def _keras_inputs(model: Model) -> Nest:
    declared = _declared_inputs(model)
    if declared is not None:
        return declared
    # Legacy Keras remembers what a subclassed model was first called on.
    if remembered := getattr(model, "save_spec", lambda: None)():
        return remembered[0][0]
    # Keras 3 forgets their types, but a tfops layer that comes first does not.
    inner = [model, *getattr(model, "layers", [])]
    first = next((each for each in inner if not hasattr(each, "layers")), None)
    if (remembered := getattr(first, "last_inputs", None)) is not None:
        return remembered
    raise ValueError(
        f"{type(model).__name__} {getattr(model, 'name', '')!r} does not declare its inputs. Pass "
        "`inputs`: a batch of examples, or a tf.TensorSpec for each input."
    )


def _spec(value: Nest) -> tf.TensorSpec:
    """The spec of a Keras input, a spec or an example batch, with an open batch axis."""
    if not hasattr(value, "shape") or not len(value.shape):
        raise ValueError(f"An input must have a batch axis. Received {value!r:.80}.")
    is_text = isinstance(value, np.ndarray) and value.dtype.kind in "OSU"
    name = value.name if isinstance(value, tf.TensorSpec) else internals.input_name(value)
    return tf.TensorSpec([None, *value.shape[1:]], tf.string if is_text else value.dtype, name)


def _paths(nest: Nest) -> list[str]:
    if isinstance(nest, Mapping):
        parts = [(str(key), nest[key]) for key in sorted(nest)]
    else:
        parts = list(zip(getattr(nest, "_fields", map(str, range(len(nest)))), nest, strict=True))
    return [
        f"{key}/{path}" if path else key
        for key, part in parts
        for path in (_paths(part) if tf.nest.is_nested(part) else [""])
    ]


def _input_names(structure: Nest, kind: str) -> list[str]:
    """A dict's keys, joined by / where it is nested. Otherwise the specs' own names."""
    if not tf.nest.is_nested(structure):
        return [structure.name or ("observation" if kind == "policy" else "inputs")]
    if isinstance(structure, Mapping) or any(map(tf.nest.is_nested, structure)):
        return _paths(structure)
    return [spec.name or path for spec, path in zip(structure, _paths(structure), strict=True)]
