import numpy as np
import pytest

from tests.layers.runtimes import to_numpy
from tfops.layers import CandidateScorer
from tfops.layers.backend.framework import keras

pytestmark = [pytest.mark.both_keras, pytest.mark.backends]

RANDOM = np.random.default_rng(0)
JOBS = RANDOM.normal(size=(64, 5, 2)).astype("f4")
LOAD = RANDOM.normal(size=(64, 3)).astype("f4")
FREE = RANDOM.random((64, 5)) < [1, 0.5, 0.5, 0.5, 0.5]


@pytest.fixture
def scorer():
    layer = CandidateScorer((6, 4), "tanh")
    layer(JOBS, mask=FREE, context=LOAD)
    layer.set_weights([np.random.default_rng(1).normal(size=w.shape) for w in layer.get_weights()])
    return layer


def test_a_score_reads_its_candidate_the_context_and_the_mean_of_the_allowed():
    layer = CandidateScorer([1])
    inputs = {"mask": np.array([[1, 0, 1]]), "context": np.float32([[2]])}
    sizes = np.float32([[[1], [np.nan], [5]]])
    layer(sizes, **inputs)
    # relu(size + 10 context + 100 - mean size), doubled.
    layer.set_weights(list(map(np.float32, [[[1], [10]], [100], [[-1], [0]], [[2]], [0]])))
    assert to_numpy(layer(sizes, **inputs)).tolist() == [[236, -1e9, 244]]


def test_shuffling_or_padding_the_candidates_keeps_their_scores(scorer):
    scores, order = to_numpy(scorer(JOBS, mask=FREE, context=LOAD)), [3, 0, 4, 2, 1]
    shuffled = scorer(JOBS[:, order], mask=FREE[:, order], context=LOAD)
    np.testing.assert_allclose(to_numpy(shuffled), scores[:, order], atol=1e-5)
    padded = scorer(np.tile(JOBS, (1, 2, 1)), mask=np.pad(FREE, [(0, 0), (0, 5)]), context=LOAD)
    np.testing.assert_allclose(to_numpy(padded)[:, :5], scores, atol=1e-5)


def test_a_model_with_a_mask_learns_to_choose_and_is_saved(tmp_path):
    jobs, free, load = keras.Input((None, 2)), keras.Input((None,), dtype="bool"), keras.Input((3,))
    scores = CandidateScorer(seed=0)(jobs, mask=free, context=load)
    model, inputs = keras.Model([jobs, free, load], scores), [JOBS, FREE, LOAD]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss)
    best = np.where(FREE, JOBS.sum(-1), -np.inf).argmax(1)
    for _ in range(40):
        model.train_on_batch(inputs, best)
    model.save(tmp_path / "model.keras")
    chosen = keras.models.load_model(tmp_path / "model.keras").predict_on_batch(inputs).argmax(1)
    assert (chosen == best).mean() > 0.9


def test_a_wrong_shape_is_named(scorer):
    with pytest.raises(ValueError, match=r"\[batch, candidates, columns\]. Received \[64, 3\]"):
        scorer(LOAD)
    with pytest.raises(ValueError, match=r"`mask` must have shape \[batch, 5\]"):
        scorer(JOBS, mask=FREE[:, :4], context=LOAD)
