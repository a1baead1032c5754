"""The few tensor functions that the heads and the bag need, on every back end.

Legacy Keras has no `keras.ops`, and runs on TensorFlow alone.
"""

import types

from tfops.layers.backend.framework import IS_LEGACY_KERAS, keras, tf

if IS_LEGACY_KERAS:
    ops = types.SimpleNamespace(
        cast=tf.cast,
        concatenate=tf.concat,
        convert_to_tensor=tf.convert_to_tensor,
        matmul=tf.matmul,
        maximum=tf.maximum,
        reshape=tf.reshape,
        rsqrt=tf.math.rsqrt,
        sum=tf.reduce_sum,
        take=tf.gather,
        transpose=tf.transpose,
    )
else:
    ops = keras.ops

name_scope = tf.name_scope if IS_LEGACY_KERAS else keras.name_scope
