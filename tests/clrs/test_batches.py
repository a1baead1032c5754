import numpy as np
import pytest

from tfops.clrs import samplers, specs
from tfops.clrs.probing import DataPoint, Features, Feedback
from tfops.clrs.specs import Location, Stage, Type


def point(name, data):
    return DataPoint(name, Location.NODE, Type.SCALAR, np.array(data))


def test_the_dm_clrs_names_are_aliases():
    assert (samplers._batch_io, samplers._batch_hints) == (samplers.batch_io, samplers.batch_hints)


def test_batch_io_joins_along_the_batch_axis():
    first = [point("x", [[1, 2]]), point("y", [3])]
    second = [point("x", [[4, 5], [6, 7]]), point("y", [8, 9])]
    joined = samplers.batch_io([first, second])
    assert joined == [point("x", [[1, 2], [4, 5], [6, 7]]), point("y", [3, 8, 9])]
    assert first[0] == point("x", [[1, 2]])


@pytest.mark.parametrize(("min_steps", "steps"), [(0, 2), (1, 2), (4, 4)])
def test_batch_hints_pads_to_the_longest_sample_or_min_steps(min_steps, steps):
    samples = [[point("x", [[[1, 2]], [[3, 4]]])], [point("x", [[[5, 6]]])]]
    hints, lengths = samplers.batch_hints(samples, min_steps)
    padding = [[[0, 0], [0, 0]]] * (steps - 2)
    assert hints == [point("x", [[[1, 2], [5, 6]], [[3, 4], [0, 0]], *padding])]
    assert lengths.tolist() == [2, 1]


def test_single_samples_join_to_the_samplers_own_batch():
    alone, _ = samplers.build_sampler("bridges", -1, 8, seed=0, track_max_steps=False)
    singles = [alone.next(1).features for _ in range(5)]
    together = samplers.build_sampler("bridges", 5, 8, seed=0)[0].next().features
    hints, lengths = samplers.batch_hints([single.hints for single in singles], 0)
    assert samplers.batch_io([single.inputs for single in singles]) == together.inputs
    assert (hints, lengths.tolist()) == (together.hints, together.lengths.tolist())


@pytest.mark.parametrize("join", [samplers.batch_io, samplers.batch_hints])
@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "at least one sample"),
        ([[point("x", [[1]])], [point("y", [[1]])]], r"\['x'\]. Received \['y'\] in sample 1"),
        ([[point("x", [[[1]]])], [point("x", [[[1, 2]]])]], r"'x' must .* \(1, 1, 2\)"),
        ([[point("x", 1)]], "'x' must have its batch on axis"),
    ],
)
def test_samples_that_do_not_fit_together_are_named(join, samples, message):
    with pytest.raises(ValueError, match=message):
        join(samples)


def test_hints_of_one_sample_must_have_one_length():
    with pytest.raises(ValueError, match=r"\[1\] steps of 'x' and \[2\] of 'y'"):
        samplers.batch_hints([[point("x", [[1]]), point("y", [[1], [2]])]], 0)


@pytest.mark.parametrize(
    ("name", "length", "parts"),
    [("bfs", 10, [10]), ("kmp_matcher", 10, [8, 2]), ("lcs_length", 2, [1, 1])],
)
@pytest.mark.parametrize("make_rng", [np.random.RandomState, np.random.default_rng])
def test_random_pos_is_sorted_in_each_part_and_nothing_else_changes(name, length, parts, make_rng):
    sampler, spec = samplers.build_sampler(name, 6, length, seed=0)
    batch, index = sampler.next(), list(spec).index("pos")
    (changed,) = samplers.process_random_pos(iter([batch]), make_rng(1))
    drawn = np.split(make_rng(1).uniform(size=(6, length)), np.cumsum(parts), axis=1)
    expected = sampler.next()
    assert batch.features.inputs == expected.features.inputs
    expected.features.inputs[index].data = np.hstack([np.sort(part) for part in drawn])
    assert (changed.features[:2], changed.outputs) == (expected.features[:2], expected.outputs)
    assert changed.features.lengths.tolist() == expected.features.lengths.tolist()


def settled(enforce):
    # The order is 1, 2, 0.
    pred = DataPoint("pred", Location.NODE, Type.SHOULD_BE_PERMUTATION, np.array([[2, 1, 1]]))
    batches = [Feedback(Features([], [], np.array([1])), [pred])]
    spec, (batch,) = samplers.process_permutations(specs.SPECS["heapsort"], batches, enforce)
    assert [(name, *kind) for name, kind in spec.items() if kind[0] == Stage.OUTPUT] == [
        (output.name, Stage.OUTPUT, output.location, output.type_) for output in batch.outputs
    ]
    return [(output.name, output.type_, output.data.tolist()) for output in batch.outputs]


def test_an_enforced_permutation_is_a_cycle_with_its_first_node_marked():
    assert settled(True) == [
        ("pred", Type.PERMUTATION_POINTER, [[[0, 0, 1], [1, 0, 0], [0, 1, 0]]]),
        ("pred_mask", Type.MASK_ONE, [[0, 1, 0]]),
    ]


def test_an_unenforced_permutation_is_a_plain_pointer():
    assert settled(False) == [("pred", Type.POINTER, [[2, 1, 1]])]
