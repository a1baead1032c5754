"""One test for each private interface, so that a new TensorFlow or Keras shows which it broke."""

import importlib.util
import re
from pathlib import Path

import pytest
import tensorflow as tf

from tfops.export import internals

SCALAR = tf.TensorSpec([])


def constants(graph):
    return [tf.make_ndarray(n.attr["value"].tensor) for n in graph.node if n.op == "Const"]


def test_tf_optimizer_folds_constants():
    sum_ = tf.function(lambda: tf.add(2, 40, name="sum"), autograph=False).get_concrete_function()
    graph = internals.grappler(sum_.graph.as_graph_def(), ["sum"], ["constfold", "pruning"])
    assert constants(graph) == [42]


def test_convert_to_constants_freezes_a_variable():
    weight = tf.Variable(7.0)
    function = tf.function(lambda x: x * weight, autograph=False).get_concrete_function(SCALAR)
    assert constants(internals.frozen(function)) == [7]


def test_call_flat_takes_and_gives_lists():
    function = tf.function(lambda x: {"b": x + 1, "a": x}, autograph=False)
    assert internals.call_flat(function.get_concrete_function(SCALAR), [tf.constant(2.0)]) == [2, 3]


def test_function_deserialization_imports_a_function_and_get_function_finds_it():
    inner = tf.function(tf.negative, autograph=False)
    outer = tf.function(lambda x: inner(x), autograph=False).get_concrete_function(SCALAR)
    graph = outer.graph.as_graph_def()
    (call,) = (node for node in graph.node if node.op == "PartitionedCall")
    with tf.Graph().as_default() as target:
        internals.import_functions(graph.library, graph.node)
    called = internals.called_graph(target, call.attr["f"].func.name)
    assert "Neg" in [op.type for op in called.get_operations()]
    assert internals.called_graph(target, "Neg") is None


def test_handle_data_util_tells_and_copies_a_variables_shape():
    with tf.Graph().as_default():
        handle = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[3])
        other = tf.raw_ops.Placeholder(dtype=tf.resource)
        internals.copy_held(handle, other)
        (held,) = internals.held_by(other)
    assert (tf.TensorShape(held.shape), tf.as_dtype(held.dtype)) == ([3], tf.int64)


@pytest.mark.both_keras
def test_keras_history_and_functional_give_the_name_of_a_sequentials_input():
    model = tf.keras.Sequential([tf.keras.Input([1], name="rooms"), tf.keras.layers.Dense(1)])
    assert internals.input_name(internals.as_functional(model).input) == "rooms"


@pytest.mark.both_keras
def test_trackable_children_marks_a_layer():
    assert internals.is_trackable(tf.keras.layers.Dense(1)) and not internals.is_trackable(len)


def test_saved_model_cli_is_a_module():
    assert importlib.util.find_spec(internals.SAVED_MODEL_CLI)


def test_no_other_module_of_export_uses_a_private_interface():
    private = re.compile(
        r"tensorflow\.python|(?<!self)\._(?!_|replace|fields)\w|attr\(\w+, \"_(?!_|fields)"
    )
    folder = Path(internals.__file__).parent
    users = {path.name for path in folder.rglob("*.py") if private.search(path.read_text())}
    assert users == {"internals.py"}
