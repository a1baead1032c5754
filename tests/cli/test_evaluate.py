import json
import subprocess

import pytest
from click.testing import CliRunner

from tests.llvm import policies, programs
from tests.llvm.optimize import sources
from tfops.cli.main import main
from tfops.llvm import corpus, linking, sizes

pytestmark = pytest.mark.clang

SOURCES = {"calls": programs.CALLS, "alone": programs.NO_CALLS}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    modules = [programs.module(text, "-fPIC", name=f"{n}.c") for n, text in SOURCES.items()]
    corpus.write(tmp_path / "corpus", modules)
    policies.saved(policies.inline_if_above("callee_users", -1), tmp_path / "always")
    return tmp_path


def command(*arguments):
    run = CliRunner().invoke(main, ["evaluate", *arguments])
    assert run.exit_code == 0, run.output
    return run


def text_of_a_real_library(folder, *flags):
    for name, text in SOURCES.items():
        programs.build(folder, f"{name}.c", text, "-fPIC", *linking.SECTION_FLAGS, *flags)
    link = "clang-22 -shared -nostdlib -Wl,--gc-sections alone.o calls.o -o real.so"
    subprocess.run(link.split(), cwd=folder, check=True)
    return sizes.section_bytes(folder / "real.so").text


def test_both_sides_match_real_builds_and_the_regression_is_named(folder):
    report = json.loads(command("always", "corpus", "--json").stdout)
    assert report["baseline_text_bytes"] == text_of_a_real_library(folder)
    forced = ("-mllvm", "-inline-threshold=100000")
    assert report["policy_text_bytes"] == text_of_a_real_library(folder, *forced)
    assert report["policy_bytes"] > report["baseline_bytes"] > report["baseline_text_bytes"]
    assert [module["name"] for module in report["worst"]] == ["calls"]
    assert [module["name"] for module in report["modules"]] == ["calls", "alone"]


def test_the_default_changes_nothing_and_a_table_json_and_plot_are_written(folder):
    run = command("default", "corpus", "--modules")
    assert "0 shrank and 0 grew" in run.stdout and "alone" in run.stdout
    report = json.loads((folder / "tfops-evaluation/evaluation.json").read_text())
    assert report["policy_bytes"] == report["baseline_bytes"]
    assert (folder / "tfops-evaluation/evaluation.png").read_bytes()[:4] == b"\x89PNG"


def test_a_module_that_fails_is_named_and_left_out_of_both_sides(folder):
    (folder / "corpus/calls.bc").write_bytes(b"BC\xc0\xde cut short")
    run = command("always", "corpus", "--json")
    report = json.loads(run.stdout)
    assert "calls" in run.stderr and len(report["failures"]) == 1
    assert report["policy_bytes"] == report["baseline_bytes"]


def shell(line):
    subprocess.run(line, shell=True, check=True)


def evaluate(*arguments):
    report = json.loads(command(*arguments, "--json").stdout)
    return report["baseline_bytes"], report["policy_bytes"]


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Sources in the working folder, and a policy that needs the linkage features."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.cc").write_text(programs.CALLS + sources.many_uses(0, 1))
    (tmp_path / "b.cc").write_text("int entry(int); int main(int n, char **) { return entry(n); }")
    policy = policies.saved(policies.inline_if_above("callee_is_local", 0), tmp_path / "policy")
    monkeypatch.setenv("TFOPS_POLICY", policy)
    return tmp_path


def real_sizes(compiling, link):
    """The output's bytes when clang builds it, and when the wrapper does."""
    for compiler in ("clang++-22", "tfops-c++"):
        shell(f"CXX={compiler}; {compiling} && {link.replace('clang++-22', compiler)}")
        yield sizes.section_bytes("out").total


LINK = "clang++-22 -Oz -fuse-ld=lld -nostdlib -Wl,--gc-sections,--unresolved-symbols=ignore-all"


@pytest.mark.parametrize(
    ("flags", "inputs", "usual"),
    [
        ("-flto -fPIC", "-shared -Wl,--icf=all,-Map=out.map a.o b.o", True),
        ("-flto=thin -fno-exceptions", "-Wl,-e,main b.o -L. -lt", True),
        ("--target=aarch64-linux-gnu -fPIC", "-shared b.o libt.a", False),
        ("--target=thumbv7em-none-eabi -flto -fno-exceptions", "-Wl,-e,main a.o b.o", True),
    ],
)
def test_the_figures_are_those_of_the_users_own_link(build, flags, inputs, usual):
    link = f"{LINK} {flags} {inputs} -o out"
    compiling = f"$CXX -Oz {flags} -c a.cc b.cc $EMBED && llvm-ar-22 rcs libt.a a.o"
    expected = tuple(real_sizes(compiling, link))
    shell(f"CXX=clang++-22 EMBED='-Xclang -fembed-bitcode=all'; {compiling}; rm -f out out.map")
    assert CliRunner().invoke(main, ["corpus", ".", "--out", "corpus"]).exit_code == 0
    before = set(build.iterdir())
    assert evaluate("policy", "corpus", "--link", link) == expected and len(set(expected)) == 2
    assert set(build.iterdir()) == before
    assert not usual or evaluate("policy", "corpus") == expected


@pytest.mark.parametrize("kind", ["before the link", "lld's back ends", "distributed"])
def test_a_policy_for_thinlto_back_ends_is_scored_as_the_link_applies_it(build, kind):
    policy = policies.inline_if_above("callee_users", 0)
    policy.description["decision"] = "inlining_in_backends"
    policies.saved(policy, build / "policy")
    compiling = "$CXX -Oz -flto=thin -fPIC -c a.cc b.cc"
    link = f"{LINK} -flto=thin -shared a.o b.o -o out"
    if kind == "lld's back ends":
        compiling += " && llvm-ar-22 rcs libt.a a.o"
        link = link.replace("a.o b.o", "b.o libt.a")
    if kind == "distributed":
        compiling += f" && {link} -Wl,--thinlto-index-only && mkdir -p n && for m in a b; do $CXX"
        compiling += (
            " -Oz -fPIC -c -x ir $m.o -fthinlto-index=$m.o.thinlto.bc -o n/$m.o $EMBED; done"
        )
        link = f"{LINK} -shared n/a.o n/b.o -o out"
    expected = tuple(real_sizes(compiling, link))
    recording = {
        "before the link": f"{compiling} -Xclang -fembed-bitcode=all",
        "lld's back ends": f"{link} -Wl,--save-temps=import,--thinlto-emit-index-files",
        "distributed": f"EMBED='-mllvm -lto-embed-bitcode=post-merge-pre-opt'; {compiling}",
    }
    shell(f"CXX=clang++-22; {recording[kind]}")
    assert CliRunner().invoke(main, ["corpus", ".", "--out", "corpus"]).exit_code == 0
    assert corpus.Corpus("corpus").module_specs[0].has_thinlto == (kind != "before the link")
    assert evaluate("policy", "corpus", "--link", link) == expected and len(set(expected)) == 2


def test_an_object_that_only_shares_a_modules_file_name_is_left_as_it_is(build):
    programs.build(build, "src/a.c", programs.CALLS, "-fPIC", *programs.EMBED)
    programs.build(build, "other/a.c", programs.NO_CALLS, "-fPIC")
    assert CliRunner().invoke(main, ["corpus", ".", "--out", "corpus"]).exit_code == 0
    shell(link := f"{LINK} -shared src/a.o other/a.o -o out")
    assert evaluate("default", "corpus", "--link", link) == (sizes.section_bytes("out").total,) * 2


def test_a_cross_library_with_no_main_keeps_its_functions(build):
    flags = ("--target=thumbv7em-none-eabi", "-flto")
    corpus.write("corpus", [programs.module(programs.NO_CALLS, *flags)])
    # `add.w r0, r0, r0, lsl #1` and `bx lr`.
    assert evaluate("default", "corpus")[0] >= 4 + 2


def test_a_missing_policy_is_one_line(folder, tfops_cli):
    run = tfops_cli("evaluate", "nowhere", "corpus", cwd=folder)
    assert run.returncode == 1 and run.stderr.count("\n") == 1 and "nowhere" in run.stderr
