import re

from tfops import runtime


def test_the_demo_learns_clangs_decisions_and_every_runtime_agrees(tfops_cli, tmp_path):
    run = tfops_cli("demo", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    ours, raw, majority = map(float, re.findall(r"([\d.]+)%", run.stdout)[:3])
    assert ours >= 95 and ours > majority and raw > 0
    assert "action on 5,462 of 5,462" in run.stdout
    assert "SavedModel" in run.stdout and "XLA" in run.stdout
    assert not re.search("WARNING|cuda|Gym", run.stderr), run.stderr
    inputs = runtime.load(tmp_path / "tfops-demo/policy").inputs
    assert len(inputs) == 38 and "inlining_default" not in inputs


def test_an_output_that_is_a_file_is_refused_at_once(tfops_cli, tmp_path):
    (tmp_path / "taken").write_text("mine")
    run = tfops_cli("demo", "--out", tmp_path / "taken")
    assert run.returncode == 1 and run.stderr.count("\n") == 1 and "must be a folder" in run.stderr
    assert (tmp_path / "taken").read_text() == "mine"
