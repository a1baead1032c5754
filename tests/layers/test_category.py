import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import layers, vocab

pytestmark = pytest.mark.both_keras


def rows(layer, values):
    return layer(values).numpy().argmax(axis=-1).tolist()


def test_missing_rare_and_unseen_words_have_their_rows():
    layer = layers.Category(min_count=2)
    layer.adapt(pd.Series(["b", "a", "b", None, "b", "a", "rare"]))
    assert layer.values == ["b", "a"]
    assert rows(layer, [None, "", np.nan, "rare", "new", "b", "a"]) == [0, 0, 0, 1, 1, 2, 3]
    assert rows(layer, [None]) == [0]


def test_adapt_streams_and_keeps_the_commonest():
    layer = layers.Category(max_values=2)
    layer.adapt(tf.data.Dataset.from_tensor_slices([*"zøyøzz"]).batch(2))
    assert layer.values == ["z", "ø"]


@pytest.mark.parametrize("count", [3, 200])
def test_integers_are_found_exactly_and_as_whole_floats(count):
    layer = layers.Category()
    layer.adapt(np.r_[np.arange(count) * 2.0, 4, np.nan])
    assert layer.values[:3] == [4, 0, 2 if count == 3 else 10]
    assert rows(layer, [4.0, 4.5, 3, -1, np.nan, 0]) == [2, 1, 1, 1, 0, 3]
    assert rows(layers.Category([2**62 + 1]), 2**62 + np.arange(3)) == [1, 2, 1]


def test_takes_its_values_from_a_vocabulary():
    fitted = vocab.fit_table({"city": ["Oslo", "Lima", "Oslo"], "doors": [2, 5, 5]})
    encoder = layers.FeatureEncoder(fitted, {"city": layers.Category(), "doors": layers.Category()})
    assert encoder.column_names == [
        *("city/(missing)", "city/(other)", "city/Oslo", "city/Lima"),
        *("doors/(missing)", "doors/(other)", "doors/2", "doors/5"),
    ]


def test_an_embedding_learns_each_word_and_leaves_unseen_ones_at_zero():
    words, targets = np.array([*"abc"], object), np.float32([1, -1, 0.5])
    layer = layers.Category([*"abc"], dim=1)
    model = runtimes.model_of(layer, words)
    model.compile(tf.keras.optimizers.Adam(0.003), "mse")
    model.fit(tf.data.Dataset.from_tensors((words, targets)).repeat(300), verbose=0)
    np.testing.assert_allclose(layer([*"abcd"])[:, 0], [*targets, 0], atol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: layers.Category(["a", "a"]), "must be different"),
        (lambda: layers.Category(["a", 1]), "all words or all integers.*Received 1"),
        (lambda: layers.Category(["a", ""]), "stands for a missing word"),
        (lambda: layers.Category("abc"), "must be a list"),
        (lambda: layers.Category().adapt([1, 2.5]), "words or whole numbers. Received 2.5"),
        (lambda: layers.Category(["1"])([1]), "takes words"),
        (lambda: layers.Category([1])(["1"]), "must hold real numbers"),
        (lambda: layers.Category()(["a"]), "Call `adapt"),
    ],
)
def test_refuses(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_pandas_gaps_and_frames_are_taken():
    assert rows(layers.Category(["a"]), ["a", pd.NA]) == [2, 0]
    assert rows(layers.Category([7]), [7, pd.NA]) == [2, 0]
    assert rows(layers.Category(["a"]), pd.DataFrame({"x": ["a", None]})) == [[2], [0]]


def test_a_set_of_values_is_sorted():
    assert layers.Category(set("fedcba")).values == list("abcdef")


def test_a_model_takes_a_matrix_of_words():
    words = tf.keras.Input((1,), dtype="string")
    model = tf.keras.Model(words, layers.Category(["a"], flatten=True)(words))
    assert model.predict(np.array([["a"], ["b"]]), verbose=0).argmax(axis=1).tolist() == [2, 1]
