import shutil
import subprocess
import sys

import numpy as np
import pytest

from tfops.training import runs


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
    code = f"from tfops import runs; runs.Run({str(tmp_path)!r}, 'toy').__enter__()"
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
        patch.setattr(runs, "VERSION", 2)
        start(tmp_path)
    with pytest.raises(ValueError, match="version 2, and this tfops reads up to 1"):
        runs.read_checkpoint(tmp_path)


def test_a_version_1_run_still_resumes(tmp_path, testdata):
    shutil.copytree(testdata / "runs/v1", tmp_path / "run")
    with runs.Run(tmp_path / "run", "toy", {"seed": 0}) as run:
        assert run.checkpoint.arrays["weights"].tolist() == [1.0, 2.0]
        assert run.curve == [{"step": 1, "reward": 0.5}]
