from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tfops import vocab

BIG = 2**60


def fit_one(column):
    return vocab.fit({"x": column}, 2)["x"]


@pytest.mark.parametrize(
    "column",
    [
        [1, 2, 6],
        (1.0, 2.0, 6.0),
        [[1], [2, 6], []],
        [Decimal(1), 2, np.float32(6)],
        range(1, 4),
        np.array([[1], [2], [6]], np.uint8),
        np.array([1, 0, 2, 0, 6], np.float16)[::2],
        np.array([1, 2, 6], ">i8"),
        np.array([1, 2, 6], np.uint64),
        pd.Series([1, 2, 6], dtype="category"),
        pa.chunked_array([[1], [2, 6]]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_any_container_of_numbers_is_pooled(column):
    x = fit_one(column)
    assert (x.edges.tolist(), x.count, x.missing) == ([2], 3, 0)


@pytest.mark.parametrize(
    "column",
    [
        [BIG + 1, None, BIG + 3],
        [BIG + 1, float("nan"), BIG + 3],
        np.ma.array([BIG + 1, 0, BIG + 3], mask=[False, True, False]),
        pd.Series([BIG + 1, None, BIG + 3], dtype="Int64"),
        pa.array([BIG + 1, None, BIG + 3]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_integers_stay_exact_beside_missing_values(column):
    x = fit_one(column)
    assert (x.edges.tolist(), x.missing) == ([BIG + 2], 1)


def test_booleans_scalars_and_the_largest_unsigned_integers():
    assert fit_one([True, False, True]).edges.tolist() == [1]
    assert vocab.fit([{"x": 1}, {"x": 2.5}, {"x": None}], 2)["x"].edges.tolist() == [1.75]
    assert fit_one(np.array([2**64 - 1], np.uint64)).edges.tolist() == [2.0**64]


def test_a_frame_is_fitted_and_its_text_skipped():
    frame = pd.DataFrame({"x": [1, 2, 6], "city": ["a", "b", "c"]})
    with pytest.warns(UserWarning, match="city"):
        assert vocab.fit(frame, 2) == vocab.fit(pa.table({"x": [1, 2, 6]}), 2)


@pytest.mark.parametrize(
    "column",
    [["a"], np.array([b"a"]), [1j], {"inner": [1]}, np.array(["2020"], "M8[Y]"), [10**400]],
)
def test_what_is_not_a_number_names_its_feature(column):
    with pytest.raises(ValueError, match="Feature 'x'"):
        fit_one(column)


@pytest.mark.parametrize("data", ["data.csv", np.ones((2, 2)), [1, 2], None])
def test_data_without_names_is_refused(data):
    with pytest.raises(ValueError, match="must be a frame, a dict of arrays"):
        vocab.fit(data)


def test_datasets_and_tensors():
    import tensorflow as tf

    features = {
        "dense": tf.constant([1, 2, 6], tf.bfloat16),
        "ragged": tf.ragged.constant([[1, 2], [], [6]]),
        "sparse": tf.sparse.from_dense([[0], [2], [6]]),
    }
    dataset = tf.data.Dataset.from_tensor_slices((features, [0, 1, 0])).batch(2)
    fitted = vocab.fit(dataset, 2)
    assert {name: (x.edges[0], x.count) for name, x in fitted.items()} == dict.fromkeys(
        features, (2, 3)
    )
    with pytest.raises(ValueError, match="must end"):
        vocab.fit(dataset.repeat())
