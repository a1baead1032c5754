"""The NumPy runtime against Keras itself, over the ways that people build models."""

import numpy as np
import pytest
import tensorflow as tf

from tfops import export, layers, runtime

pytestmark = pytest.mark.both_keras

keras = tf.keras
L = keras.layers
RANDOM = np.random.default_rng(0)
ACTIVATIONS = (
    *("elu", "exponential", "gelu", "hard_sigmoid", "leaky_relu", "linear", "log_softmax"),
    *("mish", "relu", "relu6", "selu", "sigmoid", "softmax", "softplus", "softsign", "swish"),
    "tanh",
)


def shaken(model):
    """Gives every weight a value of its own, so that none can be mistaken for another."""
    for weight in model.weights:
        if len(weight.shape):
            signs = RANDOM.choice([-1, 1], weight.shape) if len(weight.shape) > 1 else 1
            weight.assign(RANDOM.uniform(0.2, 0.9, weight.shape) * signs)
    return model


def assert_agrees(model, batch, **options):
    policy = runtime.from_bytes(export.to_runtime(model, **options).to_bytes())
    expected = model(tf.nest.map_structure(tf.constant, batch))
    tf.nest.map_structure(
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-6),
        policy(batch),
        expected,
    )
    return policy


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def test_every_usual_activation():
    x = keras.Input([3])
    model = keras.Model(x, {name: L.Dense(4, name)(x) for name in ACTIVATIONS})
    assert_agrees(shaken(model), floats(9, 3) * 3)


def test_attention_with_a_mask():
    x, free = keras.Input([5, 3]), keras.Input([1, 5], dtype="bool")
    y = L.MultiHeadAttention(2, 4)(x, x, attention_mask=free)
    allowed = RANDOM.random((9, 1, 5)) < [1, 0.5, 0.5, 0.5, 0.5]
    assert_agrees(shaken(keras.Model([x, free], y)), [floats(9, 5, 3), allowed])


class Einsum(L.Layer):
    def __init__(self, equation, **options):
        super().__init__(**options)
        self.equation = equation

    def call(self, operands):
        return tf.einsum(self.equation, *operands)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bki", [(2, 3), (3, 4)]),
        ("bi,bj->bji", [(2,), (3,)]),
        ("bij,bji->b", [(2, 3), (3, 2)]),
        ("...ij,...kj->...ik", [(5, 2, 3), (5, 4, 3)]),
        ("baic,bcja->bjai", [(2, 3, 4), (4, 5, 2)]),
    ],
)
def test_an_einsum_gives_what_numpys_does(equation, shapes):
    inputs, batch = [*map(keras.Input, shapes)], [floats(7, *shape) for shape in shapes]
    policy = export.to_runtime(keras.Model(inputs, Einsum(equation)(inputs)))
    np.testing.assert_allclose(policy(batch), np.einsum(equation, *batch), atol=1e-5)


@pytest.mark.parametrize(
    ("equation", "other"),
    [("bii,bij->bj", (2, 2)), ("bij,bik->bk", (2, 2)), ("...j,...j->...", (1, 2))],
)
def test_an_einsum_that_is_no_plain_product_is_refused(equation, other):
    inputs = [keras.Input((2, 2)), keras.Input(other)]
    with pytest.raises(ValueError, match="cannot express layer 'odd'.*Einsum"):
        export.to_runtime(keras.Model(inputs, Einsum(equation, name="odd")(inputs)))


def test_a_sequential_model_of_the_usual_layers():
    stack = [
        keras.Input([2, 3]),
        L.Normalization(mean=[1.0, 2.0, 3.0], variance=[4.0, 1.0, 0.25]),
        L.Dense(4, use_bias=False),
        L.BatchNormalization(),
        L.LeakyReLU(),
        L.Permute([2, 1]),
        L.Dropout(0.5),
        L.GaussianNoise(1.0),
        L.Flatten(),
        L.LayerNormalization(),
        L.PReLU(),
        L.Rescaling(0.5, 1.0),
        L.Reshape([4, 2]),
        L.GlobalAveragePooling1D(),
        L.RepeatVector(2),
        L.Dense(3),
        L.ReLU(max_value=1.5),
        L.UnitNormalization(),
        L.Softmax(),
    ]
    assert_agrees(shaken(keras.Sequential(stack)), floats(7, 2, 3))


def test_a_functional_model_with_branches_shared_layers_and_an_embedding():
    x, kind = keras.Input([3], name="x"), keras.Input([], dtype="int64", name="kind")
    shared = L.Dense(3, "tanh")
    once, looked_up = shared(x), L.Embedding(5, 3)(kind)
    merged = [join()([once, shared(once), looked_up]) for join in (L.Add, L.Multiply, L.Maximum)]
    joined = L.Concatenate()([*merged, L.Dot(1)([x, once]), x[:, ::-2] * 2 - 1])
    model = shaken(keras.Model([x, kind], [L.Dense(2)(joined), once]))
    policy = assert_agrees(model, [floats(6, 3), np.arange(6) % 5])
    assert list(policy.inputs) == ["x", "kind"]
    with pytest.raises(ValueError, match="indices from 0 to 4. Received 7"):
        policy({"x": floats(3), "kind": 7})


def test_a_subclassed_model_given_its_inputs():
    class Gated(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = L.Dense(4)

        def call(self, x):
            value, gate = tf.split(self.dense(x), 2, axis=-1)
            return value * tf.sigmoid(gate) + tf.reduce_max(x, -1, keepdims=True)

    assert_agrees(Gated(), floats(5, 3), inputs=tf.TensorSpec([None, 3]))


def test_parameters_are_the_trainable_variables_in_order():
    frozen = L.Dense(3, trainable=False)
    model = shaken(keras.Sequential([keras.Input([2]), frozen, L.BatchNormalization(), L.Dense(2)]))
    policy, batch = export.to_runtime(model), floats(4, 2)
    flat = np.concatenate([v.numpy().ravel() for v in model.trainable_variables])
    np.testing.assert_array_equal(policy.parameters, flat)
    for variable in model.trainable_variables:
        variable.assign(variable * 2)
    policy.set_parameters(flat * 2)
    np.testing.assert_allclose(policy(batch), model(batch), rtol=1e-5)


def cube_root(x):
    return tf.sign(x) * tf.abs(x) ** (1 / 3)


def test_an_encoder_with_every_kind_of_feature():
    edges = [-3, 0, 0, 2, 5, 40]
    ops = {
        "mid": layers.QuantileNormalize(ties="mid", with_missing=True, preprocessing_fn="square"),
        "bins": layers.PiecewiseLinear(),
        "own": layers.QuantileNormalize(preprocessing_fn=cube_root),
        "raw": layers.Identity(),
        "gone": layers.Discard(),
        "zeros": layers.Discard(width=2),
        "foreign": L.Rescaling(0.5),
    }
    batch = {name: floats(8, 2) * 4 for name in ops} | {"plain": np.arange(-4, 44, 6)}
    batch["mid"][:3, 0] = [np.nan, 0, 2]
    inputs = {n: keras.Input(x.shape[1:], dtype=x.dtype.name, name=n) for n, x in batch.items()}
    encoder = layers.FeatureEncoder(dict.fromkeys(["mid", "bins", "own", "plain"], edges), ops)
    policy = assert_agrees(keras.Model(inputs, encoder(inputs)), batch)
    needed = {name: x for name, x in batch.items() if name not in ("gone", "zeros")}
    np.testing.assert_array_equal(policy(needed), policy(batch))


def test_an_encoder_of_one_stacked_tensor():
    encoder = layers.FeatureEncoder({"a": [1, 2, 3], "b": [10, 20]})
    model = keras.Sequential([keras.Input([2], dtype="int64"), encoder, L.Dense(2)])
    assert_agrees(shaken(model), np.array([[2, 10], [0, 25], [3, 19]]))


def test_single_layers_over_a_time_axis():
    x = keras.Input([5, 2])
    each = [
        layers.QuantileNormalize([-1, 0, 1]),
        layers.PiecewiseLinear([-1, 0, 1]),
        layers.Identity(),
    ]
    model = keras.Model(x, L.Dense(2)(L.Concatenate()([layer(x) for layer in each])))
    assert_agrees(shaken(model), floats(3, 5, 2))


def test_the_usual_model_is_an_encoder_and_dense_layers():
    inputs = {name: keras.Input([1], dtype="int64", name=name) for name in "ab"}
    x = layers.FeatureEncoder({"a": [1, 2], "b": [3]})(inputs)
    model = keras.Model(inputs, L.Dense(2)(L.Dropout(0.1)(L.ReLU()(L.Dense(4)(L.Flatten()(x))))))
    nodes = export.to_runtime(model).description["nodes"]
    assert [node["op"] for node in nodes] == ["input", "input", "encode", "dense", "dense"]


@pytest.mark.parametrize(
    ("shape", "dtype", "make", "message"),
    [
        ([1], "string", lambda: L.Lambda(tf.strings.length, (1,), name="odd"), "Lambda"),
        ([4, 2], "float32", lambda: L.Conv1D(2, 2, name="odd"), "Conv1D"),
        ([4, 2], "float32", lambda: L.SimpleRNN(2, name="odd"), "SimpleRNN"),
    ],
)
def test_a_layer_that_cannot_be_expressed_is_refused_by_name(shape, dtype, make, message):
    x = keras.Input(shape, dtype=dtype)
    with pytest.raises(ValueError, match=rf"cannot express layer 'odd' \({message}\)"):
        export.to_runtime(keras.Model(x, make()(x)))


def test_keras_is_left_as_it_was_after_a_failure():
    before = L.Layer.__call__
    with pytest.raises(ValueError, match="incompatible"):
        export.to_runtime(keras.Sequential([keras.Input([3]), L.Dense(1)]), inputs=floats(1, 4))
    assert L.Layer.__call__ is before
    assert not tf.config.functions_run_eagerly()
