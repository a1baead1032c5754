"""Turns a function, layer or policy into one flat graph for given arguments."""

import contextlib
import hashlib
import inspect
import weakref
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfops.export import folding, interception, model_adapter
from tfops.export.type_names import Concrete, Model, Nest

_GRAPHS_KEPT = 64
_ARRAYS = (np.ndarray, np.generic, tf.Tensor)

# The graphs made so far for each function or model, by their digests.
_graphs: weakref.WeakKeyDictionary[object, dict[bytes, Concrete]] = weakref.WeakKeyDictionary()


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
        results = iter(body([x for x in tf.nest.flatten((positional, named)) if x is not None]))
        slots = tf.nest.flatten(layout, expand_composites=True)
        values = [None if slot is None else next(results) for slot in slots]
        return tf.nest.pack_sequence_as(layout, values, expand_composites=True)

    try:
        owner = fn.__self__ if inspect.ismethod(fn) else fn
        graphs = _graphs.setdefault(owner, {})
    except TypeError:  # It cannot be hashed or referred to weakly, so nothing is kept for it.
        graphs = {}
    digest = _digest(body, (open_args, open_kwargs, layout))
    if digest not in graphs:
        function = tf.function(specialized, autograph=False)
        graphs[digest] = function.get_concrete_function(*open_args, **open_kwargs)
        if len(graphs) > _GRAPHS_KEPT:
            del graphs[next(iter(graphs))]
    return graphs[digest]


def _digest(body: folding.Body, signature: Nest) -> bytes:
    """Equal only for graphs that compute the same from the same arguments and variables."""
    captured = {name: id(tensor) for name, tensor in body.captures.items()}
    described = repr((body.inputs, body.outputs, captured, signature)).encode()
    return hashlib.sha256(body.graph.SerializeToString(deterministic=True) + described).digest()


def _trace(fn: Model, arguments: Nest, keep_variables: bool) -> tuple[folding.Body, Nest]:
    """The folded graph, and the specs of its results. Neither holds a reference to `fn`."""
    call = model_adapter.on_features(fn)
    # Constants are read now: inside a trace, a variable's value is out of reach.
    leaves = [x.numpy() if isinstance(x, tf.Variable) else x for x in tf.nest.flatten(arguments)]
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in leaves if isinstance(x, tf.TensorSpec)]

    @tf.autograph.experimental.do_not_convert
    def filled(tensors: Nest) -> Nest:
        """The arguments with a tensor for each spec. Python values stay, as in `tf.function`."""
        following = iter(tensors)
        values = []
        for leaf in leaves:
            if isinstance(leaf, _ARRAYS):
                leaf = tf.constant(leaf.numpy() if isinstance(leaf, tf.Tensor) else leaf)
            values.append(next(following) if isinstance(leaf, tf.TensorSpec) else leaf)
        return tf.nest.pack_sequence_as(arguments, values)

    def flat(*tensors: tf.Tensor) -> Nest:
        positional, named = filled(tensors)
        return call(*positional, **named)

    traced = None
    with interception.functions_retraced():
        # AutoGraph takes seconds over TF-Agents, which needs it only for a user's own branches.
        if model_adapter.is_policy(fn):
            with contextlib.suppress(TypeError):
                traced = folding.concrete(flat, specs)
        traced = traced or folding.concrete(flat, specs, autograph=True)
    layout = tf.nest.map_structure(
        lambda leaf: leaf if leaf is None else tf.type_spec_from_value(leaf),
        traced.structured_outputs,
    )
    return folding.fold(traced, keep_variables=keep_variables), layout


def _has_spec(value: Nest) -> bool:
    return any(isinstance(leaf, tf.TensorSpec) for leaf in tf.nest.flatten(value))


def _open(value: Nest) -> Nest:
    """`value` without its constants. A named tuple keeps their places, as None."""
    if isinstance(value, tf.TensorSpec):
        return tf.TensorSpec(value.shape, value.dtype, value.name)
    if isinstance(value, Mapping):
        return {key: _open(part) for key, part in value.items() if _has_spec(part)}
    if hasattr(value, "_fields"):
        return type(value)(*(_open(part) if _has_spec(part) else None for part in value))
    parts = [_open(part) for part in value if _has_spec(part)]
    return tuple(parts) if isinstance(value, tuple) else parts
