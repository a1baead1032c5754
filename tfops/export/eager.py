"""Runs one op of a graph by itself, on arrays."""

import inspect
import itertools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf


def can_run(op: tf.Operation) -> bool:
    """Whether it is a stock op that calls no function."""
    calls = any(value.HasField("func") for value in op.node_def.attr.values())
    return hasattr(tf.raw_ops, op.type) and not calls


def run(op: tf.Operation, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """The op's outputs for other inputs. Their types may differ from those in the graph."""
    if op.type == "Const":
        return [np.asarray(tf.make_ndarray(op.get_attr("value")))]
    function = getattr(tf.raw_ops, op.type)
    accepted = inspect.signature(function).parameters
    arguments = {name: op.get_attr(name) for name in op.node_def.attr if name in accepted}
    with tf.init_scope():
        tensors = map(tf.constant, arrays)
        for argument, name in zip(op.op_def.input_arg, accepted, strict=False):
            if argument.number_attr:
                arguments[name] = list(itertools.islice(tensors, op.get_attr(argument.number_attr)))
            else:
                arguments[name] = list(tensors) if argument.type_list_attr else next(tensors)
        results = tf.nest.flatten(function(**arguments))
    return [np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype) for tensor in results]
