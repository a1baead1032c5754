import functools
import json
import os
import shutil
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
from tfops.training import checkpoints, runs

pytestmark = pytest.mark.clang

# LLVM joins each line's tests with `set` and `and` instructions, which are longer than branches.
TESTS = "".join(f"if (a > {3 * n} && b < {5 * n} && c != {n}) z = {n};" for n in range(7))
SOURCE = f"volatile int z; __attribute__((noinline)) void f(int a, int b, int c) {{ {TESTS} }}"
SOURCE += "int main(int n, char **a) { f(n, z, z); return z; }"
LINK = ["clang-22", "-Oz", "-flto", "-fuse-ld=lld", "a.o", "-Wl,-Map=app.map", "-o", "app"]
BRANCHES = "-x86-br-merging-base-cost=-1"
IPRA = "-Wl,-mllvm,-enable-ipra"


@pytest.fixture
def build(tmp_path, monkeypatch):
    programs.build(folder := tmp_path / "my build", "a.c", SOURCE, "-flto")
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
        ["clang-22", "-Oz", "-flto=thin", "-fuse-ld=lld", "a.c", "-o", "app"],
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
    assert found["switches"][BRANCHES] > 7 * 6 and not found["rejected"]


# `keep` looks as if it changes no register, but its assembly clears those that a callee may.
NAKED = """
__attribute__((naked, noinline)) long keep(long a) {
  __asm__("mov %rdi, %rax; xor %edi, %edi; xor %esi, %esi; xor %edx, %edx; xor %ecx, %ecx; ret");
}
__attribute__((noinline)) long sum(long a, long b, long c) { return keep(a) + 10 * b + 20 * c; }
int main(void) { volatile long a = 1, b = 2, c = 3; return sum(a, b, c); }
"""
# The outliner moves the repeated stores out, and the leaves keep their return address in a spare
# register meanwhile. Each caller gives (1 + n) * 2 + 3 * 4, so the four add up to 68.
OUTLINED = "volatile int g[9], A = 1, B = 2, C = 3, D = 4;" + "".join(
    f"""__attribute__((noinline)) int leaf{n}(int a) {{
      g[0] = 9; g[1] = 8; g[2] = 7; g[3] = 6; g[4] = 5; g[5] = 4; g[6] = 3; g[7] = 2; g[8] = {n};
      return a + {n}; }}
    __attribute__((noinline)) int call{n}(int a, int b, int c, int d) {{
      int first = leaf{n}(a); return first * b + (first ? c : 0) * d; }}"""
    for n in range(4)
)
OUTLINED += """void _start(void) {
  int sum = call0(A, B, C, D) + call1(A, B, C, D) + call2(A, B, C, D) + call3(A, B, C, D);
  register long status __asm__(STATUS) = sum;
  __asm__ volatile(EXIT : : "r"(status));
}"""
# Each target's clang flags, qemu, register for the exit status, and Linux's call to exit.
TARGETS = {
    "Cortex-M4": ("--target=thumbv7em-none-eabi -mcpu=cortex-m4", "arm", "r0", "movs r7,#1; svc 0"),
    "AArch64": ("--target=aarch64-linux-gnu", "aarch64", "x0", "mov x8, #93; svc 0"),
    "RISC-V": ("--target=riscv64-linux-gnu", "riscv64", "a0", "li a7, 93; ecall"),
}


def exit_status(link, *switches, runner=()):
    subprocess.run([*link, *switches], check=True)
    return subprocess.run([*runner, "./app"], timeout=60).returncode


def test_a_program_with_a_naked_function_computes_the_same_when_tuned(build):
    programs.build(build, "a.c", NAKED, "-flto")
    result("--rounds", "1")
    assert exit_status(LINK, "@../run/link.rsp") == 81 != exit_status(LINK, IPRA)


@pytest.mark.parametrize("target", TARGETS)
def test_outlined_code_computes_the_same_when_tuned(build, target):
    flags, qemu, status, leave = TARGETS[target]
    if not shutil.which(f"qemu-{qemu}") and not os.environ.get("TFOPS_REQUIRE_CLANG"):
        pytest.skip("needs qemu-user")
    Path("b.c").write_text(f'#define STATUS "{status}"\n#define EXIT "{leave}"\n{OUTLINED}')
    link = f"clang-22 {flags} -Oz -flto -fuse-ld=lld -nostdlib -static b.c -o app".split()
    result("--rounds", "1", link=link)
    run = functools.partial(exit_status, link, runner=[f"qemu-{qemu}"])
    assert run("@../run/link.rsp") == 68 != run(IPRA)


def test_a_released_run_resumes_without_the_switch_that_miscompiles(build):
    expected = result("--rounds", "0")
    saved = runs.read_checkpoint(run := Path("../run"))
    saved.settings["switches"] = "a digest"
    saved.state["sizes"]["-enable-ipra"] = 1
    checkpoints.write(run, saved)
    assert result("--rounds", "0")["switches"] == expected["switches"]


def test_the_report_says_that_nothing_was_run_and_that_code_may_be_slower(build):
    printed = tune("--rounds", "0").stdout
    assert BRANCHES in printed and "was not run" in printed and "may run slower" in printed


@pytest.mark.parametrize("place", ["./app", "{}"])
def test_a_switch_that_breaks_the_test_is_never_chosen(build, place):
    before = state(build)
    found = result("--rounds", "4", "--test", f"{place} && objdump -d {place} | grep -q setl")
    assert found["tested"] and found["rejected"] == {BRANCHES: "it breaks the test"}
    assert BRANCHES not in Path("../run/link.rsp").read_text() and state(build) == before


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
