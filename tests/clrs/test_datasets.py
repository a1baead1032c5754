import numpy as np
import pytest
import tensorflow as tf

from tfops.clrs import specs
from tfops.clrs.samplers import build_sampler


@pytest.mark.parametrize("name", specs.CLRS_30_ALGS)
def test_any_sampler_becomes_a_dataset_of_its_own_batches(name):
    twin, _ = build_sampler(name, -1, 6, seed=0)
    dataset = build_sampler(name, -1, 6, seed=0)[0].dataset(3)
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    elements = list(dataset.take(2).as_numpy_iterator())
    assert len(elements) == 2
    for element in elements:
        (inputs, hints, lengths), outputs = twin.next(3)
        expected = {
            "inputs": {point.name: np.float32(point.data) for point in inputs},
            "hints": {point.name: np.float32(point.data).swapaxes(0, 1) for point in hints},
            "outputs": {point.name: np.float32(point.data) for point in outputs},
            "lengths": lengths,
            "mask": tf.sequence_mask(lengths, len(hints[0].data)).numpy(),
        }
        np.testing.assert_equal(element, expected)


def test_a_fixed_set_is_read_once_in_order_at_each_epoch():
    sampler, _ = build_sampler("quicksort", 7, 5, seed=0)
    dataset = sampler.dataset(3)
    assert len(dataset) == 3
    for _ in range(2):
        answers = [element["outputs"]["pred"] for element in dataset]
        assert [len(answer) for answer in answers] == [3, 3, 1]
        np.testing.assert_array_equal(np.concatenate(answers), sampler.next().outputs[0].data)


def test_time_major_keeps_the_samplers_layout():
    sampler, _ = build_sampler("quicksort", 4, 6, seed=0)
    (element,) = sampler.dataset(4, time_major=True).as_numpy_iterator()
    hints = {point.name: point.data for point in sampler.next().features.hints}
    np.testing.assert_equal(element["hints"], hints)
    np.testing.assert_array_equal(element["mask"], hints["j"].any(axis=-1))


def test_node_axes_are_static_and_pointers_are_integers():
    spec = build_sampler("bfs", -1, 5)[0].dataset(2).element_spec
    assert spec["inputs"]["A"] == tf.TensorSpec((None, 5, 5), tf.float32)
    assert spec["hints"]["pi_h"] == tf.TensorSpec((None, None, 5), tf.int32)
    assert spec["mask"] == tf.TensorSpec((None, None), tf.bool)
