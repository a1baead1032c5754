"""FeatureEncoder's inputs, its fit, and the shape of its graph."""

import collections

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tests.layers import exact, runtimes
from tfops import vocab
from tfops.layers import Discard, FeatureEncoder, Identity, PiecewiseLinear, QuantileNormalize

pytestmark = pytest.mark.both_keras

TABLE = {"size": np.arange(1, 9), "cost": 100.0 * np.arange(1, 9)}
QUARTILES = {"cost": [275, 450, 625], "size": [2.75, 4.5, 6.25]}
rows_of = tf.data.Dataset.from_tensor_slices


def raw(*names, **settings):
    return FeatureEncoder(ops={name: Identity() for name in names}, **settings)


def edges_of(encoder):
    return {name: layer.edges.tolist() for name, layer in encoder.feature_layers.items()}


def test_mixed_features_come_out_in_name_order():
    random = np.random.default_rng(0)
    dtypes = ["int64", "float32", "int32", "int64", "float64", "int64", "float32"]
    table = {
        f"f{at}": random.lognormal(2 + 2 * at, 1, 50).astype(dtype)
        for at, dtype in reversed(list(enumerate(dtypes)))
    }
    edges = {name: sorted(exact.numbers(column[:20])) for name, column in table.items()}
    output = FeatureEncoder(edges)(table).numpy().reshape(50, len(table), 4)
    for at, name in enumerate(sorted(table)):
        q, z = exact.q(edges[name], table[name]), exact.z(edges[name], table[name])
        np.testing.assert_allclose(output[:, at].T, [q, q * q, np.sqrt(q), z], rtol=1e-6)


def test_vectors_are_flattened_and_named():
    encoder = FeatureEncoder(
        {"v": [1, 3], "p": [0, 1, 2]},
        ops={"p": PiecewiseLinear(), "gone": Discard(), "pad": Discard(width=1)},
        default=QuantileNormalize(with_quantile=False),
    )
    output = encoder({"v": [[[1], [3]]], "p": [1.5], "gone": ["text"], "pad": ["text"]})
    assert output.numpy().tolist() == [[1, 0.5, 0, -1, 1]]
    assert encoder.column_names == ["p/bin0", "p/bin1", "pad/zero0", "v[0]/z", "v[1]/z"]


def test_a_vector_may_have_edges_for_each_element():
    encoder = FeatureEncoder(ops={"v": PiecewiseLinear([[0, 2], [0, 4]])})
    assert encoder({"v": [[1, 1]]}).numpy().tolist() == [[0.5, 0.25]]
    with pytest.raises(ValueError, match="edges for 2 columns"):
        encoder({"v": [[1, 1, 1]]})


def test_batch_dims_keeps_a_time_axis():
    inputs = {"a": np.ones((2, 3)), "b": np.zeros((2, 3, 2))}
    assert raw("a", "b")(inputs).shape == (2, 9)
    assert raw("a", "b", batch_dims=2)(inputs).numpy().tolist() == [[[1, 0, 0]] * 3] * 2


def test_an_input_of_unknown_length_is_a_time_axis():
    inputs = {"a": tf.keras.Input((None,), name="a"), "b": tf.keras.Input((None, 2), name="b")}
    model = tf.keras.Model(inputs, raw("a", "b")(inputs))
    assert model({"a": np.ones((2, 5)), "b": np.ones((2, 5, 2))}).shape == (2, 5, 3)


def test_takes_one_observation_of_scalars():
    assert raw("a", "b")({"a": 1, "b": 2.5}).numpy().tolist() == [1, 2.5]


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.predict])
def test_takes_a_stacked_tensor(run):
    encoder = FeatureEncoder(
        ops={"a": Identity(), "b": Discard(), "c": PiecewiseLinear([0, 4]), "d": Identity()}
    )
    assert run(encoder, np.array([[[7, 8, 1, 9]]])).tolist() == [[[7, 0.25, 9]]]


def test_a_discarded_input_may_be_left_out():
    encoder = FeatureEncoder(ops={"a": Identity(), "label": Discard()})
    assert encoder({"a": [3]}).numpy().tolist() == [[3]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: TABLE,
        lambda: pd.DataFrame(TABLE),
        lambda: [{name: column[at::2] for name, column in TABLE.items()} for at in (0, 1)],
        lambda: iter([TABLE]),
        lambda: rows_of(TABLE),
        lambda: rows_of((TABLE, np.zeros(8))).batch(3),
    ],
)
def test_adapts_to_named_features(make):
    encoder = FeatureEncoder(default=QuantileNormalize(num_quantiles=4))
    encoder.adapt(make())
    assert edges_of(encoder) == QUARTILES
    assert encoder.last_inputs["size"] == tf.TensorSpec([None], tf.int64, "size")


def test_adapt_copies_templates_and_keeps_given_edges():
    template = QuantileNormalize(num_quantiles=2)
    encoder = FeatureEncoder(ops={"a": template, "b": template, "c": QuantileNormalize([7])})
    for scale in (1, 10):
        encoder = FeatureEncoder.from_config(encoder.get_config())
        encoder.adapt({"a": [scale], "b": [2 * scale], "c": [3 * scale]})
        assert edges_of(encoder) == {"a": [scale], "b": [2 * scale], "c": [7]}
    assert template.edges is None


def test_takes_a_vocabulary_or_its_folder(tmp_path):
    fitted = vocab.fit(TABLE, num_quantiles=4)
    fitted.save(tmp_path)
    assert edges_of(FeatureEncoder(fitted)) == edges_of(FeatureEncoder(tmp_path)) == QUARTILES


def test_follows_a_layer_that_is_adapted_by_itself():
    layer = QuantileNormalize([0], num_quantiles=2)
    encoder = FeatureEncoder(ops={"a": layer})
    traced = tf.function(encoder).get_concrete_function({"a": tf.TensorSpec([1])})
    assert encoder({"a": [1]})[0, 0] == traced({"a": tf.ones(1)})[0, 0] == 1
    with pytest.warns(RuntimeWarning, match="keep the old edges"):
        layer.adapt([5])
    assert encoder({"a": [1]})[0, 0] == 0


def test_trains_inside_a_gradient_tape():
    encoder, weights = FeatureEncoder({"a": [0, 4]}), tf.Variable(tf.zeros([4]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def gradient(a):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(encoder({"a": a}) * weights)
        return tape.gradient(loss, weights)

    np.testing.assert_allclose(gradient([4, 6]), [2, 2, 2, 3])


def test_more_features_need_no_more_ops():
    def ops(count):
        encoder = FeatureEncoder({str(at): [0, at] for at in range(count)})
        specs = {name: tf.TensorSpec([None], tf.int64) for name in encoder.feature_layers}
        graph = tf.function(encoder).get_concrete_function(specs).graph
        counts = collections.Counter(op.type for op in graph.get_operations())
        del counts["Placeholder"]
        return counts

    assert ops(2) == ops(35)


@pytest.mark.parametrize("pinned", [3, [3], [3, 3]])
def test_a_constant_feature_folds_away(pinned):
    encoder = FeatureEncoder({"a": [1, 3], "b": [1, 3]})
    function = tf.function(lambda b: encoder({"a": np.array(pinned), "b": b}), autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec([2], tf.int64))
    np.testing.assert_allclose(graph([1, 3])[:, :5], [[1, 1, 1, 1, 0.5], [1, 1, 1, 1, 1]])
    model = tf.lite.TFLiteConverter.from_concrete_functions([graph]).convert()
    ops = Interpreter(model_content=model)._get_ops_details()
    assert [op["op_name"] for op in ops].count("GATHER") == 1


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"cost": [1], "sise": [1]}, "'sise' has no vocabulary. The nearest known name is 'size'"),
        ({"cost": [1], "size": [1], "COSTS": [1]}, "'COSTS' has no .* name is 'cost'"),
        ({"cost": [1]}, "'size' is missing.$"),
        ({"cost": [1], "size": ["big"]}, "'size' must hold real numbers"),
        ({"cost": [1, 2], "size": [1, 2, 3]}, r"shape \(3,\) for 'size' and \(2,\) for 'cost'"),
        ([[1, 2, 3]], "holds the 2 features in name order"),
    ],
)
def test_refuses_bad_inputs(inputs, message):
    with pytest.raises(ValueError, match=message):
        FeatureEncoder(QUARTILES)(inputs)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: FeatureEncoder()({"a": [1]}), r"Call `adapt\(data\)` first"),
        (lambda: FeatureEncoder(ops={"a": PiecewiseLinear()})({"a": [1]}), "no edges for 'a'"),
        (
            lambda: FeatureEncoder(QUARTILES, {"sizes": QuantileNormalize()}),
            "'sizes' in `ops` has no vocabulary. The nearest known name is 'size'",
        ),
        (lambda: raw("sizes").adapt(TABLE), "'sizes' in `ops` is not in the data.* 'size'"),
        (lambda: FeatureEncoder({"a": [2, 1]}), "Feature 'a': `edges` must be sorted"),
        (lambda: FeatureEncoder([1, 2]), "`vocab` must be"),
        (lambda: FeatureEncoder(ops={"a": Identity}), r"`ops\['a'\]` must be"),
        (lambda: FeatureEncoder(batch_dims=-1), "`batch_dims`"),
        (lambda: FeatureEncoder().adapt(np.ones((2, 2))), "QuantileNormalize adapts to a matrix"),
        (lambda: FeatureEncoder().adapt({"city": ["Oslo"]}), "'city'.*StringLookup"),
        (lambda: Discard(width=-1), "`width`"),
    ],
)
def test_refuses_bad_settings(act, message):
    with pytest.raises(ValueError, match=message):
        act()
