import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tfops.training import checkpoints, runs


def start(folder, **settings):
    with runs.Run(folder, "toy", settings) as run:
        run.log(step=1, reward=np.float32(0.5))
        run.save({"step": np.int64(1)}, {"weights": np.array([1.0, 2.0], np.float32)})


def test_a_resume_gives_back_the_last_save_and_drops_later_rows(tmp_path):
    start(tmp_path, hidden=(4, 2))
    with (tmp_path / "curve.jsonl").open("a") as curve:
        curve.write('{"step": 2}\n{"ste')
    with runs.Run(tmp_path, "toy", {"hidden": (4, 2)}) as run:
        assert run.checkpoint.state == {"step": 1}
        assert run.checkpoint.arrays["weights"].tolist() == [1.0, 2.0]
        run.log(step=2, reward=float("nan"))
        assert run.plot("step", ["reward", "absent"]).read_bytes().startswith(b"\x89PNG")
    assert runs.read_curve(tmp_path) == [{"step": 1, "reward": 0.5}, {"step": 2, "reward": None}]


@pytest.mark.parametrize(
    ("kind", "seed", "message"),
    [("toy", 1, "`seed` was 0 and is now 1"), ("es", 0, "`method` was toy and is now es")],
)
def test_another_run_is_refused_and_nothing_is_lost(tmp_path, kind, seed, message):
    start(tmp_path, seed=0)
    with pytest.raises(ValueError, match=message), runs.Run(tmp_path, kind, {"seed": seed}):
        pass
    assert runs.read_curve(tmp_path) == [{"step": 1, "reward": 0.5}]


def test_a_save_that_fails_leaves_the_earlier_checkpoint(tmp_path):
    start(tmp_path)
    with runs.Run(tmp_path, "toy") as run, pytest.raises(ValueError, match="pickle"):
        run.save({"step": 2}, {"weights": np.array([object()])})
    assert runs.read_checkpoint(tmp_path).state == {"step": 1}


def test_a_second_process_cannot_use_the_folder(tmp_path):
    code = f"from tfops.training import runs; runs.Run({str(tmp_path)!r}, 'toy').__enter__()"
    with runs.Run(tmp_path, "toy"):
        second = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"Another run is using {tmp_path}" in second.stderr


@pytest.mark.parametrize("keep", [0, 10, -10])
def test_a_cut_off_checkpoint_is_named(tmp_path, keep):
    start(tmp_path)
    path = tmp_path / "checkpoint.npz"
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="checkpoint.npz is damaged"):
        runs.read_checkpoint(tmp_path)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERSION", 3)
        start(tmp_path)
    with pytest.raises(ValueError, match="version 3, and this tfops reads up to 2"):
        runs.read_checkpoint(tmp_path)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_run_still_resumes(tmp_path, testdata, version):
    shutil.copytree(testdata / "runs" / version, tmp_path / "run")
    with runs.Run(tmp_path / "run", "toy", {"seed": 0}) as run:
        assert run.checkpoint.arrays["weights"].tolist() == [1.0, 2.0]
        assert run.curve == [{"step": 1, "reward": 0.5}] and run.step == 1


def flips(folder):
    """Damages the checkpoint at each byte in turn, by another bit each time."""
    path = folder / "checkpoint.npz"
    content = path.read_bytes()
    for at, byte in enumerate(content):
        path.write_bytes(content[:at] + bytes([byte ^ 1 << at % 8]) + content[at + 1 :])
        yield


def test_a_flipped_bit_anywhere_is_refused(tmp_path):
    start(tmp_path)
    for _ in flips(tmp_path):
        with pytest.raises(ValueError, match="checkpoint.npz is damaged"):
            runs.Run(tmp_path, "toy").__enter__()


def test_a_flipped_bit_in_a_version_1_checkpoint_is_refused_or_changes_nothing(tmp_path, testdata):
    shutil.copytree(testdata / "runs/v1", tmp_path, dirs_exist_ok=True)
    whole = repr(runs.read_checkpoint(tmp_path))
    for _ in flips(tmp_path):
        try:
            assert repr(runs.read_checkpoint(tmp_path)) == whole
        except ValueError as error:
            assert "checkpoint.npz is damaged" in str(error)


@pytest.mark.parametrize("earlier_run", [False, True])
@pytest.mark.parametrize("name", ["curve.jsonl", "curve.png", "checkpoint.npz", "extra.npy"])
def test_a_users_file_under_one_of_our_names_is_refused_and_kept(tmp_path, name, earlier_run):
    if earlier_run:
        start(tmp_path)
    (tmp_path / name).write_text("mine\n")
    with pytest.raises((FileExistsError, ValueError), match=name):
        runs.Run(tmp_path, "toy", files=["extra.npy"]).__enter__()
    assert (tmp_path / name).read_text() == "mine\n"


def test_a_run_that_never_saved_starts_again(tmp_path):
    for _ in range(2):
        with runs.Run(tmp_path, "toy") as run:
            run.log(step=0)
    assert runs.read_curve(tmp_path) == [{"step": 0}]


def test_the_best_policy_the_step_and_the_clock_outlive_a_resume(tmp_path):
    weights = np.zeros(1)
    with runs.Run(tmp_path, "toy") as run:
        best_steps = []
        for run.step, value in enumerate([1, 0, 2, 2, np.nan]):
            weights[0] = run.step
            run.offer(value, {"w": weights})
            best_steps.append(run.best.step)
        before = run.seconds
        run.save()
    assert best_steps == [0, 0, 2, 2, 2]
    with runs.Run(tmp_path, "toy") as run:
        assert (run.step, run.first.value, run.best.step, run.best_arrays["w"]) == (4, 1, 2, [2])
        assert run.checkpoint.seconds >= before
        run.offer(2, {}, ties=True)
        assert run.best.step == 4
        limits = [{"steps": 4}, {"minutes": 0}, {"target": 2}, {"steps": 5, "target": 3}]
        assert [runs.Budget(**each).spent(run) for each in limits] == [True, True, True, False]


def test_a_gain_within_the_noise_is_a_stall(tmp_path):
    with runs.Run(tmp_path, "toy") as run:
        run.offer(10, {}, error=3)
        assert run.stall() is None
        run.step = 7
        run.offer(20, {}, error=4)
        assert "not learning: after iteration 7" in run.stall()
        run.offer(20.1, {}, error=4)
        assert run.stall() is None


@pytest.mark.parametrize(
    ("state", "name", "value", "rank"),
    [
        ({"standing": {"step": 5, "best_score": 2.5, "best_step": 3}}, "best_weights", 2.5, 0),
        ({"step": 5, "score": 2.5, "best_step": 3, "finished": 20}, "best", 2.5, 20),
        ({"standing": {"round": 5, "policy_bytes": 900, "best_round": 3}}, "best", -900, 0),
    ],
)
def test_each_method_finds_its_best_policy_in_version_1(tmp_path, state, name, value, rank):
    header = {"version": 1, "kind": "toy", "settings": {}, "state": state, "curve_rows": 0}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "checkpoint.npz", **{f"array.{name}": [7.0], "header.json": text})
    with runs.Run(tmp_path, "toy") as run:
        assert (run.step, run.best) == (5, checkpoints.Score(value, 3, rank=rank))
        assert run.best_arrays == {"parameters": [7.0]}
