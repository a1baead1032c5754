"""Names what the layers use of TensorFlow and Keras beyond their public interfaces.

setup.py bounds the versions. If one of these fails after an upgrade, start at the file it names.
"""

import pytest
import tensorflow as tf
from tensorflow.python.eager import record

from tfops import layers
from tfops.export import interception
from tfops.layers.backend import tracing
from tfops.layers.base import exact
from tfops.layers.fitting import adapting
from tfops.layers.hooks import model_hooks

pytestmark = pytest.mark.both_keras


def test_fused_eager_can_call_a_graph_with_flat_tensors():
    x = tf.constant([1.0, 2.0])
    graph = tf.function(lambda x: x + 1).get_concrete_function(x)
    assert graph._call_flat([x], graph.captured_inputs).numpy().tolist() == [2, 3]
    assert (x._shape_tuple(), x._num_elements(), x._datatype_enum()) == ((2,), 2, 1)


def test_adapting_can_see_a_batch_step_in_a_pipeline():
    rows = tf.data.Dataset.range(4)
    assert adapting._was_batched(rows.batch(2, drop_remainder=True).prefetch(1))
    assert not adapting._was_batched(rows.prefetch(1))


def test_base_knows_when_keras_only_infers_shapes():
    seen = []

    class Probe(tf.keras.layers.Layer):
        def call(self, x):
            seen.append(tracing.is_inferring_shapes())
            return x

    Probe()(tf.keras.Input((1,)))
    assert seen and all(seen)


def test_base_finds_a_layer_inside_one_that_is_no_model():
    ours = layers.Identity()
    assert [*exact.layers_in(tf.keras.Sequential([tf.keras.layers.TimeDistributed(ours)]))] == [
        ours
    ]


def test_the_blend_knows_when_a_tape_records():
    assert not record.could_possibly_record()
    with tf.GradientTape():
        assert record.could_possibly_record()


def test_autograph_leaves_a_marked_function_alone():
    @tracing.plain_python
    def sign(x):
        return 1 if x > 0 else -1

    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(lambda x: sign(x))(tf.constant(1))


def test_model_hooks_leave_other_models_alone():
    model_hooks.install()
    model = tf.keras.Sequential([tf.keras.layers.Rescaling(2.0)])
    assert model.predict_on_batch(x=tf.ones((1, 1))).tolist() == [[2]]


def test_interception_sees_each_layer_call():
    layer, seen = tf.keras.layers.Rescaling(2.0), []
    with interception.layer_calls(lambda each, proceed: seen.append(each) or proceed()):
        layer(tf.ones(1))
    assert seen == [layer]
