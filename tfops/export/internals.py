"""Every private interface of TensorFlow and Keras that exports use, but for `interception.py`.

None has a public equal. setup.py bounds TensorFlow's version for them, and
tests/export/test_internals.py names the one that a new version breaks.
"""

import copy
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.lite.python import convert as lite_convert
from tensorflow.python.framework import convert_to_constants
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.ops import handle_data_util
from tensorflow.python.saved_model import function_deserialization

from tfops.export.type_names import Concrete, GraphDef, Model, Nest, NodeDef

# What the `saved_model_cli` script runs. The script itself may not be on the PATH.
SAVED_MODEL_CLI = "tensorflow.python.tools.saved_model_cli"


def grappler(graph: GraphDef, keep: Sequence[str], passes: Sequence[str]) -> GraphDef:
    """A GraphDef after these of Grappler's passes. `keep` names the nodes that must stay."""
    config = tf.compat.v1.ConfigProto()
    options = config.graph_options.rewrite_options
    options.min_graph_nodes = -1
    options.optimizers.extend(passes)
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph)
    meta_graph.collection_def["train_op"].node_list.value.extend(keep)
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def frozen(function: Concrete) -> GraphDef:
    """A concrete function's GraphDef, with constants for its variables."""
    # Loading any SavedModel leaves an entry here that the converter warns about.
    function.graph.clear_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS)
    convert = convert_to_constants.convert_variables_to_constants_v2_as_graph
    return convert(function, lower_control_flow=False)[1]


def to_tflite(directory: str, signature: str) -> bytes:
    """A SavedModel's signature in TFLite's built-in ops.

    `tf.lite.TFLiteConverter` makes this same call, and takes six times as long around it.
    """
    return lite_convert.convert_saved_model(
        saved_model_dir=directory,
        saved_model_version=1,
        saved_model_tags={tf.saved_model.SERVING},
        saved_model_exported_names=[signature],
        target_ops={tf.lite.OpsSet.TFLITE_BUILTINS},
    )


def call_flat(function: Concrete, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """The flat results for flat arguments. A usual call takes longer than a small graph does."""
    return tf.nest.flatten(function._call_flat(tensors, function.captured_inputs))


def import_functions(library: Any, nodes: Sequence[NodeDef]) -> None:
    """Adds a library's functions to the current graph, and points `nodes` at their new names."""
    functions = function_deserialization.load_function_def_library(copy.deepcopy(library))
    for function in functions.values():
        function.add_to_graph(tf.compat.v1.get_default_graph())
    for node in nodes:
        function_deserialization.fix_node_def(node, functions, "")


def called_graph(caller: tf.Graph, name: str) -> tf.Graph | None:
    """The graph of the function that `caller` knows by this name, or None."""
    function = caller._get_function(name)
    return None if function is None else function.graph


def held_by(handle: tf.Tensor) -> Sequence[Any]:
    """The `shape` and `dtype` of each value behind a resource tensor, if they are known."""
    return list(handle_data_util.get_resource_handle_data(handle).shape_and_type)


def copy_held(source: tf.Tensor, target: tf.Tensor) -> None:
    """Makes `held_by(target)` that of `source`."""
    handle_data_util.copy_handle_data(source, target)


def input_name(value: Nest) -> str | None:
    """The name given to a `keras.Input`, which its tensor's name may differ from."""
    return value._keras_history[0].name if hasattr(value, "_keras_history") else None


def as_functional(model: Model) -> Model:
    """The functional model in which Keras 3 keeps a Sequential, or else `model`."""
    return getattr(model, "_functional", None) or model


def is_trackable(value: object) -> bool:
    """Whether `tf.train.TrackableView` can list what `value` holds."""
    return hasattr(value, "_trackable_children")
