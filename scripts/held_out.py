"""Checks a policy on six projects that training and tuning never see.

    python -m scripts.held_out WORK_DIR [--policy DIR] [--project NAME]... [--no-tests]

Each library is built by its own build system, once with clang and once with tfops-cc. The script
prints the linked sizes of both, and runs the project's own tests on the second. The first build
is kept for later runs, and gives the corpus WORK_DIR/corpus, for `tfops evaluate`.
"""

import dataclasses
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import measuring
from scripts import debian_sources
from tfops.llvm import corpus, extraction, sizes

_FLAGS = "-Oz -DNDEBUG -fPIC -ffunction-sections -fdata-sections -Qunused-arguments -w"
_CTEST = "ninja -C out -j$JOBS && ctest --test-dir out -j$JOBS --output-on-failure --no-tests=error"


@dataclasses.dataclass(frozen=True)
class Project:
    """Shell commands that run in a copy of the source, and where they leave their results."""

    language: str
    build: str
    library: str
    objects: str
    test: str = _CTEST


def _cmake(source: str, target: str, options: str) -> str:
    # A build type would add its own -O level after ours.
    return (
        'export CFLAGS="$CFLAGS $CPPFLAGS" CXXFLAGS="$CXXFLAGS $CPPFLAGS" && '
        f"cmake -S {source} -B out -G Ninja -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=ON "
        f"{options} && ninja -C out -j$JOBS {target}"
    )


PROJECTS = {
    "expat": Project(
        "C",
        # Debian's patches need XML_DTD to be 1, as it is in the Autoconf build that Debian uses.
        "sed -i 's/define XML_DTD$/& 1/' expat/expat_config.h.cmake && "
        + _cmake("expat", "expat", "-DEXPAT_BUILD_{DOCS,EXAMPLES,TOOLS}=OFF"),
        "out/libexpat.so",
        "out/CMakeFiles/expat.dir",
    ),
    "jansson": Project(
        "C",
        _cmake(
            ".", "jansson", "-DJANSSON_BUILD_SHARED_LIBS=ON -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF"
        ),
        "out/lib/libjansson.so",
        "out/CMakeFiles/jansson.dir",
    ),
    "lz4": Project(
        "C",
        _cmake("build/cmake", "lz4_shared", "-DLZ4_BUILD_{CLI,LEGACY_LZ4C}=OFF"),
        "out/liblz4.so",
        "out/CMakeFiles/lz4_shared.dir",
        "make -C tests -j$JOBS test-fuzzer test-frametest FUZZER_TIME='-T3s -s1'",
    ),
    "muparser": Project(
        "C++",
        _cmake(".", "muparser", "-DENABLE_{SAMPLES,OPENMP}=OFF"),
        "out/libmuparser.so",
        "out/CMakeFiles/muparser.dir",
    ),
    "hunspell": Project(
        "C++",
        "./configure --disable-static --disable-nls && make -C src/hunspell -j$JOBS",
        "src/hunspell/.libs/libhunspell-1.7.so",
        "src/hunspell/.libs",
        "make -C src -j$JOBS && make -C tests -j$JOBS check",
    ),
    "benchmark": Project(
        "C++",
        _cmake(
            ".",
            "benchmark",
            "-DGIT_VERSION=0.0.0 -DBENCHMARK_ENABLE_{GTEST_TESTS,ASSEMBLY_TESTS,WERROR}=OFF",
        ),
        "out/src/libbenchmark.so",
        "out/src/CMakeFiles/benchmark.dir",
    ),
}


def _run(command: str, tree: Path, policy: str | None) -> bool:
    """Runs a command with tfops-cc, or with plain clang embedding bitcode if `policy` is None."""
    scripts = Path(sys.executable).parent
    settings = {"CFLAGS": _FLAGS, "CXXFLAGS": _FLAGS, "LDFLAGS": "-Wl,--gc-sections"}
    settings["JOBS"] = os.environ.get("JOBS") or str(len(os.sched_getaffinity(0)))
    if policy is None:
        settings |= {
            "CC": "clang-22",
            "CXX": "clang++-22",
            "CPPFLAGS": "-Xclang -fembed-bitcode=all",
        }
    else:
        settings |= {"CC": f"{scripts}/tfops-cc", "CXX": f"{scripts}/tfops-c++", "CPPFLAGS": ""}
        settings["TFOPS_POLICY"] = policy
    with _log(tree).open("a") as log:
        done = subprocess.run(
            ["bash", "-c", command], cwd=tree, env=os.environ | settings, stdout=log, stderr=log
        )
    return done.returncode == 0


def _log(tree: Path) -> Path:
    return tree.with_name(f"{tree.name}.log")


def _build(project: Project, source: Path, tree: Path, policy: str | None) -> None:
    print(f"Building {tree} ...", file=sys.stderr, flush=True)
    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(source, tree, symlinks=True)
    _log(tree).unlink(missing_ok=True)
    if not _run(project.build, tree, policy):
        raise click.ClickException(f"The build failed. See {_log(tree)}.")


def _modules(baselines: Path) -> Iterator[corpus.LoadedModuleSpec]:
    for name, project in PROJECTS.items():
        if (baselines / name / project.library).exists():
            for candidate in extraction.candidates(baselines / name / project.objects):
                module = candidate.load()
                if isinstance(module, extraction.Unusable):
                    raise click.ClickException(f"{name}/{module.name}: {module.reason}.")
                yield dataclasses.replace(module, name=f"{name}/{Path(module.name).name}")


def _row(title: str, pairs: list[tuple[sizes.Size, sizes.Size]], tests: str = "") -> list[str]:
    before, after = (sum(side, sizes.Size()) for side in zip(*pairs, strict=True))
    saved = (1 - after.total / before.total, 1 - after.text / before.text)
    return [title, f"{before.total:,}", f"{after.total:,}", *(f"{s:.2%}" for s in saved), tests]


@click.command(help=__doc__)
@click.argument("work", type=click.Path(path_type=Path, resolve_path=True))
@click.option("--policy", default="", help="An export, or `default`. [default: the shipped one]")
@click.option("--project", "names", multiple=True, type=click.Choice(list(PROJECTS)))
@click.option("--tests/--no-tests", default=True)
def main(work: Path, policy: str, names: tuple[str, ...], tests: bool) -> None:
    if policy not in ("", "default"):
        policy = str(Path(policy).resolve())
    sources = debian_sources.fetch(names or PROJECTS, work / "src")
    for name, source in sources.items():
        if not (work / "clang" / name / PROJECTS[name].library).exists():
            _build(PROJECTS[name], source, work / "clang" / name, None)
    corpus.write(work / "corpus", _modules(work / "clang"))
    rows, measured, failed = [], {}, []
    for name, source in sources.items():
        # As long a path as the baseline's, since __FILE__ puts it in the library.
        project, tree = PROJECTS[name], work / "tfops" / name
        _build(project, source, tree, policy)
        before = sizes.section_bytes(work / "clang" / name / project.library)
        measured[name] = (before, sizes.section_bytes(tree / project.library))
        if tests and not _run(project.test, tree, policy):
            failed.append(name)
        outcome = "FAIL" if name in failed else "pass" if tests else "not run"
        rows.append(_row(f"{name} ({project.language})", [measured[name]], outcome))
    for language in sorted({PROJECTS[name].language for name in measured}):
        pairs = [pair for name, pair in measured.items() if PROJECTS[name].language == language]
        rows.append(_row(f"All {language}", pairs))
    rows.append(_row("All", list(measured.values())))
    header = ["Project", "`-Oz` bytes", "Policy bytes", "Smaller by", "`.text` alone", "Own tests"]
    measuring.print_table(header, rows)
    if failed:
        raise click.ClickException(f"See {_log(work / 'tfops' / failed[0])}.")


if __name__ == "__main__":
    main()
