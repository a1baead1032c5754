import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.llvm import policies, programs
from tests.llvm.optimize import sources
from tfops.llvm import sizes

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
    texts = {"a.c": programs.CALLS, "main.c": programs.MAIN, "box.cc": programs.TEMPLATES}
    texts |= {"bad.c": "int f(void) { return x; }", "odd.c": "int f(int x) { x == 1; return 0; }"}
    texts |= {"s.s": "nop\n", "args": '-Oz -c "a.c" -o "a b.o"'}
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


def run(command, folder, policy, **settings):
    """The status, both streams and every file of the folder."""
    done = subprocess.run(
        command,
        shell=True,
        executable="bash",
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


@pytest.fixture(scope="module")
def locals_only(tmp_path_factory):
    """Inlines `twice` only if it gets the linkage features."""
    policy = policies.inline_if_above("callee_is_local", 0)
    return policies.saved(policy, tmp_path_factory.mktemp("policy"))


@pytest.mark.parametrize(
    ("command", "applies"),
    [
        ("$CC --config ./size.cfg", True),
        ("$CC @<(echo -Oz)", True),
        ("CCC_OVERRIDE_OPTIONS='#+-Oz' $CC", True),
        ("$CC --optimize=z", True),
        ("$CC -Oz -Xlinker -O1", True),
        ("$CC -Oz -iquote -O2", True),
        ("$CC -O2 -Xclang -Oz", True),
        ("$CC -Oz -Xclang -O2", False),
        ("CCC_OVERRIDE_OPTIONS='#O2' $CC -Oz", False),
        ("$CC -Oz @<(echo -O2)", False),
    ],
)
def test_the_level_is_the_one_that_clangs_driver_arrives_at(project, locals_only, command, applies):
    (project / "size.cfg").write_text("-Oz\n")
    command += " -w -c a.c"
    forced = " -mllvm -inline-threshold=100000" * applies
    expected = run(command + forced, project, "", CC="clang-22")
    assert run(command, project, locals_only, CC="tfops-cc") == expected and expected[0] == 0


@pytest.mark.parametrize(
    "flags", ["-flto a.c", "-flto=thin a.c", "-emit-llvm -x c - < a.c", "-save-temps -flto a.c"]
)
def test_bitcode_follows_the_policy_and_keeps_nothing_of_ours(project, locals_only, flags):
    command = f"tfops-cc -Oz -c -o a.o {flags} && llvm-dis-22 a.o -o -"
    status, printed, errors, _ = run(command, project, locals_only)
    assert (status, errors) == (0, b"") and b"@entry" in printed
    assert b"@twice" not in printed and b"multiplier" not in printed


def test_a_policy_for_back_ends_decides_in_a_thinlto_link_and_not_before(project):
    policy = policies.inline_if_above("callee_users", 0)
    policy.description["decision"] = "inlining_in_backends"
    folder = policies.saved(policy, project.parent / "policy")
    assert b"twice" in run("tfops-cc -Oz -flto=thin -c a.c main.c", project, folder)[3]["a.o"]
    link = "$CC -Oz -flto=thin -fuse-ld=lld a.o main.o && ./a.out"
    plain = run(link, project, folder, CC="clang-22")[3]["a.out"]
    _, printed, errors, files = run(link, project, folder, CC="tfops-cc")
    assert (printed.decode(), errors) == (programs.MAIN_PRINTS, b"")
    assert sizes.measure(files["a.out"]).text > sizes.measure(plain).text


@pytest.mark.parametrize(
    "arguments",
    [
        "a.c",
        "-flto -fno-exceptions -fno-asynchronous-unwind-tables box.cc",
        "--target=armv7m-none-eabi box.cc",
    ],
)
def test_the_shipped_policy_leaves_builds_where_it_has_no_gain_to_clang(project, arguments):
    (project / "box.cc").write_text(sources.single_use_templates(0))
    command = f"$CC -Oz -Rpass=inline -c {arguments} -o out.o"
    assert run(command, project, "", CC="tfops-cc") == run(command, project, "", CC="clang-22")


def test_the_commands_start_from_a_python_under_a_path_with_a_space(project, always):
    scripts = Path(shutil.copytree(Path(policies.__file__).parents[2] / "bin", project / "bin"))
    (python := scripts / "python").symlink_to(sys.executable)
    # What pip does to a script that starts with `#!python`.
    launch = scripts / "tfops-launch"
    launch.write_text(launch.read_text().replace("#!python", f"#!{python}"))
    (project / "cc").symlink_to(scripts / "tfops-cc")
    command = "./cc -Oz -c a.c && bin/tfops-c++ -Oz box.cc; ./a.out"
    status, _, errors, files = run(command, project, always, PYTHONPATH=os.pathsep.join(sys.path))
    assert (status, errors) == (42, b"") and b"twice" not in files["a.o"]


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
    assert status == 0 and "tfops.runtime.fixed_point" in imported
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
