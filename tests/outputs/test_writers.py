"""Everything that writes keeps one rule: replace only what we wrote, and all of it at once."""

import contextlib
import itertools
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import types

import pytest

from tests.outputs import mishaps, writers
from tests.outputs.mishaps import files
from tests.outputs.writers import WRITERS
from tfops import vocab
from tfops.cli.main import main
from tfops.outputs import scratch

MINE = {f"{at}mine.txt": b"mine" for at in ("", "variables/", "assets/", "policy/variables/")}
REFUSED = (ValueError, OSError, RuntimeError)


def fill(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=[pytest.mark.clang] * w.clang) for n, w in WRITERS.items()],
)
def job(request, tmp_path_factory):
    """One writer, run once over an earlier output and a user's files. Each `disk` holds `out`."""
    writer, root = WRITERS[request.param], tmp_path_factory.mktemp("writer")
    writers.make_inputs(root, clang=writer.clang)
    with contextlib.chdir(root):
        writer.earlier(out := root / "disk/out")
        fill(out, MINE)
        before = shutil.copytree(out.parent, root / "before")
        with mishaps.kills(out.parent, root / "kills") as moments:
            writer.write(out)
        old, new = files(before / "out"), files(out)
        yield types.SimpleNamespace(**vars(writer), **locals())


def part_of(contents, part):
    return {n: text for n, text in contents.items() if n.startswith(part) and n not in MINE}


def check_never_mixed(job, out, *, loads):
    """Each part is old or new as a whole. Without `loads` it may also be refused on loading."""
    now = files(out)
    assert now.items() >= MINE.items()
    assert not job.is_run or writers.resumable(out)
    for part, load in job.parts.items():
        found, versions = part_of(now, part), [part_of(each, part) for each in (job.old, job.new)]
        if found not in versions:
            assert not loads and any(found.items() <= each.items() for each in versions)
            with pytest.raises(REFUSED) if load else contextlib.nullcontext():
                load and load(out / part)
        elif found and load and loads:
            load(out / part)


def test_every_command_is_in_the_table():
    assert set(main.list_commands(None)) - writers.READ_ONLY <= set(WRITERS)


def test_an_earlier_output_is_replaced_and_other_files_stay(job):
    assert all(part_of(job.new, part) != part_of(job.old, part) for part in job.parts)
    check_never_mixed(job, job.out, loads=True)
    assert not mishaps.litter(job.out.parent)


def test_a_kill_at_each_rename_leaves_the_old_the_new_or_an_error_and_a_rerun_mends_it(
    job, tmp_path
):
    assert job.moments
    swapping = [False, *(any(moment.rglob("moves.json")) for moment, _ in job.moments), False]
    for at, (moment, _) in enumerate(job.moments):
        check_never_mixed(job, moment / "out", loads=False)
        # A rerun first undoes the swap, which gives the same folder from any of its moments. The
        # quick writers show that at each one, and the slow ones at the first and the last.
        if job.slow and all(swapping[at : at + 3]):
            continue
        out = shutil.copytree(moment, tmp_path / moment.name) / "out"
        if job.slow:
            stop = mishaps.full_disk(out, lambda path: path.name == "new")
            with pytest.raises(REFUSED, match="No space left"), stop:
                job.write(out)
        else:
            job.write(out)
            assert files(out) == job.new and not mishaps.litter(out.parent)
        check_never_mixed(job, out, loads=True)


def test_a_second_writer_is_refused_and_changes_nothing(job, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "PATIENCE_SECONDS", 0)
    assert all(held for _, held in job.moments)
    for moment, held in {tuple(held): (moment, held) for moment, held in job.moments}.values():
        disk = shutil.copytree(moment, tmp_path / moment.name)
        with (
            mishaps.still_running(disk, held),
            pytest.raises(REFUSED, match="Another run is using"),
        ):
            job.write(disk / "out")
        assert files(disk) == files(moment)


def test_a_full_disk_is_an_error_that_names_the_destination(job, tmp_path):
    for room in range(3) if job.slow else itertools.count():
        out = shutil.copytree(job.before, tmp_path / str(room)) / "out"
        made = itertools.count()
        with mishaps.full_disk(out.parent, lambda _: next(made) >= room) as failed:  # noqa: B023
            try:
                job.write(out)
            except REFUSED as error:
                assert f"No space left on device: '{out}" in str(error)
                assert scratch.PREFIX not in str(error)
            else:
                assert room and not failed
                break
        assert files(out).items() >= job.old.items() and not mishaps.litter(out.parent)
        check_never_mixed(job, out, loads=True)
        if job.slow and failed[0].name == "new":
            break


def test_a_users_file_under_one_of_our_names_is_refused_before_anything_is_written(job, tmp_path):
    if job.named:
        fill(tmp_path, {job.named: b"mine"})
        job.write(tmp_path)
        assert files(tmp_path) == {job.named: job.new[job.named]}
        return
    # TensorBoard's files are named after the moment, and one feature's file is like the next.
    given = files(job.adds_to) if job.adds_to else {}
    names = [n for n in job.new.keys() - MINE.keys() - given.keys() if "tfevents" not in n]
    names = {"*" if name.endswith(".buckets") else name: name for name in sorted(names)}.values()
    for index, name in enumerate(names):
        fill(out := tmp_path / str(index), {**given, name: b"mine\n"})
        with pytest.raises(REFUSED, match=re.escape(os.path.basename(name))):
            job.write(out)
        assert files(out, hidden=True) == {**given, name: b"mine\n"}


def test_tensorflows_own_writer_past_a_real_limit_names_the_destination(tmp_path):
    writers.released_policy(tmp_path, "")
    before, limits = files(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            writers.export_save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(tmp_path) and files(tmp_path, hidden=True) == before


SAVE = """
import os, signal, sys
from tfops import vocab
name, renames = sys.argv[1], iter(range(int(sys.argv[2]), -1, -1))
def kill(event, _):
    if event == "os.rename" and not next(renames):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
for _ in range(5):
    vocab.Vocabulary({f"{name}{index}": [1] for index in range(20)}).save("v")
"""


def test_real_processes_that_race_and_die_leave_one_whole_vocabulary(tmp_path):
    def save(name, renames):
        return subprocess.Popen([sys.executable, "-c", SAVE, name, str(renames)], cwd=tmp_path)

    assert save("a", 30).wait() == -signal.SIGKILL
    with pytest.raises(ValueError, match="is incomplete"):
        vocab.load(tmp_path / "v")
    assert [each.wait() for each in [save("b", 10**6), save("c", 10**6)]] == [0, 0]
    assert "".join(name[0] for name in vocab.load(tmp_path / "v")) in ("b" * 20, "c" * 20)
