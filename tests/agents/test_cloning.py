import numpy as np
import pytest

from tfops import agents, data, runtime, vocab
from tfops.agents import decisions, networks
from tfops.training import runs


def test_the_export_copies_the_teacher_and_obeys_the_mask(cloned):
    policy = runtime.load(cloned.directory)
    assert list(policy.inputs) == ["open", "size"]
    assert policy({"size": [20, 150, 280], "open": np.ones((3, 3), int)}).tolist() == [0, 1, 2]
    assert policy({"size": 20, "open": [0, 0, 1]}) == 2


def test_the_run_keeps_its_curve_vocabulary_and_summaries(cloned):
    folder = cloned.directory.parent
    curve = runs.read_curve(folder)
    assert [row["epoch"] for row in curve] == [1, 2, 3, 4, 5, 6, 7, 8]
    assert cloned.score == max(row["validation_agreement"] for row in curve) > 0.97
    assert vocab.load(folder / "vocab")["size"].count == 1800
    assert (folder / "curve.png").exists() and any((folder / "tensorboard").iterdir())


def test_an_interrupted_run_ends_as_an_unbroken_one(cloned, door_traces, door_settings, tmp_path):
    def interrupt(epoch, epochs, row):
        if epoch == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agents.clone(door_traces, tmp_path, **door_settings, progress=interrupt)
    other = {**door_traces, "size": door_traces["size"] + 1}
    with pytest.raises(ValueError, match="other settings.*`traces`"):
        agents.clone(other, tmp_path, **door_settings)
    resumed = agents.clone(door_traces, tmp_path, **door_settings, export=False)
    assert resumed.curve == cloned.curve
    np.testing.assert_array_equal(*(networks.get_parameters(r.policy) for r in (resumed, cloned)))


def test_a_table_with_gaps_and_negative_labels_is_cloned(tmp_path):
    rows = [f"{n if n % 10 else ''};{-1 if n < 50 else 1}" for n in range(100)]
    (tmp_path / "rows.csv").write_text("\n".join(["age;label", *rows]))
    (tmp_path / "check.csv").write_text("label,age\n-1,5\n1,95\n1,15\n1,85\n")
    result = agents.clone(
        tmp_path / "rows.csv", tmp_path / "run", action="label", hidden=8, batch_size=10, epochs=1,
        validation_traces=tmp_path / "check.csv", learning_rate=0.1, export=False,
    )  # fmt: skip
    assert (result.score, result.directory) == (0.75, None)


def test_trace_files_give_a_row_for_each_step(tmp_path):
    episodes = [
        {"x": [1, 2], "go": [0, 1], "reward": [0.5, 0.5]},
        {"x": [3], "go": [1], "reward": [0.0]},
    ]
    data.write_episodes(tmp_path / "a.tfrecord", episodes)
    read = decisions.read(tmp_path, "go")
    assert {name: values.tolist() for name, values in read.features.items()} == {"x": [1, 2, 3]}
    assert read.actions.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"action": "goo"}, "`action` names 'goo'.*nearest is 'go'"),
        ({}, {"exclude": ["y"]}, "`exclude` names 'y'"),
        ({}, {"exclude": "x"}, "no feature besides the action"),
        ({}, {"epochs": 0}, "`epochs` must be a whole number, 1 or more. Received 0"),
        ({}, {"learning_rate": "0.1"}, "`learning_rate` must be a number above 0"),
        ({}, {"validation_traces": {"z": [1], "go": [1]}}, "names 'x'"),
        ({"go": [0, 2]}, {"num_actions": 2}, "'go' must be from 0 to 1. Received 2"),
        ({"go": [0, 0.5]}, {}, "'go' must hold whole numbers.*Received 0.5"),
        ({"go": [0, 10**12]}, {}, "below 65,536"),
        ({"x": [1]}, {}, "'x' must have a row for each of 2 actions"),
        ({"x": ["a", "b"]}, {}, "'x' must hold a number"),
        ({"x": [], "go": []}, {}, "no decisions"),
        ({"m": [[1, 0], [1, 0]]}, {"mask": "m"}, "'go' is 1 in row 2, where the mask 'm' forbids"),
        ({"x": [np.nan, 1]}, {"encoding": "raw"}, "'x' has values that are missing"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(columns, settings, message, tmp_path):
    traces = {"x": [1, 2], "go": [0, 1], **columns}
    with pytest.raises(ValueError, match=message):
        agents.clone(traces, tmp_path / "run", **{"action": "go", **settings})
    assert not (tmp_path / "run").exists()
