import errno
import functools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tfops.outputs import atomic, scratch


def contents(folder):
    return {entry.name: entry.read_text() for entry in folder.iterdir()}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    atomic.write_text(tmp_path / "a", "old")
    with pytest.raises(ValueError), atomic.new_file(tmp_path / "a") as staged:
        staged.write_text("half")
        raise ValueError
    assert contents(tmp_path) == {"a": "old"}


def test_a_failed_folder_is_never_created(tmp_path):
    with pytest.raises(ValueError), atomic.new_directory(tmp_path / "out", NOTES) as staged:
        (staged / "a").write_text("half")
        raise ValueError
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("interrupted_move", range(7))
def test_an_interrupt_while_swapping_restores_the_old_folder(
    tmp_path, monkeypatch, interrupted_move
):
    write(tmp_path, dict.fromkeys("ab", "old"))
    rename, moves = Path.rename, iter(range(100))

    def interrupting_rename(source, destination):
        if next(moves) == interrupted_move:
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", interrupting_rename)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, dict.fromkeys("ab", "new"))
    assert tree(tmp_path) == {"a": "old", "b": "old"}


NOTES = atomic.Output("notes", ("*.out",), lambda folder: (folder / "list").read_text().split())


def tree(folder):
    """Every file but the record, so litter shows too."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != atomic.RECORD]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(folder, files, output=NOTES):
    with atomic.new_directory(folder, output) as staged:
        fill(staged, files)


def test_only_our_files_are_replaced_even_in_a_shared_subfolder(tmp_path):
    write(tmp_path, {"a.out": "1", "b.out": "1", "sub/x": "1", "gone/y": "1"})
    fill(tmp_path, {"sub/mine": "mine"})
    write(tmp_path, {"a.out": "2", "sub/z": "2"})
    assert tree(tmp_path) == {"a.out": "2", "sub/z": "2", "sub/mine": "mine"}
    assert not (tmp_path / "gone").exists()


def test_a_users_file_under_our_names_is_refused_before_any_work(tmp_path):
    fill(tmp_path, {"a.out": "mine"})
    with pytest.raises(FileExistsError, match="holds a.out"), atomic.new_directory(tmp_path, NOTES):
        pytest.fail("The work began.")
    with pytest.raises(FileExistsError, match="holds a.out"):
        atomic.check_directory(tmp_path, NOTES)
    assert tree(tmp_path) == {"a.out": "mine"}


@pytest.mark.parametrize("mine", ["sub/x", "sub", "sub/x/deeper"])
def test_a_users_file_in_the_way_of_a_new_one_is_refused(tmp_path, mine):
    fill(tmp_path, {mine: "mine"})
    with pytest.raises(FileExistsError, match="holds sub"):
        write(tmp_path, {"sub/x": "new"})
    assert tree(tmp_path) == {mine: "mine"}


def test_a_users_file_that_took_the_place_of_ours_is_refused(tmp_path):
    write(tmp_path, {"a.out": "ours"})
    fill(tmp_path, {"a.out": "mine"})
    with pytest.raises(FileExistsError):
        write(tmp_path, {"a.out": "new"})


def test_an_output_without_a_record_is_recognised_but_never_beyond_its_folder(tmp_path):
    fill(tmp_path, {"out/a.out": "1", "out/list": "list a.out ../far link/far", "far": "mine"})
    (tmp_path / "out/link").symlink_to(tmp_path)
    write(tmp_path / "out", {"b.out": "2"})
    assert tree(tmp_path) == {"out/b.out": "2", "far": "mine"}


def test_two_kinds_of_output_share_a_folder(tmp_path):
    write(tmp_path, {"a.out": "1"})
    write(tmp_path, {"plot": "1"}, atomic.Output("plot"))
    write(tmp_path, {"b.out": "2"})
    write(tmp_path, {"plot": "2"}, atomic.Output("plot"))
    assert tree(tmp_path) == {"b.out": "2", "plot": "2"}


def snapshots(monkeypatch, folder, store, action):
    """Copies of `folder` as a kill before each rename of `action` would leave it."""
    rename, taken = Path.rename, []

    def copying(source, destination):
        taken.append(shutil.copytree(folder, store / str(len(taken))))
        return rename(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copying)
        action()
    return taken


def test_a_killed_write_is_refused_on_load_and_undone_by_the_next(tmp_path, monkeypatch):
    old, new = {"a.out": "1", "b.out": "1", "sub/x": "1"}, {"a.out": "2", "sub/x/y": "2"}
    out = tmp_path / "out"
    write(out, old)
    first, *killed = snapshots(monkeypatch, out, tmp_path / "once", lambda: write(out, new))
    assert len(killed) == 7 and tree(out) == new
    with atomic.reading(first):
        pass
    recover = functools.partial(atomic.check_directory, killed[-1], NOTES)
    twice = snapshots(monkeypatch, killed[-1], tmp_path / "twice", recover)
    for folder in [*killed[:-1], *twice]:
        for loaded in (folder, folder / "sub"):
            with pytest.raises(ValueError, match="is incomplete"), atomic.reading(loaded):
                pass
        atomic.check_directory(folder, NOTES)
        assert tree(folder) == old
        write(folder, new)
        assert tree(folder) == new


def test_a_folder_that_is_replaced_while_it_is_read_is_refused(tmp_path):
    write(tmp_path, {"a.out": "1"})
    with pytest.raises(ValueError, match="while it was being read"), atomic.reading(tmp_path):
        write(tmp_path, {"a.out": "2"})


def test_writers_take_turns(tmp_path):
    outputs = [{f"{n}-{i}.out": str(n) for i in range(20)} for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(functools.partial(write, tmp_path / "out"), outputs))
    assert tree(tmp_path / "out") in outputs
    assert os.listdir(tmp_path) == ["out"]


def test_a_writer_that_waits_too_long_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "PATIENCE_SECONDS", 0)
    with atomic.new_directory(tmp_path, NOTES) as staged:
        fill(staged, {"a.out": "first"})
        with pytest.raises(RuntimeError, match="Another run is using"):
            write(tmp_path, {"a.out": "second"})
    assert tree(tmp_path) == {"a.out": "first"}


def test_a_folder_that_appears_during_the_work_keeps_its_files(tmp_path):
    with atomic.new_directory(tmp_path / "out", NOTES) as staged:
        fill(staged, {"a.out": "new"})
        fill(tmp_path / "out", {"mine": "mine"})
    assert tree(tmp_path) == {"out/a.out": "new", "out/mine": "mine"}


@pytest.mark.parametrize(
    "writer", [atomic.new_file, functools.partial(atomic.new_directory, output=NOTES)]
)
@pytest.mark.parametrize(
    "error",
    [
        lambda staged: OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(staged)),
        lambda staged: OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        lambda staged: Exception(f"{staged}/part; No space left on device [Op:SaveV2]"),
    ],
)
def test_a_full_disk_names_the_destination(tmp_path, writer, error):
    with pytest.raises(OSError) as caught, writer(tmp_path / "out") as staged:
        raise error(staged)
    assert str(caught.value) == f"[Errno 28] No space left on device: '{tmp_path / 'out'}'"
    assert os.listdir(tmp_path) == []


def test_an_input_or_a_pipe_is_never_the_output(tmp_path):
    fill(tmp_path, {"a": "input"})
    (tmp_path / "link").symlink_to("a")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="one of the inputs"):
        atomic.check_file(tmp_path / "link", [tmp_path / "a"])
    with pytest.raises(OSError, match="pipe or device"):
        atomic.write_text(tmp_path / "pipe", "")


RUN = atomic.Output("run", ("curve", "plot"))


def test_a_run_keeps_its_own_files_and_refuses_a_users_and_a_second_run(tmp_path):
    for _ in range(2):
        with atomic.claim(tmp_path, RUN):
            fill(tmp_path, {"curve": "ours"})
            with pytest.raises(RuntimeError, match="Another run"), atomic.claim(tmp_path, RUN):
                pass
    fill(tmp_path, {"plot": "mine"})
    with pytest.raises(FileExistsError, match="holds plot"), atomic.claim(tmp_path, RUN):
        pass
    assert tree(tmp_path) == {"curve": "ours", "plot": "mine"}


def test_a_killed_run_can_be_claimed_again(tmp_path):
    with atomic.claim(tmp_path / "run", RUN) as folder:
        fill(folder, {"curve": "half"})
        shutil.copytree(folder, tmp_path / "killed")
    with atomic.claim(tmp_path / "killed", RUN):
        pass
    assert tree(tmp_path / "killed") == {"curve": "half"}


def test_the_frozen_record_is_read_and_a_newer_one_is_refused(testdata, tmp_path):
    out = shutil.copytree(testdata / "record-v1", tmp_path / "out")
    write(out, {"b.out": "new"})
    assert tree(out) == {"b.out": "new"}
    (out / atomic.RECORD).write_text('{"version": 2}')
    with pytest.raises(ValueError, match="format version 2.*Upgrade tfops"):
        write(out, {})
