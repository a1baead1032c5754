import json
import shutil
import subprocess

import gin
import numpy as np
import pytest
from click.testing import CliRunner

from tests.llvm import programs
from tests.llvm.optimize import sources
from tfops import data, runtime, vocab
from tfops.cli.main import main
from tfops.llvm import advisors, corpus, evaluation, sizes
from tfops.llvm.wrapper.driver import SHIPPED
from tfops.training import runs

pytestmark = pytest.mark.clang

SMALL = ["--gin-binding", "Learning.steps = 300", "--gin-binding", "Learning.hidden = (16,)"]


def module(name, seed):
    source = sources.single_use_templates(seed) + sources.many_uses(seed)
    built = programs.module(source, "-fPIC", name="a.cc")
    return corpus.LoadedModuleSpec(name, built.loaded_ir, None, built.orig_options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optimize")
    corpus.write(folder / "corpus", [module(n, s) for s, n in enumerate(["a/1", "a/2", "b/1"])])
    return folder


def optimize(folder, out, *options, settings=("--projects", *SMALL), verify=False):
    """The export's check takes a third of a run's time, so few runs pay for it."""
    from tfops.agents import PolicySaver

    workers = () if "--scheduler" in options else ("-j", 1)
    arguments = ["optimize", folder / "corpus", "--out", folder / out, *workers]
    with pytest.MonkeyPatch.context() as patch:
        if not verify:
            save = PolicySaver.save
            patch.setattr(PolicySaver, "save", lambda self, to, data: save(self, to, verify=False))
        try:
            return CliRunner().invoke(main, [*map(str, [*arguments, *settings, *options])])
        finally:
            gin.clear_config()


@pytest.fixture(scope="module")
def first(folder):
    """Only the clone, and then a resume for two rounds of flips."""
    clone = optimize(folder, "run", "--rounds", 0, "--json")
    return clone, optimize(folder, "run", "--rounds", 2, "--json", verify=True)


def test_a_policy_that_does_not_beat_clang_is_announced(first):
    assert first[0].exit_code == 0, first[0].output
    assert "did not beat -Oz on validation" in first[0].stderr
    assert json.loads(first[0].stdout)["beats_baseline"] is False


def test_the_export_inlines_single_uses_and_leaves_large_shared_callees(folder, first):
    summary = json.loads(first[1].stdout)
    assert summary["held_out"] and summary["beats_baseline"] and "Warning" not in first[1].stderr
    advisor, _ = advisors.load(folder / "run/policy")
    unseen = evaluation.evaluate([module("c/1", 9)], advisor).total
    # Each of twelve helpers takes an unwind entry of at least 20 + 8 bytes with it.
    assert unseen.growth < -12 * 28


def test_the_reported_size_is_the_exported_policys_own(folder, first):
    advisor, _ = advisors.load(folder / "run/policy")
    measured, summary = (
        evaluation.evaluate([module("b/1", 2)], advisor),
        json.loads(first[1].stdout),
    )
    assert summary["policy_bytes"] == measured.total.policy.total
    assert summary["baseline_bytes"] == measured.total.baseline.total


def test_each_stage_leaves_its_files_and_validation_is_not_among_the_traces(folder, first):
    episodes = list(data.episodes(folder / "run/traces.tfrecord.gz"))
    assert [len(episode["inlining_decision"]) for episode in episodes] == [12 + 4 * 4] * 2
    assert vocab.load(folder / "run/vocab")["callee_users"].count == 56
    assert [row["round"] for row in runs.read_curve(folder / "run")] == [0, 1, 2]
    assert (folder / "run/policy/model.tflite").exists()


def test_a_resumed_run_equals_an_unbroken_one_on_a_dask_cluster(folder, first, cluster):
    assert optimize(folder, "whole", "--rounds", 2, "--scheduler", cluster.address).exit_code == 0
    resumed, whole = (runs.read_checkpoint(folder / name).arrays for name in ("run", "whole"))
    np.testing.assert_array_equal(resumed["parameters"], whole["parameters"])


@pytest.mark.parametrize(
    "method, binding", [("es", "Gradient.directions = 2"), ("ppo", "train_ppo.min_steps = 28")]
)
def test_es_and_ppo_improve_through_gin(folder, method, binding, cluster):
    options = ["--gin-file", f"optimize_{method}", "--gin-binding", binding, "--rounds", 1]
    run = optimize(folder, method, *options, "--scheduler", cluster.address, "--json")
    assert run.exit_code == 0, run.output
    summary = json.loads(run.stdout)
    assert summary["round"] == 1 and summary["policy_bytes"] <= summary["baseline_bytes"]
    assert runs.read_checkpoint(folder / method / method).kind == method


def refine(folder, out, *options, verify=False):
    """With nothing held out, and the network's shape left alone."""
    return optimize(folder, out, "--json", *options, settings=SMALL[:2], verify=verify)


def test_a_users_own_project_starts_from_the_shipped_policy_and_never_ends_above_it(folder):
    shipped = evaluation.evaluate(corpus.Corpus(folder / "corpus"), advisors.load(SHIPPED)[0]).total
    run = refine(folder, "own", "--rounds", 2, verify=True)
    assert run.exit_code == 0, run.output
    curve, summary = runs.read_curve(folder / "own"), json.loads(run.stdout)
    gain = 100 * (1 - shipped.policy.total / shipped.baseline.total)
    assert curve[0]["percent_smaller"] == pytest.approx(gain)
    assert curve[1]["labels"] > 0 and summary["policy_bytes"] <= shipped.policy.total


def test_a_run_refines_its_own_copy_of_any_exported_policy(folder, first):
    shutil.copytree(folder / "run/policy", folder / "earlier")
    start = ["--gin-binding", f"Learning.start = {str(folder / 'earlier')!r}"]
    assert refine(folder, "again", "--rounds", 0, *start).exit_code == 0
    kept = runtime.load(folder / "again/policy").parameters
    np.testing.assert_array_equal(kept, runtime.load(folder / "earlier").parameters)
    shutil.rmtree(folder / "earlier")
    resumed = refine(folder, "again", "--rounds", 1, *start)
    assert resumed.exit_code == 0 and json.loads(resumed.stdout)["round"] == 1


def test_a_thinlto_corpus_trains_a_policy_for_back_ends_that_the_users_link_scores(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        source = sources.single_use_templates(seed)
        programs.build(tmp_path, f"{seed}.cc", source, "-fPIC", "-flto=thin")
    link = "clang-22 -Oz -flto=thin -fuse-ld=lld -shared -nostdlib 0.o 1.o -o out.so"
    kept = "-Wl,--save-temps=import,--thinlto-emit-index-files"
    subprocess.run([*link.split(), kept], check=True)
    plain = sizes.section_bytes("out.so").total
    assert CliRunner().invoke(main, ["corpus", ".", "--out", "corpus"]).exit_code == 0
    run = optimize(tmp_path, "run", "--rounds", 1, "--link", link, "--json", settings=SMALL)
    assert run.exit_code == 0, run.output
    assert advisors.load("run")[1].name == "inlining_in_backends"
    monkeypatch.setenv("TFOPS_POLICY", str(tmp_path / "run"))
    subprocess.run(link.replace("clang-22", "tfops-cc").split(), check=True)
    summary, built = json.loads(run.stdout), sizes.section_bytes("out.so").total
    assert (summary["baseline_bytes"], summary["policy_bytes"]) == (plain, built)
    assert summary["labels"] > 0


def test_other_settings_cannot_resume_a_run(folder, first):
    before = runtime.load(folder / "run/policy").parameters
    run = optimize(folder, "run", "--rounds", 3, "--seed", 5)
    assert run.exit_code == 1 and "`seed` was 0 and is now 5" in run.stderr
    np.testing.assert_array_equal(runtime.load(folder / "run/policy").parameters, before)


def test_a_run_of_format_1_resumes_with_its_labels_and_its_best_policy(tmp_path, testdata):
    shutil.unpack_archive(testdata / "optimize/run-v1.tar.gz", tmp_path)
    before = runs.read_checkpoint(tmp_path / "run").arrays
    run = optimize(tmp_path, "run", "--rounds", 2, "--json")
    assert run.exit_code == 0, run.output
    assert [row["round"] for row in runs.read_curve(tmp_path / "run")] == [0, 1, 2]
    assert json.loads(run.stdout)["policy_bytes"] <= 2975  # Its result.json after round 1.
    assert set(before["keys"]) <= set(runs.read_checkpoint(tmp_path / "run").arrays["keys"])


def test_a_run_with_other_features_than_the_compilers_cannot_resume(tmp_path, testdata):
    shutil.unpack_archive(testdata / "optimize/run-v1.tar.gz", tmp_path)
    with np.load(tmp_path / "run/checkpoint.npz") as stored:
        entries = dict(stored)
    header = json.loads(entries["header.json"].tobytes())
    header["state"]["names"].reverse()
    entries["header.json"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "run/checkpoint.npz", **entries)
    run = optimize(tmp_path, "run", "--rounds", 2)
    assert run.exit_code == 1 and "They differ in their order" in run.stderr


def test_a_corpus_without_decisions_says_why(tmp_path):
    corpus.write(tmp_path / "corpus", [programs.module(programs.CALLS, "-O0")])
    run = optimize(tmp_path, "run")
    assert run.exit_code == 1 and "Was it built with -Oz?" in run.stderr
