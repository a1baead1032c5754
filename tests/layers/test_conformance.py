"""Every public layer, in every setting where a Keras layer is expected to work."""

import copy
import json
import pathlib
import tempfile

import numpy as np
import pytest

from tests.layers import runtimes
from tfops import layers
from tfops.layers.backend.framework import keras, tree

pytestmark = [pytest.mark.both_keras, pytest.mark.backends]

X = np.array([[1], [3]])
HALF = 0.5**0.5
DAY = 86_400


def trained(layer, *weights):
    layer.build(None)
    layer.set_weights(weights)
    return layer


def learned_bins():
    """One column that climbs 1 across the first bin and 2 across the second."""
    rows = np.zeros((1, 5, 1))
    rows[0, 3:, 0] = np.array([1, 2]) / 4  # Two steps count as four, so each is 16 / 4 high.
    return trained(layers.LearnedBins([0, 2, 6], num_quantiles=2, dim=1), rows, np.zeros((1, 1)))


def embedded():
    """A row is four times its weights, and the gate doubles that."""
    rows = np.array([[0], [1], [2]]) / 8
    return trained(layers.Category([3], dim=1), rows, np.array([[1 / 30]]))


def bag():
    """A row is an eighth of its weights, and the first is only padding."""
    return trained(layers.Bag(size=3, dim=1), np.array([[9], [8], [16]]))


def ensemble():
    """One member gives relu(x - 2), and the other 3 * relu(2 * x) + 1."""
    layer = layers.Ensemble(1, hidden=[1], members=2)
    layer.build((None, 1))
    kernels = np.reshape([[1, 2], [1, 3]], (2, 2, 1, 1))
    biases = np.reshape([-2, 0, 0, 1], (2, 2, 1, 1))
    for weight, value in zip([*layer.kernels, *layer.biases], [*kernels, *biases], strict=True):
        weight.assign(value.astype("f4"))
    return layer


def scorer():
    """Twice relu(x + 1 - half the candidates' mean)."""
    layer = layers.CandidateScorer([1])
    layer(np.zeros((1, 2, 1), "f4"))
    layer.set_weights([np.float32(each) for each in ([[1]], [1], [[-0.5]], [[2]], [0])])
    return layer


def table_encoder():
    encoder = layers.TableEncoder(ops={"w": layers.Category()}, default=layers.PiecewiseLinear())
    encoder.adapt({"x": [0, 0, 0], "w": ["b", "b", "a"]})
    return encoder


# For each case: the layer, its inputs, and the columns worked out by hand.
TABLE = {
    "TableEncoder": (
        table_encoder,
        {"w": np.array(["a", "c"], object), "x": np.float32([0.25, np.nan])},
        [[0.25, 0, 0, 0, 1], [0, 0, 1, 0, 0]],
    ),
    "Tabulated": (
        lambda: layers.Tabulated([2, 3], [[0, 5], [1, 6], [2, 7]], [[1, 0], [0, 0], [9, 9]]),
        X,
        [[[-1, 5]], [[2, 7]]],
    ),
    "QuantileTransform": (lambda: layers.QuantileTransform(edges=[0, 2, 6]), X, [[0.25], [0.625]]),
    "QuantileTransform, inverse": (
        lambda: layers.QuantileTransform(edges=[0, 2, 6]).inverse(),
        np.float32([[0.25], [0.625]]),
        X,
    ),
    # The steps' means over the edges are 2/3 and 1/3, so the first row is -4/3.
    "LearnedBins": (learned_bins, X, [[[0.5 - 4 / 3]], [[1.5 - 4 / 3]]]),
    "Category": (lambda: layers.Category([3, 7]), X, [[[0, 1, 0, 0]], [[0, 0, 1, 0]]]),
    "Category, embedded": (embedded, X, [[[1]], [[2]]]),
    "Category, words": (
        lambda: layers.Category(["Oslo", "Århus"]),
        np.array(["Århus", "", "Rome"], object),
        [[0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]],
    ),
    # 2 and 4 January 1970 were a Friday and a Sunday.
    "Calendar": (
        lambda: layers.Calendar({"edges": [DAY, 3 * DAY], "cycles": ["week"]}),
        X * DAY,
        [[[-(3**0.5), 0, 0, 0, 0, 1, 0, 0, 0]], [[3**0.5, 0, 0, 0, 0, 0, 0, 1, 0]]],
    ),
    "Bag": (bag, np.int32([[1, 2, 0], [0, 0, 0]]), [[3 / 2**0.5], [0]]),
    "NumberHead": (lambda: layers.NumberHead(10, 2, takes="scores"), X.astype("f4"), [[12], [16]]),
    "ClassHead": (
        lambda: layers.ClassHead(["a", "b"], takes="scores"),
        np.log(np.float32([[1, 3], [4, 1]])),
        [[0.25, 0.75], [0.8, 0.2]],
    ),
    "Ensemble": (ensemble, X.astype("f4"), [[3.5], [10]]),
    "CandidateScorer": (scorer, np.float32([[[1], [3]], [[4], [4]]]), [[2, 6], [6, 6]]),
    "Discard": (lambda: layers.Discard(width=2), X, [[[0, 0]], [[0, 0]]]),
    "Identity": (layers.Identity, X, [[[1]], [[3]]]),
    "QuantileNormalize": (
        lambda: layers.QuantileNormalize([1, 3]),
        X,
        [[[0.5, 0.25, HALF, -1]], [[1, 1, 1, 1]]],
    ),
    "PiecewiseLinear": (lambda: layers.PiecewiseLinear([0, 2, 6]), X, [[[0.5, 0]], [[1, 0.25]]]),
    "FeatureEncoder": (
        lambda: layers.FeatureEncoder(
            {"c": [1, 3], "a": [0.5, 1.5]},
            ops={
                "b": layers.Identity(),
                "d": layers.Discard(),
                "e": layers.PiecewiseLinear([0, 4]),
            },
        ),
        {"c": X, "a": np.float32([0.5, 2]), "b": X[:, 0], "d": X, "e": X},
        [[0.5, 0.25, HALF, -1, 1, 0.5, 0.25, HALF, -1, 0.25], [1, 1, 1, 2, 3, 1, 1, 1, 1, 0.75]],
    ),
}


def config(layer, inputs):
    text = json.dumps(keras.layers.serialize(layer))
    twin = keras.layers.deserialize(json.loads(text))
    twin(inputs)
    twin.set_weights(layer.get_weights())
    return runtimes.eager(twin, inputs)


def save(layer, inputs):
    with tempfile.TemporaryDirectory() as folder:
        path = str(pathlib.Path(folder, "model.keras"))
        runtimes.model_of(layer, inputs).save(path)
        return runtimes.eager(keras.models.load_model(path), runtimes.tensors(layer, inputs))


def deep_copy(layer, inputs):
    layer(inputs)
    return runtimes.eager(copy.deepcopy(layer), inputs)


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.parametrize("run", [*runtimes.AVAILABLE, config, save, deep_copy])
def test_gives_its_columns(name, run):
    make, inputs, expected = TABLE[name]
    layer = make()
    if reason := runtimes.why_not(run, layer, inputs):
        pytest.skip(reason)
    output = run(layer, inputs)
    assert (output.dtype, output.shape) == (np.float32, np.shape(expected))
    np.testing.assert_allclose(output, expected, rtol=1e-6, atol=1e-6 * bool(layer.weights))


@pytest.mark.parametrize("name", TABLE)
def test_takes_a_batch_of_no_rows(name):
    make, inputs, expected = TABLE[name]
    output = make()(tree.map_structure(lambda x: x[:0], inputs))
    assert tuple(output.shape) == (0, *np.shape(expected)[1:])


@pytest.mark.parametrize("name", TABLE)
def test_a_model_knows_its_shape_and_can_set_its_weights(name):
    make, inputs, expected = TABLE[name]
    layer = make()
    model = runtimes.model_of(layer, inputs, keras.layers.Dense(1, use_bias=False))
    model.set_weights([*layer.get_weights(), np.ones((np.shape(expected)[-1], 1))])
    output = runtimes.eager(model, runtimes.tensors(layer, inputs))
    np.testing.assert_allclose(output[..., 0], np.sum(expected, -1), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", TABLE)
def test_a_model_trains_through_it(name):
    make, inputs, expected = TABLE[name]
    layer = make()
    head = keras.layers.Dense(1, kernel_initializer="ones")
    model, before = runtimes.model_of(layer, inputs, head), layer.get_weights()
    model.compile(keras.optimizers.SGD(1e-4), "mse")
    batch = runtimes.tensors(layer, inputs), np.sum(expected, -1, keepdims=True) + 1
    assert float(model.train_on_batch(*batch)) == pytest.approx(1, abs=1e-4)
    assert head.get_weights()[1] == pytest.approx(2e-4, rel=1e-3)
    assert all((old != new).any() for old, new in zip(before, layer.get_weights(), strict=True))


@pytest.mark.parametrize("name", TABLE)
def test_refuses_a_newer_config(name):
    layer = TABLE[name][0]()
    with pytest.raises(ValueError, match="has format version 4, and this tfops reads up to 3"):
        type(layer).from_config({**layer.get_config(), "version": 4})


def test_the_table_holds_every_public_layer():
    assert {name.split(",")[0] for name in TABLE} == set(layers.__all__)
