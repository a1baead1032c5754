"""Names for the types that TensorFlow and Keras have no public name or annotations for."""

from typing import Any, TypeAlias

import tensorflow as tf

Concrete: TypeAlias = tf.types.experimental.ConcreteFunction
GraphDef: TypeAlias = tf.compat.v1.GraphDef
NodeDef: TypeAlias = tf.compat.v1.NodeDef

# A layer or a model, of Keras 3 or of legacy Keras.
Layer: TypeAlias = Any
# What is exported: a layer, a model, a function or a TF-Agents policy.
Model: TypeAlias = Any
# A tensor, spec or array, or dicts, lists and tuples of these, as `tf.nest` takes them.
Nest: TypeAlias = Any
