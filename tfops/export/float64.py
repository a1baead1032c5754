"""The float64 ops of a table's model, restated on the numbers' bits, as TFLite can run them."""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.node_def_pb2 import NodeDef

from tfops.layers.number_head import OFFSET_SCOPE

_FRACTION_BITS = 52
_SIGN = -(2**63)

# A function, and the name and type of each of its inputs.
Call = tuple[Callable[..., tf.Tensor], list[tuple[str, tf.DType]]]


def substitute(node: NodeDef, constant: Callable[[str], np.ndarray | None]) -> Call | None:
    """What can stand for `node`, if anything. `constant` gives an input's value if it is fixed."""
    if "T" not in node.attr or node.attr["T"].type != tf.float64.as_datatype_enum:
        return None
    if node.op == "SelectV2":
        return _select, list(zip(node.input, [tf.bool, tf.float64, tf.float64], strict=False))
    is_offset = node.op == "AddV2" and OFFSET_SCOPE in node.name
    if not (is_offset or node.op == "Equal"):
        return None
    for variable, fixed in node.input[:2], node.input[1::-1]:
        if (value := constant(fixed)) is not None and not value.ndim and np.isfinite(value):
            function = functools.partial(_add_offset if is_offset else _equal, value=float(value))
            return function, [(variable, tf.float64)]
    return None


def _select(condition: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    bits = tf.where(condition, tf.bitcast(first, tf.int64), tf.bitcast(second, tf.int64))
    return tf.bitcast(bits, tf.float64)


def _equal(x: tf.Tensor, *, value: float) -> tf.Tensor:
    bits = tf.bitcast(x, tf.int64)
    if value == 0:  # Zero has two spellings.
        return tf.equal(bits, 0) | tf.equal(bits, _SIGN)
    return tf.equal(bits, np.float64(value).view(np.int64))


def _add_offset(x: tf.Tensor, *, value: float) -> tf.Tensor:
    """A NumberHead's large mean plus a float32 that is far smaller, to the mean's last digit.

    Both are counted in units of that digit, as integers. The sum's exponent then gets the unit.
    """
    exponent = math.frexp(value)[1] - _FRACTION_BITS - 1
    # Two factors, since one could overflow float32.
    units = tf.cast(x, tf.float32) * 2.0 ** (-exponent // 2) * 2.0 ** (-exponent - -exponent // 2)
    units = tf.round(tf.clip_by_value(units, -(2.0**62), 2.0**62))
    total = tf.cast(units, tf.int64) + int(math.ldexp(value, -exponent))
    bits = tf.bitcast(tf.cast(total, tf.float64), tf.int64) + exponent * 2**_FRACTION_BITS
    return tf.bitcast(tf.where(tf.equal(total, 0), total, bits), tf.float64)
