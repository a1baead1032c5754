import subprocess
import sys

import numpy as np
import pytest

from tfops.clrs import specs, tasks
from tfops.clrs.samplers import build_sampler

every_task = pytest.mark.parametrize("name", specs.CLRS_30_ALGS)


def probes(batch):
    return [*batch.features.inputs, *batch.features.hints, *batch.outputs]


def sample(batch, index):
    """One sample's values, without padding."""
    inputs, hints, lengths = batch.features
    values = [point.data[index] for point in (*inputs, *batch.outputs)]
    values += [point.data[: lengths[index], index] for point in hints]
    return [value.tolist() for value in values]


def test_bfs_has_four_inputs_and_one_output():
    features, outputs = build_sampler("bfs", 7, 3)[0].next()
    assert isinstance(features.inputs, list)
    shapes = [(point.name, point.data.shape) for point in (*features.inputs, *outputs)]
    assert shapes == [
        ("pos", (7, 3)),
        ("s", (7, 3)),
        ("A", (7, 3, 3)),
        ("adj", (7, 3, 3)),
        ("pi", (7, 3)),
    ]


@pytest.mark.parametrize(
    ("name", "parts"), [("bfs", [10]), ("kmp_matcher", [8, 2]), ("lcs_length", [5, 5])]
)
def test_pos_counts_each_part_from_zero(name, parts):
    (pos,) = [p for p in build_sampler(name, 2, 10)[0].next().features.inputs if p.name == "pos"]
    assert pos.data.tolist() == [[i / n for n in parts for i in range(n)]] * 2


@every_task
@pytest.mark.parametrize("num_samples", [6, -1])
def test_one_seed_gives_the_same_batches_whatever_the_global_seed(name, num_samples):
    def batches(seed, global_seed):
        np.random.seed(global_seed)
        sampler, _ = build_sampler(name, num_samples, 8, seed)
        return [probes(sampler.next(3)) for _ in range(2)]

    assert batches(0, global_seed=1) == batches(0, global_seed=2) != batches(1, global_seed=1)


def test_samplers_without_a_seed_differ_under_one_global_seed():
    def batch():
        np.random.seed(0)
        return probes(build_sampler("minimum", 2, 8)[0].next())

    assert batch() != batch()


@every_task
@pytest.mark.parametrize("extra_nodes", [0, 9])
def test_a_sample_does_not_depend_on_its_batch(name, extra_nodes):
    length = tasks.find(name).min_length + extra_nodes
    together = build_sampler(name, 8, length, seed=3, p=(0.1, 0.6))[0].next()
    alone, _ = build_sampler(name, -1, length, seed=3, p=(0.1, 0.6))
    for index in range(8):
        assert sample(alone.next(1), 0) == sample(together, index)


@every_task
def test_hints_are_valid_up_to_each_length_and_zero_after(name):
    sampler, spec = build_sampler(name, -1, 9, seed=0)
    sampler.next(20)
    batch = sampler.next(3)
    assert [(p.name, (p.location, p.type_)) for p in batch.features.hints] == [
        (probe, kind[1:]) for probe, kind in spec.items() if kind[0] == specs.Stage.HINT
    ]
    for hint in batch.features.hints:
        live = np.arange(len(hint.data))[:, None] < batch.features.lengths
        assert not hint.data[~live].any()
        if hint.type_ in (specs.Type.MASK_ONE, specs.Type.CATEGORICAL):
            assert (np.abs(hint.data[live]).sum(axis=-1) == 1).all()


def test_a_batch_of_a_fixed_set_holds_samples_of_that_set():
    sampler, _ = build_sampler("quicksort", 10, 6, seed=0)
    everything = [sample(sampler.next(), index) for index in range(10)]
    batch = sampler.next(5)
    assert all(sample(batch, index) in everything for index in range(5))


@every_task
def test_changing_a_batch_leaves_the_sampler_alone(name):
    sampler, spec = build_sampler(name, 3, 5, seed=0)
    batch = sampler.next()
    for point in probes(batch):
        point.data += 1
    batch.features.lengths[:] = 0
    spec.clear()
    assert probes(sampler.next()) == probes(build_sampler(name, 3, 5, seed=0)[0].next())


@pytest.mark.parametrize("track", [True, False])
def test_on_the_fly_hints_are_padded_to_the_longest_so_far_if_asked(track):
    sampler, _ = build_sampler("quicksort", -1, 12, seed=0, track_max_steps=track)
    batches = [sampler.next(2).features for _ in range(10)]
    longest = [batch.lengths.max() for batch in batches]
    assert longest != sorted(longest)
    expected = np.maximum.accumulate(longest).tolist() if track else longest
    assert [len(batch.hints[0].data) for batch in batches] == expected


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="Received 'Djikstra'. Did you mean 'dijkstra'") as error:
        build_sampler("Djikstra", 1, 8)
    assert all(name in str(error.value) for name in specs.CLRS_30_ALGS)


@every_task
def test_a_length_below_the_minimum_gives_the_minimum(name):
    least = tasks.find(name).min_length
    with pytest.raises(ValueError, match=f"at least {least} for {name}. Received {least - 1}"):
        build_sampler(name, -1, least - 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 8.5}, "`length` must be an integer of at least 3"),
        ({"num_samples": 0}, "at least 1, or -1 to sample on the fly. Received 0"),
        ({"num_samples": -2}, "or -1 to sample on the fly. Received -2"),
        ({"p": 1.5}, "`p` must be one or more numbers from 0 to 1. Received 1.5"),
        ({"p": "half"}, "`p` must be"),
        ({"p": ()}, "`p` must be"),
        ({"length_needle": 0}, "`length_needle` must be a nonzero integer"),
        ({"length_needle": -4}, "at least 9 for length_needle=-4. Received 8"),
        ({"length": 10**9}, "must fit in this machine's .* GB of memory"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_sampler(**{"name": "kmp_matcher", "num_samples": 2, "length": 8} | arguments)


@pytest.mark.parametrize(
    ("num_samples", "batch_size", "message"),
    [
        (-1, None, "at least 1. Received None"),
        (4, 0, "at least 1. Received 0"),
        (4, 5, "at most `num_samples`, which is 4. Received 5"),
    ],
)
def test_bad_batch_sizes_are_named(num_samples, batch_size, message):
    with pytest.raises(ValueError, match=f"`batch_size` must be .*{message}"):
        build_sampler("bfs", num_samples, 4)[0].next(batch_size)


def test_sampling_needs_no_tensorflow():
    code = (
        "import sys; from tfops.clrs import samplers;"
        "samplers.build_sampler('dfs', 2, 4)[0].next(); sys.exit('tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
