"""Turns a function, layer or policy into one flat graph for given arguments."""

import collections
import contextlib
import dataclasses
import hashlib
import inspect
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.export import encoders, folding, interception, model_adapter

_GRAPHS_KEPT = 64
_ARRAYS = (np.ndarray, np.generic, tf.Tensor, tf.Variable)


@dataclasses.dataclass(frozen=True)
class _Entry:
    """A graph, and a way to tell whether the weights and edges in it are still current."""

    function: Any
    state: Hashable
    current_state: Callable[[], Hashable]


_graphs: weakref.WeakKeyDictionary[Any, collections.OrderedDict[Hashable, _Entry]]
_graphs = weakref.WeakKeyDictionary()


def specialize(fn: Any, *args: Any, keep_variables: bool = False, **kwargs: Any) -> Any:
    """Returns a ConcreteFunction of `fn`, with its calls inlined and its constants folded.

    >>> import tensorflow as tf
    >>> from tfops import export
    >>> add_one = export.specialize(lambda x, y: x + y, tf.TensorSpec([], tf.int32), 1)
    >>> int(add_one(tf.constant(2)))
    3

    The same arguments give the same graph again, until its weights or edges change.

    Args:
        fn: A function, a Keras layer or model, or a TF-Agents policy. A policy takes an
            observation or a time step, and gives the action.
        *args: A `tf.TensorSpec` stays an input. Any other value is folded in, and the
            result no longer takes it. Both may be mixed in dicts, lists and tuples. In the
            features of a layer or policy, a constant stands for every row of the batch.
        keep_variables: Read variables on each call, and do not fold them in.
        **kwargs: As `args`.
    """
    if not (callable(fn) or model_adapter.is_policy(fn)):
        raise ValueError(f"`fn` must be a function, a layer or a policy. Received {fn!r:.80}.")
    owner, method = (fn.__self__, fn.__func__) if inspect.ismethod(fn) else (fn, None)
    try:
        key = (method, keep_variables, _key((args, kwargs)))
        graphs = _graphs.setdefault(owner, collections.OrderedDict())
        entry = graphs.get(key)
    except TypeError:  # Something cannot be hashed, so a repeat cannot be recognized.
        return _trace(fn, args, kwargs, keep_variables).function
    if entry is None or entry.state != entry.current_state():
        entry = graphs[key] = _trace(fn, args, kwargs, keep_variables)
        if len(graphs) > _GRAPHS_KEPT:
            graphs.popitem(last=False)
    return entry.function


def _trace(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], keep: bool) -> _Entry:
    arguments = (args, kwargs)
    specs = [leaf for leaf in _leaves(arguments) if isinstance(leaf, tf.TensorSpec)]
    call = model_adapter.on_features(fn)
    met: list[weakref.ref[Any]] = []

    def around(layer: Any, inputs: Any, proceed: Callable[[], Any]) -> Any:
        if encoders.is_ours(layer):
            met.append(weakref.ref(layer))
        return proceed()

    @tf.autograph.experimental.do_not_convert
    def fill(tensors: Any) -> Any:
        return _filled(arguments, iter(tensors))

    def flat(*tensors: tf.Tensor) -> Any:
        positional, named = fill(tensors)
        return call(*positional, **named)

    # Constants are read now: inside a trace, a variable's value is out of reach.
    arguments = tf.nest.map_structure(
        lambda leaf: leaf.numpy() if isinstance(leaf, tf.Variable) else leaf, arguments
    )
    unnamed = [tf.TensorSpec(spec.shape, spec.dtype) for spec in specs]
    with interception.layer_calls(around):
        traced = _concrete(flat, unnamed, spare_autograph=model_adapter.is_policy(fn))
    body = folding.fold(traced, keep_variables=keep)
    # Only the layout is kept, so that the graph holds no reference to `fn`.
    layout = tf.nest.map_structure(
        lambda leaf: leaf if leaf is None else tf.type_spec_from_value(leaf),
        traced.structured_outputs,
    )
    open_args = [_open(each) for each in args if _has_spec(each)]
    open_kwargs = {name: _open(each) for name, each in kwargs.items() if _has_spec(each)}

    def specialized(*positional: Any, **named: Any) -> Any:
        results = iter(body(list(_leaves((positional, named))), body.outputs))
        slots = tf.nest.flatten(layout, expand_composites=True)
        values = [None if slot is None else next(results) for slot in slots]
        return tf.nest.pack_sequence_as(layout, values, expand_composites=True)

    function = tf.function(specialized, autograph=False)
    folded_variables = [] if body.variables else list(traced.graph.variables)

    def state() -> Hashable:
        edges = [encoders.definitions_of(layer) for ref in met if (layer := ref()) is not None]
        return _key((folded_variables, edges))

    return _Entry(function.get_concrete_function(*open_args, **open_kwargs), state(), state)


def _concrete(function: Any, specs: list[tf.TensorSpec], *, spare_autograph: bool) -> Any:
    """AutoGraph takes seconds over TF-Agents, which needs it only for a user's own branches."""
    if spare_autograph:
        with contextlib.suppress(TypeError):
            return tf.function(function, autograph=False).get_concrete_function(*specs)
    return tf.function(function).get_concrete_function(*specs)


def _leaves(value: Any) -> Iterator[Any]:
    """Every leaf but None. Unlike `tf.nest`, it takes all dicts in the order of their keys."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    elif value is not None:
        yield value


def _has_spec(value: Any) -> bool:
    return any(isinstance(leaf, tf.TensorSpec) for leaf in _leaves(value))


def _rebuilt(like: Any, parts: list[Any]) -> Any:
    if hasattr(like, "_fields"):
        return type(like)(*parts)
    return tuple(parts) if isinstance(like, tuple) else parts


def _filled(value: Any, tensors: Iterator[tf.Tensor]) -> Any:
    """`value` with the next tensor for each spec. Python values stay, as in `tf.function`."""
    if isinstance(value, tf.TensorSpec):
        return next(tensors)
    if isinstance(value, Mapping):
        filled = {key: _filled(value[key], tensors) for key in sorted(value)}
        return {key: filled[key] for key in value}
    if isinstance(value, list | tuple):
        return _rebuilt(value, [_filled(part, tensors) for part in value])
    if isinstance(value, _ARRAYS):
        return tf.constant(value.numpy() if isinstance(value, tf.Tensor) else value)
    return value


def _open(value: Any) -> Any:
    """`value` without its constants. A named tuple keeps their places, as None."""
    if isinstance(value, tf.TensorSpec):
        return tf.TensorSpec(value.shape, value.dtype, value.name)
    if isinstance(value, Mapping):
        return {key: _open(part) for key, part in value.items() if _has_spec(part)}
    if hasattr(value, "_fields"):
        return _rebuilt(value, [_open(part) if _has_spec(part) else None for part in value])
    return _rebuilt(value, [_open(part) for part in value if _has_spec(part)])


def _key(value: Any) -> Any:
    """Equal only for arguments that give the same graph: 1, 1.0 and True all differ."""
    if isinstance(value, Mapping):
        return dict, *((key, _key(value[key])) for key in sorted(value))
    if isinstance(value, list | tuple):
        return type(value), *map(_key, value)
    if isinstance(value, tf.TensorSpec):
        return tf.TensorSpec(value.shape, value.dtype, value.name)
    if isinstance(value, _ARRAYS):
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype.kind == "O" else array.tobytes()
        return array.dtype, array.shape, hashlib.sha256(content).digest()
    return type(value), repr(value) if isinstance(value, float) else value
