import numpy as np

from tfops.llvm.optimize.experience import Experience
from tfops.llvm.optimize.settings import Learning


def examples(costs, rounds, callee_sizes, anchored):
    experience = Experience(
        np.zeros((len(costs), 2), np.int64),
        np.array(costs, np.float32),
        np.array(rounds, np.int32),
        np.arange(len(costs), dtype=np.uint64),
        np.zeros((len(anchored), 2), np.int64),
    )
    settings = Learning(most_bytes=1000, anchor=0.5, ageing=0.5)
    return experience.examples(np.array(anchored), np.array(callee_sizes), settings)


def test_a_label_weighs_its_capped_bytes_and_fades_with_age():
    _, targets, weights = examples([-40, 5000, 60], [0, 1, 2], [5], [0.9])
    np.testing.assert_allclose(targets, [1, 0, 0, 0.9])
    np.testing.assert_allclose(weights, [40 / 4, 1000 / 2, 60, 570 / 2])


def test_unlabelled_choices_weigh_more_for_large_callees_and_less_for_refusals():
    _, targets, weights = examples([], [], [0, 500, 9000, 500], [0.9, 0.9, 0.9, 0.1])
    np.testing.assert_allclose(targets, [0.9, 0.9, 0.9, 0.1], rtol=1e-6)
    np.testing.assert_allclose(weights, np.array([5, 500, 1000, 50]) / 1555)
