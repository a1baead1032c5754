import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf

from tfops import export, layers

INT = tf.TensorSpec([], tf.int32)
PLUMBING = {"Const", "Identity", "NoOp", "Placeholder"}


def work(function):
    """The ops that compute something."""
    return sorted(op.type for op in function.graph.get_operations() if op.type not in PLUMBING)


@tf.function
def g(x):
    return x * x


@tf.function
def f(x):
    return g(x)


def alpha(x, y):
    @tf.function
    def beta(x1):
        return x1 + y

    return beta(x)


@pytest.mark.parametrize("one", [1, np.int32(1), tf.constant(1), tf.Variable(1)])
def test_a_constant_argument_leaves_a_graph_with_no_inputs(one):
    function = export.specialize(f, one)
    assert (function.inputs, work(function), function().numpy()) == ([], [], 1)


def test_calls_are_inlined():
    function = export.specialize(f, INT)
    assert work(function) == ["Mul"]
    assert not function.graph.as_graph_def().library.function
    assert function(tf.constant(3)).numpy() == 9


def test_compiled_calls_are_inlined_too():
    doubled = tf.function(lambda x: x + x, jit_compile=True)
    assert work(export.specialize(lambda x: doubled(x), INT)) == ["AddV2"]


@pytest.mark.parametrize(
    ("args", "given", "ops"),
    [
        ((2, 40), (), []),
        ((INT, 40), (2,), ["AddV2"]),
        ((2, INT), (40,), ["AddV2"]),
        ((INT, INT), (2, 40), ["AddV2"]),
    ],
)
def test_a_closure_takes_either_argument_as_a_constant(args, given, ops):
    function = export.specialize(alpha, *args)
    assert len(function.inputs) == len(given)
    assert work(function) == ops
    assert function(*map(tf.constant, given)).numpy() == 42


def test_there_is_one_graph_for_each_type_signature():
    traced = []

    def halve(x):
        traced.append(x.dtype)
        return x // 2 if x.dtype.is_integer else x / 2

    whole = export.specialize(halve, INT)
    real = export.specialize(halve, tf.TensorSpec([], tf.float32))
    assert export.specialize(halve, tf.TensorSpec([], tf.int32)) is whole
    assert traced == [tf.int32, tf.float32, tf.int32]
    assert (whole(tf.constant(3)).numpy(), real(tf.constant(3.0)).numpy()) == (1, 1.5)


def test_equal_constants_of_other_types_get_other_graphs():
    def same(x):
        return x

    dtypes = [export.specialize(same, one)().dtype for one in (1, 1.0, np.int64(1))]
    assert dtypes == [tf.int32, tf.float32, tf.int64]


def test_specs_and_constants_mix_in_nests_and_keywords():
    def combine(named, listed, *, scale):
        return {"sum": (named["a"] + named["b"] + listed[0] + listed[1]) * scale, "none": None}

    function = export.specialize(combine, {"b": INT, "a": 1}, [10, INT], scale=INT)
    result = function({"b": tf.constant(2)}, [tf.constant(20)], scale=tf.constant(3))
    assert (result["sum"].numpy(), result["none"]) == (99, None)


def test_a_branch_on_a_constant_folds_away_and_a_loop_stays():
    def step(x, flag):
        return x + 1 if flag > 0 else x * 2

    def collatz(n):
        steps = 0
        while n > 1:
            n, steps = (n // 2 if n % 2 == 0 else 3 * n + 1), steps + 1
        return steps

    assert work(export.specialize(step, INT, tf.constant(1))) == ["AddV2"]
    assert export.specialize(collatz, INT)(tf.constant(6)).numpy() == 8


def test_variables_are_folded_in_and_a_change_gives_a_new_graph():
    weight = tf.Variable(2)

    def scaled(x):
        return x * weight

    before = export.specialize(scaled, INT)
    live = export.specialize(scaled, INT, keep_variables=True)
    weight.assign(5)
    after = export.specialize(scaled, INT)
    assert len(before.inputs) == 1
    assert [each(tf.constant(3)).numpy() for each in (before, live, after)] == [6, 15, 15]


def test_a_function_that_writes_a_variable_still_does():
    count = tf.Variable(0)
    function = export.specialize(lambda x: count.assign_add(x) * 1, 4)
    assert [function().numpy(), function().numpy(), count.numpy()] == [4, 8, 8]


def test_the_cache_does_not_keep_a_function_alive():
    def short_lived(x):
        return x + 1

    export.specialize(short_lived, INT)
    reference = weakref.ref(short_lived)
    del short_lived
    gc.collect()
    assert reference() is None


@pytest.mark.both_keras
def test_a_pinned_feature_folds_away():
    encoder = layers.FeatureEncoder({"a": [1, 2, 3, 4], "b": [10, 20]})
    rows = tf.TensorSpec([None], tf.int64)
    pinned = export.specialize(encoder, {"a": rows, "b": 10})
    columns = pinned({"a": tf.constant([1, 4], tf.int64)}).numpy()
    np.testing.assert_allclose(columns[:, [0, 4, 7]], [[0.25, 0.5, -1], [1, 0.5, -1]], rtol=1e-6)
    assert len(pinned.inputs) == 1
    one_row = tf.TensorSpec([1], tf.int64)
    alone = export.specialize(layers.FeatureEncoder({"a": [1, 2, 3, 4]}), {"a": one_row})
    extra = work(export.specialize(encoder, {"a": one_row, "b": 10}))
    assert [op for op in extra if op != "ConcatV2"] == [
        op for op in work(alone) if op != "ConcatV2"
    ]


@pytest.mark.both_keras
@pytest.mark.filterwarnings("ignore:.*was traced before")
def test_a_layer_is_specialized_again_after_adapt():
    layer, rows = layers.QuantileNormalize(num_quantiles=2), tf.TensorSpec([None], tf.float32)
    layer.adapt(np.array([0.0, 2.0]))
    layer(tf.zeros(1))  # Keras 3 gives the ops other names in a call that builds the layer.
    before = export.specialize(layer, rows)
    assert export.specialize(layer, rows) is before
    layer.adapt(np.array([10.0, 12.0]))
    q = [each(tf.constant([5.0]))[0, 0] for each in (before, export.specialize(layer, rows))]
    assert q == [1, 0]


def test_what_cannot_be_called_is_refused():
    with pytest.raises(ValueError, match="function, a layer or a policy. Received 3"):
        export.specialize(3)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_change_of_python_state_gives_a_new_graph(wrap):
    settings = {"factor": 2.0}
    scale = wrap(lambda x: x * settings["factor"] if x > 0 else x)
    before = export.specialize(scale, tf.TensorSpec([]))
    settings["factor"] = 3.0
    after = export.specialize(scale, tf.TensorSpec([]))
    assert (before(tf.constant(5.0)), after(tf.constant(5.0))) == (10, 15)
