"""Turns a function, layer or policy into one flat graph for given arguments."""

import collections
import contextlib
import hashlib
import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from tfops.export import folding, interception, model_adapter
from tfops.export.type_names import Concrete, Model, Nest

_GRAPHS_KEPT = 64
_ARRAYS = (np.ndarray, np.generic, tf.Tensor, tf.Variable)


# The graphs made so far for each function or model, by their digests.
_graphs: weakref.WeakKeyDictionary[object, collections.OrderedDict[bytes, Concrete]]
_graphs = weakref.WeakKeyDictionary()


def specialize(fn: Model, *args: Nest, keep_variables: bool = False, **kwargs: Nest) -> Concrete:
    """Returns a ConcreteFunction of `fn`, with its calls inlined and its constants folded.

    >>> import tensorflow as tf
    >>> from tfops import export
    >>> add_one = export.specialize(lambda x, y: x + y, tf.TensorSpec([], tf.int32), 1)
    >>> int(add_one(tf.constant(2)))
    3

    Each call traces `fn` anew, so it sees weights, edges and Python state as they are now. If
    that gives the same graph as an earlier call did, the earlier function is returned.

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
    body, layout = _trace(fn, (args, kwargs), keep_variables)
    open_args = [_open(each) for each in args if _has_spec(each)]
    open_kwargs = {name: _open(each) for name, each in kwargs.items() if _has_spec(each)}

    def specialized(*positional: Nest, **named: Nest) -> Nest:
        results = iter(body(list(_leaves((positional, named))), body.outputs))
        slots = tf.nest.flatten(layout, expand_composites=True)
        values = [None if slot is None else next(results) for slot in slots]
        return tf.nest.pack_sequence_as(layout, values, expand_composites=True)

    try:
        owner = fn.__self__ if inspect.ismethod(fn) else fn
        graphs = _graphs.setdefault(owner, collections.OrderedDict())
    except TypeError:  # It cannot be hashed or referred to weakly, so nothing is kept for it.
        graphs = collections.OrderedDict()
    digest = _digest(body, (open_args, open_kwargs, layout))
    if digest not in graphs:
        function = tf.function(specialized, autograph=False)
        graphs[digest] = function.get_concrete_function(*open_args, **open_kwargs)
        if len(graphs) > _GRAPHS_KEPT:
            graphs.popitem(last=False)
    return graphs[digest]


def _digest(body: folding.Body, signature: Nest) -> bytes:
    """Equal only for graphs that compute the same from the same arguments and variables."""
    captured = {name: id(tensor) for name, tensor in body.captures.items()}
    described = repr((body.inputs, body.outputs, captured, signature)).encode()
    return hashlib.sha256(body.graph.SerializeToString(deterministic=True) + described).digest()


def _trace(fn: Model, arguments: Nest, keep_variables: bool) -> tuple[folding.Body, Nest]:
    """The folded graph, and the specs of its results. Neither holds a reference to `fn`."""
    specs = [leaf for leaf in _leaves(arguments) if isinstance(leaf, tf.TensorSpec)]
    call = model_adapter.on_features(fn)

    @tf.autograph.experimental.do_not_convert
    def fill(tensors: Nest) -> Nest:
        return _filled(arguments, iter(tensors))

    def flat(*tensors: tf.Tensor) -> Nest:
        positional, named = fill(tensors)
        return call(*positional, **named)

    # Constants are read now: inside a trace, a variable's value is out of reach.
    arguments = tf.nest.map_structure(
        lambda leaf: leaf.numpy() if isinstance(leaf, tf.Variable) else leaf, arguments
    )
    unnamed = [tf.TensorSpec(spec.shape, spec.dtype) for spec in specs]
    with interception.functions_retraced():
        traced = _concrete(flat, unnamed, spare_autograph=model_adapter.is_policy(fn))
    layout = tf.nest.map_structure(
        lambda leaf: leaf if leaf is None else tf.type_spec_from_value(leaf),
        traced.structured_outputs,
    )
    return folding.fold(traced, keep_variables=keep_variables), layout


def _concrete(
    function: Callable[..., Nest], specs: list[tf.TensorSpec], *, spare_autograph: bool
) -> Concrete:
    """AutoGraph takes seconds over TF-Agents, which needs it only for a user's own branches."""
    if spare_autograph:
        with contextlib.suppress(TypeError):
            return tf.function(function, autograph=False).get_concrete_function(*specs)
    return tf.function(function).get_concrete_function(*specs)


def _leaves(value: Nest) -> Iterator[Nest]:
    """Every leaf but None. Unlike `tf.nest`, it takes all dicts in the order of their keys."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    elif value is not None:
        yield value


def _has_spec(value: Nest) -> bool:
    return any(isinstance(leaf, tf.TensorSpec) for leaf in _leaves(value))


def _rebuilt(like: Nest, parts: list[Nest]) -> Nest:
    if hasattr(like, "_fields"):
        return type(like)(*parts)
    return tuple(parts) if isinstance(like, tuple) else parts


def _filled(value: Nest, tensors: Iterator[tf.Tensor]) -> Nest:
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


def _open(value: Nest) -> Nest:
    """`value` without its constants. A named tuple keeps their places, as None."""
    if isinstance(value, tf.TensorSpec):
        return tf.TensorSpec(value.shape, value.dtype, value.name)
    if isinstance(value, Mapping):
        return {key: _open(part) for key, part in value.items() if _has_spec(part)}
    if hasattr(value, "_fields"):
        return _rebuilt(value, [_open(part) if _has_spec(part) else None for part in value])
    return _rebuilt(value, [_open(part) for part in value if _has_spec(part)])
