import json

import pytest

from tfops.llvm import channel, compiling, corpus
from tfops.llvm.corpus import Corpus, LoadedModuleSpec


def module(name):
    return LoadedModuleSpec(name, name.encode(), None, ("-cc1", "-Oz"))


def mlgo_folder(folder, **description):
    (folder / "obj").mkdir()
    (folder / "obj/a.o.bc").write_bytes(b"bitcode")
    (folder / "obj/a.o.thinlto.bc").write_bytes(b"index")
    (folder / "obj/a.o.cmd").write_bytes(b"-cc1\0-main-file-name\0a b.c\0")
    description = {"modules": ["obj/a.o"], "has_thinlto": False, **description}
    (folder / "corpus_description.json").write_text(json.dumps(description))
    return folder


def test_mlgos_corpus_is_read(tmp_path):
    options = ("-cc1", "-main-file-name", "a b.c")
    read = Corpus(mlgo_folder(tmp_path))
    assert list(read) == read[:] == [LoadedModuleSpec("obj/a.o", b"bitcode", None, options)]
    assert read.module_specs == (corpus.ModuleSpec("obj/a.o", 7, options, False),)


def test_an_override_replaces_every_command_and_thinlto_brings_the_index(tmp_path):
    mlgo_folder(tmp_path, has_thinlto=True, global_command_override=["-Oz", "-c"])
    (tmp_path / "obj/a.o.cmd").unlink()
    assert Corpus(tmp_path)[0] == LoadedModuleSpec("obj/a.o", b"bitcode", b"index", ("-Oz", "-c"))


def test_an_empty_override_is_no_override(tmp_path):
    (read,) = Corpus(mlgo_folder(tmp_path, global_command_override=[]))
    assert read.orig_options == ("-cc1", "-main-file-name", "a b.c")


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"modules": []}, "lists no modules"),
        ({"modules": "obj/a.o"}, "`modules` in .* must be a list"),
        ({"modules": ["obj/b.o"]}, "lists 'obj/b.o', but .*b.o.cmd is missing"),
        ({"modules": ["../a"]}, "inside the corpus. Received '../a'"),
        ({"global_command_override": ["<UNSPECIFIED>"]}, "Fill in `global_command_override`"),
    ],
)
def test_a_faulty_description_is_explained(tmp_path, description, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        Corpus(mlgo_folder(tmp_path, **description))


def test_a_folder_without_a_description_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a corpus.*tfops corpus"):
        Corpus(tmp_path)


def test_a_written_command_is_nul_terminated(tmp_path):
    corpus.write(tmp_path / "c++", [module("a/größe")])
    assert (tmp_path / "c++/a/größe.cmd").read_bytes() == b"-cc1\0-Oz\0"
    assert list(Corpus(tmp_path / "c++")) == [module("a/größe")]


def test_writing_again_drops_old_modules_and_keeps_other_files(tmp_path):
    corpus.write(tmp_path, [module("a/old"), module("a/both")])
    (tmp_path / "a/mine.bc").touch()
    corpus.write(tmp_path, [module("a/both")])
    assert sorted(p.name for p in (tmp_path / "a").iterdir()) == ["both.bc", "both.cmd", "mine.bc"]


def test_a_failed_write_leaves_the_old_corpus(tmp_path):
    corpus.write(tmp_path, [module("old")])
    with pytest.raises(ValueError, match="inside the corpus"):
        corpus.write(tmp_path, [module("new"), module("../out")])
    assert list(Corpus(tmp_path)) == [module("old")]
    assert len(list(tmp_path.glob("[!.]*"))) == 3


@pytest.mark.clang
def test_the_command_neither_embeds_bitcode_nor_writes_into_the_build(monkeypatch):
    monkeypatch.setattr(channel, "Channel", lambda command, *_, **__: command)
    options = "-cc1 -emit-obj -dependency-file a.d -MT a.o -Oz -fembed-bitcode=all -mllvm -S"
    module = LoadedModuleSpec("a", b"", None, tuple(options.split()))
    command = compiling.start(module, None, flags=["-w"])
    assert " ".join(command[1:]) == "-cc1 -Oz -mllvm -S -emit-obj -w -x ir - -o -"
