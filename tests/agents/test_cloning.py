import numpy as np
import pandas as pd
import pytest

from tfops import agents, data, layers, runtime, vocab
from tfops.agents import decisions, networks, traces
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


@pytest.mark.parametrize("source", [str, pd.read_csv, lambda file: pd.read_csv(file, chunksize=2)])
def test_named_episodes_an_empty_slot_and_excluded_text_are_read(tmp_path, source):
    file = tmp_path / "rows.csv"
    file.write_text("episode,host,x[0],x[1],go\nmon,a,1,,0\nmon,b,2,,0\ntue,c,3,,1\n")
    read = traces.read(source(file), traces.Roles("go", exclude=["host"], episode="episode"))
    assert read.episodes.tolist() == ["mon", "mon", "tue"] and list(read.features) == ["x"]
    np.testing.assert_array_equal(read.features["x"], [[1, np.nan], [2, np.nan], [3, np.nan]])


def test_an_empty_slot_does_not_turn_text_into_a_feature(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("host,x[0],x[1],day,go\na,1,,20240301,0\nb,2,,20240302,1\n")
    with pytest.warns(UserWarning, match="Skipped column 'host'"):
        read = traces.read(file, traces.Roles("go"))
    assert sorted(read.features) == ["day", "x"]
    assert read.features["day"].tolist() == [20240301, 20240302]


def test_a_mask_of_words_is_refused_and_not_skipped(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("x,action_mask[0],action_mask[1],go\n1,yes,no,0\n2,no,yes,1\n")
    with pytest.raises(ValueError, match=r"'action_mask\[0\]'.*'yes'"):
        agents.clone(file, tmp_path / "run", action="go")


def test_trace_files_give_a_row_for_each_step(tmp_path):
    episodes = [
        {"x": [1, 2], "go": [0, 1], "reward": [0.5, 0.5]},
        {"x": [3], "go": [1], "reward": [0.0]},
    ]
    data.write_episodes(tmp_path / "a.tfrecord", episodes)
    read = traces.read(tmp_path, traces.Roles("go", ignore=["reward"], episode="episode"))
    assert {name: values.tolist() for name, values in read.features.items()} == {"x": [1, 2, 3]}
    assert (read.actions.tolist(), read.episodes.tolist()) == ([0, 1, 1], [0, 0, 1])


@pytest.mark.parametrize("action", ["inlining_decision", "inlining_default"])
def test_the_compilers_answer_is_no_input_and_any_other_copy_is_named(action, tmp_path, caplog):
    go = np.arange(100) % 2
    columns = {"inlining_decision": go, "inlining_default": go, "x": go + 1, "hint": go}
    result = agents.clone(columns, tmp_path, action=action, epochs=1, export=False)
    assert list(result.policy.time_step_spec.observation) == ["hint", "x"]
    assert "'hint' equals the action in every row" in caplog.text


@pytest.mark.parametrize("form", ["records", "column"])
def test_validation_keeps_back_whole_episodes(form, tmp_path):
    """Only an episode's ID tells its action, so rows of a known episode would all be right."""
    ids, answers = np.arange(200).repeat(10), np.random.default_rng(0).integers(2, size=200)
    given = {"id": ids, "go": answers[ids], "episode": ids}
    if form == "records":
        given = tmp_path / "runs.tfrecord"
        data.write_episodes(given, [{"id": [n] * 10, "go": [answers[n]] * 10} for n in range(200)])
    result = agents.clone(
        given, tmp_path / "run", action="go", ops={"id": layers.Category(range(200))}, epochs=3,
        batch_size=32, export=False,
    )  # fmt: skip
    assert result.curve[-1]["loss"] < 0.05 and result.score < 0.8
    assert list(result.policy.time_step_spec.observation) == ["id"]


@pytest.mark.parametrize(
    ("lengths", "kept"), [([20], [18, 19]), ([18, 2], [18, 19]), ([9, 11], range(9))]
)
def test_a_split_leaves_most_rows_to_train_on_however_long_the_episodes(lengths, kept):
    rows = np.arange(20)
    given = decisions.Decisions({"x": rows}, rows, np.repeat(range(len(lengths)), lengths))
    assert given.split(0.1, seed=0)[1].actions.tolist() == list(kept)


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
        ({"s[0]": [1, 1], "s[2]": [1, 1]}, {}, r"have 's\[2\]' but no column 's\[1\]'"),
        ({}, {"episode": "run"}, "`episode` names 'run'"),
        ({}, {"network": "wide"}, "`network` must be one of 'flat', 'shared'"),
        ({}, {"network": "shared"}, "A shared scorer needs"),
        ({}, {"network": lambda x: 3}, "`network` must call Keras layers"),
        ({"x": [np.nan, 1]}, {"encoding": "raw"}, "'x' has values that are missing"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(columns, settings, message, tmp_path):
    traces = {"x": [1, 2], "go": [0, 1], **columns}
    with pytest.raises(ValueError, match=message):
        agents.clone(traces, tmp_path / "run", **{"action": "go", **settings})
    assert not (tmp_path / "run").exists()
