import os
import subprocess

import pytest

from tests.llvm import policies, programs
from tfops.llvm import cache, channel, decisions, linkage

BODY = "(int x) { return external(x) * external(x + 1) + external(x + 2); }"
# Each callee is called a different number of times, which tells their decisions apart.
KINDS = f"""
int external(int);
int exported{BODY}
static int local{BODY}
inline int linkonce{BODY}
namespace std {{ inline int standard{BODY} }}
int entry(int x) {{
  return exported(x) + {" + ".join(["local(x++)"] * 3 + ["linkonce(x++)"] * 3)}
    + {" + ".join(["std::standard(x++)"] * 4)};
}}
"""


def observe(decision, source, *flags):
    command = ["clang-22", "-Oz", "-w", "-c", "-x", "c++", "-", "-o", "-", *flags]
    seen = []
    with channel.Channel(command, decision, stdin=source.encode()) as compiler:
        for observation in compiler:
            seen.append({k: v for k, (v,) in compiler.header.unpack(observation).items()})
            compiler.reply(seen[-1]["inlining_default"])
        return seen, compiler.finish(), compiler.diagnostics


@pytest.mark.clang
def test_each_callee_comes_with_its_linkage():
    seen, _, diagnostics = observe(decisions.INLINING_WITH_LINKAGE, KINDS)
    rows = [(each["callee_users"], *(each[name] for name in linkage.FEATURES)) for each in seen]
    # LLVM counts one more user for a function that other modules can see.
    assert rows == [(2, 0, 0, 0), *[(3, 1, 0, 0)] * 3, *[(4, 0, 1, 0)] * 3, *[(5, 0, 1, 1)] * 4]
    assert diagnostics == ""


@pytest.mark.clang
@pytest.mark.parametrize("flags", [(), ("-g",), ("-O2",), ("-mllvm", "-inline-threshold=500")])
def test_clangs_own_features_and_object_stay_as_they_are(flags):
    source = KINDS + programs.TEMPLATES
    plain, expected, _ = observe(decisions.INLINING, source, *flags)
    seen, made, _ = observe(decisions.INLINING_WITH_LINKAGE, source, *flags)
    assert [{name: each[name] for name in plain[0]} for each in seen] == plain
    assert made == expected


@pytest.mark.clang
def test_a_list_longer_than_the_fifo_holds_arrives_whole():
    names = [f"{'f' * 500}{number}" for number in range(300)]
    source = "int external(int);" + "".join(f"inline int {name}{BODY}" for name in names)
    source += f"int entry(int x) {{ return {' + '.join(f'{name}(x)' for name in names)}; }}"
    seen, _, _ = observe(decisions.INLINING_WITH_LINKAGE, source)
    assert [each["callee_is_linkonce"] for each in seen] == [1] * 300


@pytest.mark.clang
def test_a_users_own_dump_still_reaches_them():
    flags = ("-mllvm", "-print-after=forceattrs")
    seen, _, diagnostics = observe(decisions.INLINING_WITH_LINKAGE, KINDS, *flags)
    assert "define internal" in diagnostics
    assert {each[name] for each in seen for name in linkage.FEATURES} == {0}


@pytest.mark.clang
def test_the_wrapper_marks_every_source_of_a_command(tmp_path):
    policy = policies.saved(policies.inline_if_above("callee_is_local", 0), tmp_path / "policy")
    (tmp_path / "a.c").write_text(programs.CALLS)
    (tmp_path / "b.cc").write_text(KINDS)
    done = subprocess.run(
        ["tfops-cc", "-Oz", "-w", "-c", "a.c", "b.cc"],
        cwd=tmp_path,
        env={**os.environ, "TFOPS_POLICY": policy},
        capture_output=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"twice" not in (tmp_path / "a.o").read_bytes()
    second = (tmp_path / "b.o").read_bytes()
    assert (b"_ZL5local" in second, b"_Z8linkonce" in second) == (False, True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b"define dso_local i32 @f(ptr %0) #0 personality ptr @g {", b"f 2003"),
        (b"define weak_odr void @_ZNSt1aIiE1bEv() comdat {", b"_ZNSt1aIiE1bEv 2003"),
        (b'define internal i32 @"_ZZ1fvENK3$_0clEv"(ptr %0) {', b"_ZZ1fvENK3$_0clEv 2011"),
        (b"define linkonce_odr range(i32 0, 2) i32 @_ZN3Std1fEv() {", b"_ZN3Std1fEv 2017"),
        (b"define linkonce_odr void @_ZNKSt1a1bEv() {", b"_ZNKSt1a1bEv 2027"),
        (b'define void @"a,noinline"() {', None),
        (b'define void @"\\01label"() {', None),
        (b"define internal void @0() {", None),
        (b"declare void @f()", None),
    ],
)
def test_a_definition_gives_a_line_if_its_name_can_be_spelt(line, expected):
    wanted = (
        [expected.replace(b" ", b",function-inline-cost-multiplier=") + b"\n"] if expected else []
    )
    assert list(linkage.attributes([line + b"\n"])) == wanted


def test_scratch_folders_are_never_shared_and_a_killed_runs_files_go(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_places", lambda: (str(tmp_path / "private"),))
    killed = cache.scratch()
    (tmp_path / "private/scratch-0/module.ll").touch()
    beside = linkage.Marker()
    assert os.listdir(killed) == ["module.ll"]
    os.close(killed)
    after = linkage.Marker()
    assert os.listdir(tmp_path / "private/scratch-0") == ["attributes"]
    beside.close()
    after.close()
    assert sorted(path.name for path in tmp_path.glob("private/**/*")) == ["scratch-0", "scratch-1"]
