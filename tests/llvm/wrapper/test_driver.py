import os
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.llvm import policies, programs

pytestmark = pytest.mark.clang


@pytest.fixture(scope="module")
def always(tmp_path_factory):
    """Inlines every call, so an object built with it has no `twice`."""
    policy = policies.inline_if_above("callee_users", 0)
    return policies.saved(policy, tmp_path_factory.mktemp("policy"))


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    sources = {"a.c": programs.CALLS, "main.c": programs.MAIN, "box.cc": programs.TEMPLATES}
    sources |= {"bad.c": "int f(void) { return x; }", "odd.c": "int f(int x) { x == 1; return 0; }"}
    sources |= {"s.s": "nop\n", "args": '-Oz -c "a.c" -o "a b.o"'}
    for name, text in sources.items():
        (folder / name).write_text(text)
    return folder


def run(command, folder, policy, **settings):
    """The status, both streams and every file of the folder."""
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env={**os.environ, "TFOPS_POLICY": policy, **settings},
        capture_output=True,
        timeout=600,
    )
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    return done.returncode, done.stdout, done.stderr, files


@pytest.mark.parametrize(
    "command",
    [
        "$CC -Oz -g -Werror -MD -MF a.d -c a.c",
        "$CC -Oz -c a.c main.c odd.c s.s -Wall",
        "$CC -Oz -Werror -c a.c main.c && $CC -Oz -Werror a.o main.o && ./a.out",
        "$CXX -Oz box.cc -o box; ./box",
        "$CC @args",
        "$CC -Oz -S -x c - -o - < a.c",
        "$CC -Oz -E a.c",
        "$CC -Oz -c bad.c a.c",
        "$CXX -Oz -c absent.c -o",
        "$CC -Oz -g -grecord-command-line -c a.c",
        "$CC --version; $CC",
    ],
)
def test_the_default_policy_is_clang_to_the_byte(project, command):
    before = set(project.iterdir())
    expected = run(command, project, "", CC="clang-22", CXX="clang++-22")
    for made in set(project.iterdir()) - before:
        made.unlink()
    assert run(command, project, "default", CC="tfops-cc", CXX="tfops-c++") == expected


def test_a_policy_changes_the_code_and_not_its_result(project, always):
    status, printed, errors, files = run("tfops-cc -Oz main.c a.c && ./a.out", project, always)
    assert (status, printed.decode(), errors) == (0, programs.MAIN_PRINTS, b"")
    assert b"twice" not in files["a.out"]


def test_the_same_policy_gives_the_same_object_even_if_it_records_its_command(project, always):
    command = "tfops-cc -frecord-command-line @args"
    first = run(command, project, always)
    assert b"twice" not in first[3]["a b.o"]
    assert run(command, project, always, XDG_CACHE_HOME=str(project.parent)) == first


def test_without_a_choice_the_shipped_policy_decides(project):
    status, _, remarks, _ = run("tfops-c++ -Oz -Rpass=inline box.cc; ./a.out", project, "")
    assert status == 42
    assert b"inline-ml" in remarks


def test_other_levels_are_left_to_clang_unless_asked_for(project, always):
    assert b"twice" in run("tfops-cc -Oz -Os -c a.c", project, always)[3]["a.o"]
    asked = run("tfops-cc -Os -c a.c", project, always, TFOPS_LEVELS="-Os,z")
    assert b"twice" not in asked[3]["a.o"]


def test_an_eviction_policy_is_deployed_too(project):
    policy = policies.saved(policies.evict_first(), project.parent / "policy")
    (project / "crowded.c").write_text(programs.CROWDED)
    (project / "use.c").write_text(
        "#include <stdio.h>\nlong crowded(long *, int), p[14] = {3, 1, 4, 1, 5, 9, 2, 6};\n"
        'long step(long x) { return x / 3; }\nint main() { printf("%ld", crowded(p, 4)); }'
    )
    ours = run("tfops-cc -Oz crowded.c use.c && ./a.out", project, policy)
    theirs = run("clang-22 -Oz crowded.c use.c && ./a.out", project, "")
    assert ours[:3] == theirs[:3] and ours[0] == 0
    assert ours[3]["a.out"] != theirs[3]["a.out"]


def test_a_compile_imports_nothing_heavy(project, always):
    script = "from tfops.llvm import wrapper; import sys; sys.stderr.write('START'); wrapper.cc()"
    root = os.path.dirname(os.path.dirname(os.path.dirname(policies.__file__)))
    command = f'python -S -X importtime -c "{script}" -Oz -c a.c'
    status, _, log, _ = run(command, project, always, PYTHONPATH=root)
    imported = {line.rpartition("|")[2].strip() for line in log.decode().splitlines()}
    assert status == 0 and "tfops.llvm.wrapper.network" in imported
    assert not imported & {"numpy", "re", "json", "typing", "subprocess", "pathlib", "enum"}


@pytest.mark.parametrize(
    ("policy", "message"),
    [("absent", "There is no absent in"), (".", "policy.tfops"), ("../old", "'retired_feature'")],
)
def test_a_bad_policy_is_one_line_and_no_object(project, policy, message):
    policies.saved(policies.inline_if_above("retired_feature", 0), project.parent / "old")
    before = os.listdir(project)
    status, _, errors, _ = run("tfops-cc -Oz -c a.c", project, policy)
    (line,) = errors.decode().splitlines()
    assert status == 1 and line.startswith("tfops-cc: error: ") and message in line
    assert os.listdir(project) == before


@pytest.mark.parametrize(
    ("victim", "number", "flags"),
    [
        ("wrapper", signal.SIGINT, ["-o", "slow.o"]),
        ("wrapper", signal.SIGTERM, ["-o", "slow.o"]),
        ("wrapper", signal.SIGKILL, ["-o", "slow.o"]),
        ("wrapper", signal.SIGKILL, ["a.c"]),
        ("clang", signal.SIGKILL, ["-o", "slow.o"]),
        ("clang", signal.SIGSEGV, ["-o", "slow.o", "-fno-crash-diagnostics"]),
    ],
)
def test_a_signal_leaves_no_compiler_and_no_file(project, always, victim, number, flags):
    gate = project.parent / "gate.h"
    os.mkfifo(gate)
    (project / "slow.c").write_text(f'#include "{gate}"\n{programs.CALLS}')
    before = set(os.listdir(project))
    wrapper = subprocess.Popen(
        ["env", "--default-signal", "tfops-cc", "-Oz", "-c", "slow.c", *flags],
        cwd=project,
        env={**os.environ, "TFOPS_POLICY": always, "TMPDIR": str(project)},
        stderr=subprocess.PIPE,
    )
    with gate.open("w"):
        assert [name for name in os.listdir(project) if name.endswith(".o.tmp")]
        compilers = psutil.Process(wrapper.pid).children(recursive=True)
        (wrapper if victim == "wrapper" else compilers[-1]).send_signal(number)
        errors = wrapper.communicate(timeout=120)[1]
        assert programs.survivors(compilers) == []
    assert wrapper.returncode == -number or (victim == "clang" and wrapper.returncode)
    assert b"Traceback" not in errors
    assert set(os.listdir(project)) == before


BUILD_SYSTEMS = {
    "make": (
        "Makefile",
        "CFLAGS = -Oz\nout/app: a.o main.o\n\tmkdir -p out && $(CC) $(CFLAGS) $^ -o $@\n",
        "make -j4",
    ),
    "cmake": (
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(app a.c main.c)\n",
        "cmake -B out -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_C_FLAGS_MINSIZEREL=-Oz "
        "&& cmake --build out -j4",
    ),
    "meson": (
        "meson.build",
        "project('p', 'c')\nexecutable('app', 'a.c', 'main.c')\n",
        "meson setup out --buildtype=plain -Dc_args=-Oz && meson compile -C out -j4",
    ),
}


@pytest.mark.parametrize("tool", BUILD_SYSTEMS)
def test_build_systems_take_the_wrapper(project, always, tool):
    if not shutil.which(tool) and not os.environ.get("TFOPS_REQUIRE_CLANG"):
        pytest.skip(f"needs {tool}")
    name, content, command = BUILD_SYSTEMS[tool]
    (project / name).write_text(content)
    status, printed, errors, _ = run(f"{command} && out/app", project, always, CC="tfops-cc")
    assert status == 0, printed + errors
    assert printed.decode().endswith(programs.MAIN_PRINTS)
    assert b"twice" not in (project / "out/app").read_bytes()
