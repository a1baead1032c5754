"""`tfops convert`, on the exports that earlier releases wrote."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from tests.codegen.building import Graph, require
from tfops import codegen, runtime
from tfops.codegen.c import library

WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = None; from tfops.cli.main import main; main()"
)


def files_of(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


@pytest.fixture(autouse=True)
def compiler():
    require("cc")


@pytest.fixture
def old_export(testdata, tmp_path):
    return shutil.copytree(testdata / "export-v2", tmp_path / "model")


def test_the_command_needs_no_tensorflow_and_keeps_the_other_files(old_export):
    (old_export / "notes.txt").write_text("mine")
    before = files_of(old_export)
    command = [
        sys.executable,
        "-c",
        WITHOUT_TENSORFLOW,
        "convert",
        old_export,
        "--name=rent",
        "--json",
    ]
    summary = json.loads(subprocess.check_output(command))
    assert all(note.startswith("It agrees") for note in summary["forms"].values())
    after = files_of(old_export)
    assert b"void rent_run(" in after["c/model.h"]
    assert all(after[name] == before[name] for name in ("notes.txt", "policy.tfops"))
    assert json.loads(after["export.json"])["sizes"]["model.onnx"] == len(after["model.onnx"])
    rows = {"city": np.array(["rome", "oslo"], object), "edge_count": np.array([3, 60])}
    session = onnxruntime.InferenceSession(old_export / "model.onnx")
    feeds = {
        each.name: rows[each.name].reshape(2, *each.shape[1:]) for each in session.get_inputs()
    }
    np.testing.assert_allclose(session.run(None, feeds)[0], runtime.load(old_export)(rows), 1e-6)


def test_a_policy_of_the_first_release_is_converted_and_can_be_again(testdata, tmp_path):
    folder = shutil.copytree(testdata / "export", tmp_path / "run/policy")
    for name in ("first", "second", None):
        assert codegen.convert(tmp_path / "run", name=name).keys() == {"C", "ONNX"}
    header = (folder / "c/model.h").read_text()
    assert "int64_t inlining_decision;" in header and "void second_run(" in header


def test_a_form_that_disagrees_is_not_kept(tmp_path, monkeypatch):
    graph = Graph()
    graph.output(graph.dense(graph.input(np.float32([[1]])), np.ones((1, 1)), "Tanh"))
    graph.policy().save(tmp_path)
    faulty = "static float rational_tanh(float x) { return x; }"
    monkeypatch.setitem(library._PIECES, "rational_tanh", faulty)
    with pytest.raises(RuntimeError, match="C gives y0 = .* in NumPy. Nothing was written"):
        codegen.convert(tmp_path)
    assert list(files_of(tmp_path)) == ["policy.tfops"]


def test_inputs_that_the_model_refuses_are_left_out_of_the_check(tmp_path):
    graph = Graph()
    operands = [graph.constant(np.float32([5])), graph.input(np.array([0]))]
    graph.output(graph.node("lookup", operands, [], "f4", settings={"name": "one row"}))
    graph.policy().save(tmp_path)
    assert codegen.convert(tmp_path)["C"].startswith("It agrees")


def test_a_users_own_file_is_never_replaced(old_export):
    (old_export / "model.onnx").write_text("mine")
    with pytest.raises(FileExistsError, match="model.onnx"):
        codegen.convert(old_export)
    assert (old_export / "model.onnx").read_text() == "mine"


@pytest.mark.parametrize("name", ["", "2nd", "a b", "x();y", "größe"])
def test_a_prefix_must_be_an_identifier(name, old_export):
    with pytest.raises(ValueError, match="`name` starts the names in the C"):
        codegen.convert(old_export, name=name)


def test_a_folder_with_no_export_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="policy.tfops does not exist"):
        codegen.convert(tmp_path / "nothing")
    assert not list(tmp_path.iterdir())
