import collections

import numpy as np
import pytest
import tensorflow as tf

from tfops import data
from tfops.data import blocks


@pytest.fixture
def trace(tmp_path):
    episodes = [
        {"x": [1, 2, 3], "v": np.full((3, 2), 0.5), "act": [1, 0, 1], "reward": [0.5] * 3},
        {"x": [4], "v": np.full((1, 2), 1.5), "act": [1], "reward": [2.0]},
        {"x": [5, 6], "v": np.full((2, 2), 2.5), "act": [0, 1], "reward": [-1.0] * 2},
    ]
    data.write_episodes(tmp_path / "a.tfrecord", episodes)
    return tmp_path / "a.tfrecord"


@pytest.fixture(params=[1, blocks.BLOCK_BYTES], ids=["small blocks", "one block"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", request.param)


def column(dataset, name):
    return [batch[name].numpy().tolist() for batch in dataset]


def test_a_dataset_gives_the_same_batches_on_each_pass(trace, any_blocks):
    dataset = data.dataset(trace, batch_size=4)
    assert dataset.element_spec["x"] == tf.TensorSpec([None], tf.int64)
    assert dataset.element_spec["v"] == tf.TensorSpec([None, 2], tf.float32)
    assert column(dataset.repeat(2), "x") == [[1, 2, 3, 4], [5, 6]] * 2


def test_dropping_the_remainder_fixes_the_batch_axis(trace):
    dataset = data.dataset(trace, batch_size=4, drop_remainder=True)
    assert dataset.element_spec["x"].shape == [4]
    assert column(dataset, "x") == [[1, 2, 3, 4]]


def test_shuffling_is_seeded_keeps_rows_whole_and_differs_between_passes(tmp_path):
    path = tmp_path / "a.tfrecord"
    data.write_episodes(path, [{"x": np.arange(50), "y": -np.arange(50)}])
    first, second = data.dataset(path, 50, shuffle=100, seed=1).repeat(2).as_numpy_iterator()
    assert sorted(first["x"]) == list(range(50)) != first["x"].tolist() != second["x"].tolist()
    assert (first["x"] == -first["y"]).all()
    assert column(data.dataset(path, 50, shuffle=100, seed=1), "x") == [first["x"].tolist()]


def test_no_window_spans_two_episodes(trace, any_blocks):
    (batch,) = data.trajectories(trace, action="act", batch_size=8, window=2)
    assert set(batch.observation) == {"x", "v"}
    assert batch.observation["v"].shape == (4, 2, 2)
    assert batch.observation["x"].numpy().tolist() == [[1, 2], [3, 0], [4, 0], [5, 6]]
    assert batch.action.numpy().tolist() == [[1, 0], [1, 0], [1, 0], [0, 1]]
    assert batch.reward.numpy().tolist() == [[0.5, 0.5], [0.5, 0], [2, 0], [-1, -1]]
    assert batch.discount.numpy().tolist() == [[1, 1], [0, 0], [0, 0], [1, 0]]
    assert batch.is_first().numpy().tolist() == [[1, 0], [0, 0], [1, 0], [1, 0]]
    assert batch.is_last().numpy().tolist() == [[0, 0], [1, 0], [1, 0], [0, 1]]
    assert batch.is_boundary().numpy().tolist() == [[0, 0], [0, 1], [0, 1], [0, 0]]


def test_short_windows_can_be_left_out(trace, any_blocks):
    (batch,) = data.trajectories(trace, "act", window=2, pad=False, columns=["x"])
    assert {k: v.numpy().tolist() for k, v in batch.observation.items()} == {"x": [[1, 2], [5, 6]]}


def test_a_trace_needs_no_reward(trace):
    (batch,) = data.trajectories(trace, "act", reward=None, exclude=["reward"])
    assert batch.reward.numpy().tolist() == [[0]] * 6


def test_a_misspelt_action_is_refused_at_once(trace):
    with pytest.raises(ValueError, match="no column 'acts'. The nearest name is 'act'"):
        data.trajectories(trace, "acts")


def test_a_table_has_no_trajectories(tmp_path):
    (tmp_path / "a.csv").write_text("act,reward\n1,2\n")
    with pytest.raises(ValueError, match="a.csv has rows but no episodes"):
        data.trajectories(tmp_path / "a.csv", "act")


def test_a_tables_types_come_from_all_its_rows(tmp_path, any_blocks):
    path = tmp_path / "a.csv"
    path.write_text("whole,gap,late,city\n" + "1,2,3,Oslo\n" * 200 + f"{2**60 + 1},,0.5,Köln\n")
    (batch,) = data.dataset(path, 500, text=["city"]).as_numpy_iterator()
    assert batch["whole"][-1] == 2**60 + 1
    np.testing.assert_array_equal(batch["gap"][-2:], [2, np.nan])
    assert batch["late"][-2:].tolist() == [3, 0.5]
    assert batch["city"][-1].decode() == "Köln"


def test_large_integers_with_gaps_are_never_rounded(tmp_path):
    (tmp_path / "a.csv").write_text(f"id,x\n{2**53 + 1},1\n,2\n")
    with pytest.raises(ValueError, match="'id' .* 9007199254740993, which float64 would round"):
        data.dataset(tmp_path / "a.csv")
    assert column(data.dataset(tmp_path / "a.csv", fill=-1), "id") == [[2**53 + 1, -1]]


@pytest.mark.parametrize("size", [0, -1, 2.5, None])
def test_the_batch_size_must_be_positive(trace, size):
    with pytest.raises(ValueError, match="`batch_size` must be a whole number, 1 or more"):
        data.dataset(trace, size)


def test_passes_may_be_abandoned_or_run_side_by_side(trace):
    dataset = data.dataset(trace, batch_size=1)
    for _ in range(20):
        assert column(dataset.take(1), "x") == [[1]]
    pairs = [(a["x"][0], b["x"][0]) for a, b in zip(dataset, dataset.skip(1), strict=False)]
    assert pairs == [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6)]


Pair = collections.namedtuple("Pair", "b a")


@pytest.mark.parametrize("sizes", [[23], [3, 20], [1] * 23, [0, 2, 9, 12, 0]])
@pytest.mark.parametrize("drop", [False, True])
def test_parts_of_any_size_become_even_batches(sizes, drop):
    parts = np.split(np.arange(23), np.cumsum(sizes)[:-1])
    batches = [batch.numpy().tolist() for batch in data.from_batches(parts, 2, drop_remainder=drop)]
    assert batches == [[i, i + 1] for i in range(0, 22, 2)] + [[22]] * (not drop)


def test_our_iterator_on_tensorflows_private_names_equals_the_stock_one():
    x = np.arange(5)
    batch = ({"z": x, "a": {"s": x.astype(str)}}, Pair(x * 0.5, np.ones((5, 2))))
    ours = data.from_batches([batch], 2, rows=5)
    assert len(ours) == 3 and isinstance(iter(ours), tf.data.Iterator)
    for mine, stock in zip(ours, ours.take(9), strict=True):
        assert repr(tf.nest.flatten(mine)) == repr(tf.nest.flatten(stock))
        tf.nest.assert_same_structure(mine, stock)
    assert tf.function(lambda steps: next(steps)[0]["z"])(iter(ours)).numpy().tolist() == [0, 1]
    assert tf.function(lambda: next(iter(ours))[0]["z"])().numpy().tolist() == [0, 1]
    optional = iter(ours).get_next_as_optional()
    assert optional.get_value()[1].b.numpy().tolist() == [0, 0.5]
