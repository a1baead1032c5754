"""Every function here is run on its fake arguments, so TensorFlow checks them too."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tfops.export import fake_arguments


def f32(*shape):
    return tf.TensorSpec(shape, tf.float32)


def i32(*shape):
    return tf.TensorSpec(shape, tf.int32)


def trace(fn, *specs, jit=False):
    return tf.function(fn, jit_compile=jit, autograph=False).get_concrete_function(*specs)


def run(fn, *specs, jit=False):
    concrete = trace(fn, *specs, jit=jit)
    arguments = fake_arguments(concrete)
    concrete(*arguments)
    return arguments


def values_of_first(fn, *specs, jit=False, seeds=30):
    """The values that each element of the first argument takes, over many seeds."""
    concrete = trace(fn, *specs, jit=jit)
    seen = []
    for seed in range(seeds):
        arguments = fake_arguments(concrete, seed=seed)
        concrete(*arguments)
        seen.append(arguments[0].ravel())
    return [sorted(set(element)) for element in np.transpose(seen).tolist()]


def call(fn, *args):
    return tf.function(fn, autograph=False)(*args)


def test_every_type_gets_a_seeded_array_even_if_unused():
    types = "float16 bfloat16 float32 float64 int8 uint8 int64 uint64 bool complex64 string"
    specs = [tf.TensorSpec([2, 20], name) for name in types.split()]
    concrete = trace(lambda *unused: tf.constant(1), *specs)
    first, again, other = (fake_arguments(concrete, seed) for seed in (1, 1, 2))
    assert concrete(*first) == 1
    assert [tf.TensorSpec.from_tensor(tf.constant(each)) for each in first] == specs
    assert all(map(np.array_equal, first, again))
    assert not any(map(np.array_equal, first, other))


def test_there_is_one_array_for_each_flat_input_and_none_for_captures():
    weight = tf.Variable(2.0)
    concrete = trace(lambda d, k: d["b"] * weight * k, {"b": f32(), "a": i32(None, 3)}, 5.0)
    a, b = fake_arguments(concrete)
    assert (type(b), a.shape, b.shape) == (np.ndarray, (4, 3), ())
    assert concrete({"a": a, "b": b}, 5.0).numpy() == pytest.approx(b * 10)
    assert fake_arguments(trace(lambda: tf.constant(1))) == []


def test_nested_functions_and_reducers_may_ignore_parameters():
    first_only = trace(lambda a, unused: a, f32(), f32())

    def fn(x, start, unused):
        return xla.reduce(call(lambda a, b: a, x, unused), start, [0], first_only)

    assert [each.shape for each in run(fn, f32(5), f32(), i32(2), jit=True)] == [(5,), (), (2,)]


def test_tokens_and_handles_get_placeholders():
    def fn(token, unused, handle, x):
        return x + tf.cast(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.int64), tf.float32)

    handle = tf.TensorSpec([], tf.resource)
    arguments = run(fn, tf.TensorSpec([], tf.variant), handle, handle, f32(2))
    assert [each.dtype for each in arguments] == [tf.variant, tf.resource, tf.resource, np.float32]


def test_a_variable_parameter_gets_a_fresh_variable():
    original = tf.Variable(tf.zeros([3, 2]))
    index, fresh = run(lambda i, v: v.scatter_add(tf.IndexedSlices(1.0, i)), i32(50), original)
    assert (fresh.shape, set(index)) == ((3, 2), {0, 1, 2})
    assert not original.numpy().any()


SLICES = {
    "slice": (lambda x, start, size: tf.slice(x, start, size), False),
    "dynamic slice": (xla.dynamic_slice, True),
    "dynamic update": (lambda x, i, size: xla.dynamic_update_slice(x, tf.ones(size), i), True),
}


@pytest.mark.parametrize("kind", SLICES)
def test_a_start_is_in_range_for_both_of_its_slices(kind):
    cut, jit = SLICES[kind]

    def fn(start, a, b):
        return cut(a, start, [1, 2, 3]), cut(b, start, [3, 2, 2])

    seen = values_of_first(fn, i32(3), f32(123, 4, 789), f32(3, 3000, 5), jit=jit, seeds=16)
    assert seen == [[0], [0, 1, 2], [0, 1, 2, 3]]


def test_a_start_is_followed_through_casts_reshapes_and_calls():
    def fn(start, a, b):
        flat = call(lambda s: tf.reshape(tf.cast(s, tf.int32), [-1]), start)
        inner = call(lambda x, s: call(lambda x, s: tf.slice(x, s, [1, 2, 3]), x, s), a, flat)
        return inner, tf.slice(b, tf.stack([flat[2], flat[1], flat[0]]), [2, 2, 3])

    specs = tf.TensorSpec([3, 1], tf.int64), f32(123, 4, 789), f32(5, 3000, 3)
    assert values_of_first(fn, *specs, seeds=16) == [[0], [0, 1, 2], [0, 1, 2, 3]]


TABLE = tf.zeros([5, 3])
VARIABLE = tf.Variable(TABLE)
ONES = tf.ones([200])
INDICES = {
    "gather": (lambda i: tf.gather(TABLE, i), range(5)),
    "last axis": (lambda i: tf.gather(TABLE, i, axis=-1), range(3)),
    "two gathers": (lambda i: (tf.gather(TABLE, i), tf.gather(TABLE, i, axis=1)), range(3)),
    "batched": (lambda i: tf.gather(TABLE, tf.reshape(i, [5, 40]), batch_dims=1), range(3)),
    "embedding": (lambda i: tf.nn.embedding_lookup(VARIABLE, i), range(5)),
    "variable in a call": (lambda i: call(lambda j: tf.gather(VARIABLE, j), i), range(5)),
    "scatter": (lambda i: tf.scatter_nd(i[:, None], ONES, [4]), range(4)),
    "update": (lambda i: tf.tensor_scatter_nd_update(ONES[:6], i[:, None], ONES), range(6)),
    "variable update": (lambda i: VARIABLE.scatter_update(tf.IndexedSlices(0.0, i)), range(5)),
    "segments": (lambda i: tf.math.unsorted_segment_sum(ONES, i, 3), range(3)),
    "labels": (
        lambda i: tf.nn.sparse_softmax_cross_entropy_with_logits(i, tf.ones([200, 3])),
        range(3),
    ),
    "plus": (lambda i: tf.gather(TABLE, i + 2), range(3)),
    "minus": (lambda i: tf.gather(TABLE, i - 1000), range(1000, 1005)),
    "from": (lambda i: tf.gather(TABLE, 7 - i), range(3, 8)),
    "negative": (lambda i: tf.gather(TABLE, i + 10), range(-10, -5)),
    "times": (lambda i: tf.gather(TABLE, 2 * i), range(3)),
    "halved": (lambda i: tf.gather(TABLE, i // 2), range(10)),
    "at least": (lambda i: tf.gather(TABLE, tf.maximum(i, 1)), range(5)),
    "sum": (lambda i: tf.gather(TABLE, i[:100] + i[100:]), range(3)),
    "wrapped up": (lambda i: tf.gather(TABLE, tf.where(i < 0, i + 5, i)), range(5)),
    "wrapped up, mirrored": (lambda i: tf.gather(TABLE, tf.where(i >= 0, i, i + 5)), range(5)),
    "wrapped down": (lambda i: tf.gather(TABLE, tf.where(i > 4, i - 5, i)), range(5)),
    "chosen": (lambda i: tf.gather(TABLE, tf.where(i > 1, i, 0)), range(5)),
    "masked": (lambda i: tf.gather(TABLE, tf.boolean_mask(i, i > 0)), range(5)),
    "branch": (lambda i: tf.cond(i[0] > 1, lambda: tf.gather(TABLE, i), lambda: TABLE), range(5)),
    "mapped": (lambda i: tf.map_fn(lambda j: TABLE[j], i, fn_output_signature="float32"), range(5)),
    "loop": (
        lambda i: tf.while_loop(
            lambda n: n < 2, lambda n: [n + 1 + tf.gather(TABLE, i)[0, 0]], [0.0]
        ),
        range(5),
    ),
}


@pytest.mark.parametrize("kind", INDICES)
def test_indices_cover_their_range_and_no_more(kind):
    fn, expected = INDICES[kind]
    assert set(run(fn, i32(200))[0]) == set(expected)


@pytest.mark.parametrize(
    "fn",
    [
        lambda i: tf.gather_nd(TABLE, i),
        lambda i: tf.tensor_scatter_nd_add(TABLE, i, ONES),
        lambda i: VARIABLE.scatter_nd_update(i, 0 * ONES),
    ],
)
def test_each_coordinate_has_its_own_range(fn):
    (index,) = run(fn, i32(200, 2))
    assert (set(index[:, 0]), set(index[:, 1])) == ({0, 1, 2, 3, 4}, {0, 1, 2})


def test_python_indexing_is_covered():
    assert values_of_first(lambda i: TABLE[None, ..., i], i32()) == [[0, 1, 2]]


def test_an_index_that_the_graph_clamps_stays_free():
    (index,) = run(lambda i: tf.gather(TABLE, tf.clip_by_value(i, 0, 4)), i32(200))
    assert index.max() > 4


def test_an_index_fits_every_type_that_it_passes():
    table = tf.zeros([1000])
    (index,) = run(lambda x: tf.gather(table, tf.cast(tf.cast(x, tf.int8), tf.int32)), f32(2000))
    assert set(index) == set(range(128))


def test_a_size_that_is_an_input_fits_beside_the_start():
    start, size = run(lambda start, size: tf.slice(TABLE, start, size), i32(2), i32(2))
    assert (start + size <= [5, 3]).all()


def test_open_dimensions_grow_until_the_graph_accepts_them():
    _, x = run(lambda i, x: tf.slice(x, i, [10]), i32(1), f32(None))
    assert len(x) >= 10
    assert run(lambda x: x @ TABLE, f32(2, None))[0].shape == (2, 5)


def test_a_loaded_saved_model_is_read(tmp_path):
    module = tf.Module()
    module.table = tf.Variable(TABLE)
    module.f = tf.function(lambda i: tf.gather(module.table, i), input_signature=[i32(None, 50)])
    tf.saved_model.save(module, str(tmp_path), signatures=module.f)
    loaded = tf.saved_model.load(str(tmp_path))
    (index,) = fake_arguments(loaded.signatures["serving_default"])
    loaded.signatures["serving_default"](tf.constant(index))
    assert set(index.ravel()) == set(range(5))


@pytest.mark.parametrize(
    ("fn", "spec", "message"),
    [
        (
            lambda i: (tf.gather(TABLE, i, name="a"), tf.gather(TABLE, i - 9, name="b")),
            i32(2),
            r"'i'\[0\]: GatherV2 'b' needs at least 9, and GatherV2 'a' at most 4",
        ),
        (
            lambda i: tf.gather(tf.zeros([0]), i, name="a"),
            i32(),
            "'a' needs at least 0, .* most -1",
        ),
        (lambda i: xla.dynamic_slice(TABLE, i, [6, 1]), i32(2), "XlaDynamicSlice .* at most -1"),
        (
            lambda i: tf.gather(TABLE, tf.cast(i, tf.int32) + 9),
            tf.TensorSpec([], tf.uint8),
            "its type, uint8, needs at least 0, and GatherV2 .* at most -5",
        ),
        (
            lambda i: (tf.math.top_k(i, name="a"), tf.gather(TABLE, i, name="b")),
            i32(6),
            "TopKV2 'a' needs 6 distinct keys.* GatherV2 'b'",
        ),
        (lambda x: tf.math.top_k(x), tf.TensorSpec([257], tf.int8), "257 distinct keys.* int8"),
    ],
)
def test_a_conflict_names_its_ops(fn, spec, message):
    with pytest.raises(ValueError, match=message):
        fake_arguments(trace(fn, spec))


SORTS = {
    "sort": lambda keys, values: tf.sort(keys),
    "argsort": lambda keys, values: tf.argsort(keys, direction="DESCENDING"),
    "top_k": lambda keys, values: tf.math.top_k(keys, 5),
    "key-value": lambda keys, values: xla.key_value_sort(keys, values),
}


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32])
@pytest.mark.parametrize("kind", SORTS)
def test_a_million_keys_have_no_duplicates(kind, dtype):
    specs = tf.TensorSpec([1_048_576], dtype), i32(1_048_576)
    keys, _ = run(SORTS[kind], *specs, jit=kind == "key-value")
    assert len(np.unique(keys)) == 1_048_576
    assert (np.diff(keys) < 0).any()


@pytest.mark.parametrize(
    ("spec", "through"),
    [(f32(3000), tf.int32), (i32(3000), tf.float16), (f32(9000), tf.bfloat16), (i32(256), tf.int8)],
)
def test_keys_stay_distinct_through_a_cast_in_a_call(spec, through):
    (keys,) = run(lambda x: tf.math.top_k(call(lambda y: tf.cast(y, through), x)), spec)
    assert len(np.unique(tf.cast(tf.cast(keys, through), tf.float64))) == len(keys)


def test_keys_from_two_inputs_differ_from_each_other():
    a, b = run(lambda a, b: tf.sort(tf.concat([a, b], 0)), i32(300), i32(300))
    assert len({*a, *b}) == 600


def test_keys_that_cannot_all_differ_do_so_along_the_sorted_axis():
    (keys,) = run(lambda i: (tf.sort(i, axis=0), tf.gather(TABLE, i)), i32(5, 30))
    assert (np.sort(keys, axis=0).T == [0, 1, 2, 3, 4]).all()


def test_keys_keep_their_own_ranges():
    (keys,) = run(lambda i: (tf.sort(i), tf.slice(tf.zeros([3, 1, 2]), i, [1, 1, 1])), i32(3))
    assert keys.tolist() == [2, 0, 1]


def test_a_function_must_be_concrete():
    with pytest.raises(ValueError, match="get_concrete_function"):
        fake_arguments(tf.function(lambda x: x))
