import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.llvm import programs
from tfops.cli.main import main
from tfops.llvm import sizes

pytestmark = pytest.mark.clang

# Eight stores of six or seven bytes repeat in each function, so the outliner has work.
STORES = "".join(f"v[{i}] = {1000 + 7 * i};" for i in range(8))
FUNCTION = "__attribute__((noinline, used)) int f%d(volatile int *v, int x) { %s return x + %d; }"
SOURCE = "".join(FUNCTION % (n, STORES, n) for n in range(6))
SOURCE += "int main(int n, char **a) { int v[9]; return f2(v, f5(v, n)) != 8 || v[7] != 1049; }"
LINK = ["clang-22", "-Oz", "-flto", "-fuse-ld=lld", "a.o", "-Wl,-Map=app.map", "-o", "app"]
OUTLINER = "-enable-machine-outliner=always"


@pytest.fixture
def build(tmp_path, monkeypatch):
    programs.build(folder := tmp_path / "my build", "a.c", SOURCE, "-flto", "-mno-red-zone")
    monkeypatch.chdir(folder)
    subprocess.run(LINK, check=True)
    return folder


def state(folder):
    return {p.name: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.iterdir()}


def tune(*options, link=LINK, out="../run", workers=("-j", "0")):
    return CliRunner().invoke(main, ["tune", "--out", out, *workers, *options, "--", *link])


def result(*options, **settings):
    run = tune("--json", *options, **settings)
    assert run.exit_code == 0, run.output
    return json.loads(run.stdout)


@pytest.mark.parametrize(
    "link",
    [
        LINK,
        ["clang-22", "-Oz", "-flto=thin", "-mno-red-zone", "-fuse-ld=lld", "a.c", "-o", "app"],
        ["clang-22", "-Oz", "-flto", "-fuse-ld=bfd", "a.o", "-o", "app"],
        ["ld.lld-22", "-e", "main", "a.o", "--output=app"],
    ],
    ids=["lld", "thin, from source", "GNU ld", "the linker itself"],
)
def test_the_response_file_gives_the_reported_size_and_the_build_is_untouched(build, link):
    before = state(build)
    found = result("--rounds", "0", link=link)
    assert state(build) == before and found["tested"] is False
    made = []
    for extra in ([], ["@../run/link.rsp"]):
        subprocess.run([*link, *extra], check=True)
        made.append(sizes.section_bytes("app").total)
    assert made == [found["baseline_bytes"], found["tuned_bytes"]]
    assert found["switches"][OUTLINER] > 4 * 8 * 6 and not found["rejected"]


@pytest.mark.parametrize("binding", ["-Bno-symbolic", "-Bsymbolic-functions"])
def test_ipra_is_left_out_of_a_library_that_calls_itself_through_the_loader(build, binding):
    link = ["clang-22", "-Oz", "-flto", "-fPIC", "-fuse-ld=lld", "-shared", "a.c", f"-Wl,{binding}"]
    rejected = result("--rounds", "0", link=link)["rejected"]
    assert ("unsound" in rejected.get("-enable-ipra", "")) == (binding == "-Bno-symbolic")


def test_the_report_says_that_nothing_was_run_and_that_code_may_be_slower(build):
    printed = tune("--rounds", "0").stdout
    assert OUTLINER in printed and "was not run" in printed and "may run slower" in printed


@pytest.mark.parametrize("place", ["./app", "{}"])
def test_a_switch_that_breaks_the_test_is_never_chosen(build, place):
    before = state(build)
    found = result("--rounds", "2", "--test", f"{place} && ! grep -q OUTLINED {place}")
    assert found["tested"] and found["rejected"] == {OUTLINER: "it breaks the test"}
    assert "outliner=" not in Path("../run/link.rsp").read_text() and state(build) == before


def test_a_resumed_run_equals_an_unbroken_one_on_a_cluster(build, cluster):
    result("--rounds", "0")
    resumed = result("--rounds", "1", link=[*LINK, "@../run/link.rsp"])
    whole = result("--rounds", "1", out="../whole", workers=("--scheduler", cluster.address))
    assert resumed["switches"] == whole["switches"] and resumed["links"] >= whole["links"]
    programs.build(build, "a.c", SOURCE + "int more;", "-flto")
    assert "inputs have changed" in tune("--rounds", "1").stderr


def test_a_kill_during_the_test_puts_the_users_file_back(build):
    before = state(build)
    os.mkfifo(gate := build.parent / "gate")
    command = [sys.executable, "-m", "tfops", "tune", "--out", "../run", "--test", "cat ../gate"]
    with subprocess.Popen([*command, "--", *LINK], start_new_session=True) as run, gate.open("w"):
        assert state(build) != before
        os.killpg(run.pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while len(os.listdir(build)) != len(before) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert state(build) == before


@pytest.mark.parametrize(
    ("options", "link", "message"),
    [
        ([], ["clang-22", "-Oz", "-fuse-ld=lld", "a.c"], "no LTO bitcode"),
        ([], ["clang-22", "-flto", "-c", "a.c"], "stops before linking"),
        ([], [*LINK, "absent.o"], "no such file or directory: 'absent.o'"),
        ([], [*LINK, "-labsent"], "The link failed"),
        ([], ["gcc", "a.o"], "must run clang or a linker"),
        (["--test", "echo wrong; false"], LINK, "no switch, with exit status 1: wrong"),
        (["--test", "echo > app"], LINK, "did not test the candidate"),
    ],
)
def test_what_cannot_be_tuned_is_refused_with_its_cause(build, options, link, message):
    before = state(build)
    run = tune(*options, link=link)
    assert run.exit_code == 1 and message in run.stderr
    assert state(build) == before and not Path("../run/link.rsp").exists()
