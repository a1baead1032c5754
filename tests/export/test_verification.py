"""Plants faults in a sound export, and expects each to be caught and named."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner

from tfops import export, layers
from tfops.cli.main import main

BIG = 2**24 + 1
EDGES = {"calls": list(range(0, 2000, 2)), "depth": [1, 2, 3, 5, 8], "size": [10, BIG, 2**30]}
MOVED = {**EDGES, "calls": [*range(0, 700, 2), 701, *range(702, 2000, 2)]}
SAVED_MODEL = ("saved_model.pb", "variables")


def model(edges=EDGES, before=lambda x: x, seed=1):
    inputs = {name: tf.keras.Input([], dtype="int64", name=name) for name in edges}
    encoded = layers.FeatureEncoder(edges)(before(inputs))
    start = tf.keras.initializers.GlorotUniform(seed)
    return tf.keras.Model(inputs, tf.keras.layers.Dense(2, kernel_initializer=start)(encoded))


def through_float32(x):
    rounded = tf.keras.layers.Lambda(
        lambda v: tf.cast(tf.cast(v, tf.float32), tf.int64), autocast=False
    )
    return {**x, "size": rounded(x["size"])}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Exports each variant once, unchecked."""
    root = tmp_path_factory.mktemp("variants")
    variants = {
        "sound": model,
        "moved": lambda: model(MOVED),
        "float32": lambda: model(before=through_float32),
        "swapped": lambda: model(before=lambda x: {**x, "calls": x["depth"], "depth": x["calls"]}),
        "retrained": lambda: model(seed=2),
    }

    def folder(name):
        if not (root / name).exists():
            export.save(variants[name](), root / name, verify=False)
        return root / name

    return folder


@pytest.fixture
def planted(exported, tmp_path):
    """A copy of the sound export, with some files from a variant."""

    def plant(variant="sound", *files):
        folder = shutil.copytree(exported("sound"), tmp_path / "policy")
        for file in files:
            source = exported(variant) / file
            if source.is_dir():
                shutil.copytree(source, folder / file, dirs_exist_ok=True)
            else:
                shutil.copy(source, folder / file)
        return folder

    return plant


def test_a_sound_export_passes_with_the_users_data_too(exported, tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text("calls,depth,size,label\n" + "3,4,5,yes\n" * 5000)
    report = export.verify(exported("sound"), table, model=model(), run_c=True)
    assert report.ok, str(report)
    assert list(report.runtimes) == [
        "in memory",
        "SavedModel",
        "XLA",
        "TFLite",
        "NumPy",
        "NumPy, one row",
        "ONNX",
        "C",
        "C, small",
    ]
    assert max(result.largest_difference for result in report.runtimes.values()) < 1e-5
    assert report.rows > 5000 + 2001  # -1 to 1999 are the edges of `calls` and their neighbours.


@pytest.mark.parametrize(
    ("files", "guilty"),
    [(["policy.tfops"], "NumPy"), (SAVED_MODEL, "SavedModel")],
)
def test_a_moved_edge_is_named_in_the_runtime_that_has_it(planted, files, guilty):
    report = export.verify(planted("moved", *files))
    first = report.problems[0]
    assert (first.runtime, first.feature, first.value) == (guilty, "calls", 700)
    assert "'calls' = 700 gives q = 0.35, against 0.351" in str(report)
    innocent = {"TFLite", "NumPy", "SavedModel"} - {guilty}
    assert {report.runtimes[name].status for name in innocent} == {"ok"}


def test_a_moved_edge_is_found_in_the_c_and_in_onnx(planted):
    report = export.verify(planted("moved", "c/model.c", "model.onnx"), run_c=True)
    found = [(problem.runtime, problem.feature, problem.value) for problem in report.problems]
    assert found == [(form, "calls", 700) for form in ("ONNX", "C", "C, small")]


def test_the_c_of_an_export_is_compiled_only_when_asked_for(planted):
    folder = planted("sound")
    with (folder / "c/model.c").open("a") as source:
        source.write("#error It was compiled.\n")
    report = export.verify(folder)
    assert report.ok and "--run-c" in report.skipped["C"]
    problem = export.verify(folder, run_c=True).problems[0]
    assert problem.runtime == "C" and "It was compiled." in problem.message


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_with_no_compiler_that_works_the_report_says_so(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    scaling = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Rescaling(2)])
    report = export.save(scaling, tmp_path, name="twice")
    assert report.skipped["C"].startswith("The C was not run") and compiler in report.skipped["C"]
    assert "void twice_run(" in (tmp_path / "c/model.h").read_text()


def test_a_float32_cast_of_int64_is_named(planted):
    (problem,) = export.verify(planted("float32", "model.tflite")).problems
    assert (problem.runtime, problem.feature) == ("TFLite", "size")
    assert problem.value in (BIG, 2**30 - 1, 2**63 - 1)
    assert "float32" in problem.message


def test_swapped_inputs_are_named(planted):
    (problem,) = export.verify(planted("swapped", "model.tflite")).problems
    assert str(problem) == "TFLite: the inputs 'calls' and 'depth' are swapped."


def test_a_feature_is_named_even_with_no_numpy_form_to_read_columns_from(planted):
    folder = planted("moved", "model.tflite")
    manifest = json.loads((folder / "export.json").read_text())
    (folder / "export.json").write_text(json.dumps({**manifest, "skipped": {"NumPy": "why"}}))
    report = export.verify(folder)
    assert [(p.runtime, p.feature, p.value) for p in report.problems] == [("TFLite", "calls", 700)]
    assert report.skipped["NumPy"] == "why"


def test_other_weights_are_blamed_on_no_feature(planted):
    report = export.verify(planted("retrained", "policy.tfops"))
    assert (report.problems[0].runtime, report.problems[0].feature) == ("NumPy", None)
    assert "other weights" in report.problems[0].message


@pytest.mark.parametrize(
    "file",
    ["model.tflite", "policy.tfops", "saved_model.pb", "variables/variables.data-00000-of-00001"],
)
def test_a_cut_off_file_is_named(planted, file):
    path = planted() / file
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (problem,) = export.verify(path.parents[file.count("/")]).problems
    assert problem.message.startswith(f"{file} is cut off")


def test_a_folder_that_is_not_an_export_is_refused(tmp_path, tfops_cli):
    run = tfops_cli("verify", tmp_path)
    assert run.returncode == 1
    assert run.stderr == (
        f"Error: {tmp_path}/export.json does not exist. "
        "Pass a folder written by PolicySaver or export.save.\n"
    )


def test_the_command_finds_a_runs_policy_and_reports_a_fault_as_json(planted):
    run = CliRunner().invoke(
        main, ["verify", str(planted("moved", "model.tflite").parent), "--json"]
    )
    report = json.loads(run.stdout)
    assert (run.exit_code, report["ok"], report["problems"][0]["feature"]) == (1, False, "calls")
    assert "TFLite: 'calls' = 700 gives q = 0.35" in run.stderr


def test_bad_data_is_an_error_that_names_the_feature(exported):
    with pytest.raises(ValueError, match="'depth', which is missing. The nearest .* 'dept'"):
        export.verify(exported("sound"), {"calls": [1], "dept": [1], "size": [1]})


def test_buckets_are_identical_on_random_vocabularies(tmp_path):
    random = np.random.default_rng(7)
    edges = {
        "counts": np.sort(random.geometric(0.05, 999)),
        "wide": np.sort(random.integers(-(2**62), 2**62, 200)),
        "fractional": np.sort(random.normal(size=50) * 9),
        "skewed": np.sort(random.lognormal(0, 8, 300) * random.choice([-1, 0, 1], 300)),
        "constant": np.zeros(9),
    }
    dtypes = {"fractional": "int32", "skewed": "float32", "constant": "float32"}
    inputs = {n: tf.keras.Input([2], dtype=dtypes.get(n, "int64"), name=n) for n in edges}
    report = export.save(tf.keras.Model(inputs, layers.FeatureEncoder(edges)(inputs)), tmp_path)
    assert not report.skipped
    assert max(result.largest_difference for result in report.runtimes.values()) < 1e-5


def test_each_column_of_a_matrix_is_tried_at_its_own_edges(tmp_path):
    def matrix(last):
        edges = {f"x{at:02}": np.arange(50.0) + at / 64 for at in range(40)}
        edges["x39"][-1] = last
        x = tf.keras.Input([40], name="x")
        return tf.keras.Model(x, layers.FeatureEncoder(edges)(x))

    export.save(matrix(64.0), tmp_path, verify=False)
    export.to_runtime(matrix(64.00001)).save(tmp_path)
    (problem,) = export.verify(tmp_path).problems
    assert problem.runtime == "NumPy" and 64 <= problem.value < 64.00001


def test_a_model_with_many_inputs_is_checked_in_every_runtime(tmp_path):
    edges = {f"x{at:03}": [at, at + 9] for at in range(130)}
    export.save(model(edges), tmp_path / "sound", verify=False)
    export.save(model({**edges, "x077": [77, 87]}), tmp_path / "moved", verify=False)
    shutil.copy(tmp_path / "moved/model.tflite", tmp_path / "sound")
    report = export.verify(tmp_path / "sound", run_c=True)
    assert [(p.runtime, p.feature, p.value) for p in report.problems] == [("TFLite", "x077", 86)]
    assert not report.skipped
