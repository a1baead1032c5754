from pathlib import Path

import pytest

from tfops.formats import atomic


def contents(folder):
    return {entry.name: entry.read_text() for entry in folder.iterdir()}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    atomic.write_text(tmp_path / "a", "old")
    with pytest.raises(ValueError), atomic.new_file(tmp_path / "a") as staged:
        staged.write_text("half")
        raise ValueError
    assert contents(tmp_path) == {"a": "old"}


def test_a_folder_keeps_users_files_and_drops_stale_ones(tmp_path):
    for name in ("a.out", "b.out", "notes"):
        (tmp_path / name).write_text("old")
    with atomic.new_directory(tmp_path, stale=lambda e: e.suffix == ".out") as staged:
        (staged / "a.out").write_text("new")
    assert contents(tmp_path) == {"a.out": "new", "notes": "old"}


def test_a_failed_folder_is_never_created(tmp_path):
    with pytest.raises(ValueError), atomic.new_directory(tmp_path / "out") as staged:
        (staged / "a").write_text("half")
        raise ValueError
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("interrupted_move", range(4))
def test_an_interrupt_while_swapping_restores_the_old_folder(
    tmp_path, monkeypatch, interrupted_move
):
    for name in "ab":
        (tmp_path / name).write_text("old")
    rename, moves = Path.rename, iter(range(100))

    def interrupting_rename(source, destination):
        if next(moves) == interrupted_move:
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", interrupting_rename)
    with pytest.raises(KeyboardInterrupt), atomic.new_directory(tmp_path) as staged:
        for name in "ab":
            (staged / name).write_text("new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}
