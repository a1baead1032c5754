"""Builds the corpus of the twelve training projects.

    python -m scripts.training_corpus WORK_DIR

The corpus is left in WORK_DIR/corpus, with one top folder for each project.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts import debian_sources

_FLAGS = "-Oz -DNDEBUG -fPIC -ffunction-sections -fdata-sections -w -Xclang -fembed-bitcode=all"

# Source package -> (its sources, its flags).
_PROJECTS = {
    "brotli": ("c/common/*.c c/dec/*.c c/enc/*.c c/tools/*.c", "-Ic/include"),
    "double-conversion": ("double-conversion/*.cc", ""),
    "leveldb": ("db/*.cc table/*.cc util/*.cc", "-I. -Iinclude -DLEVELDB_PLATFORM_POSIX"),
    "libjsoncpp": ("src/lib_json/*.cpp", "-Iinclude"),
    "libyaml": (
        "src/*.c",
        '-Iinclude -DYAML_VERSION_STRING="0.2.5" -DYAML_VERSION_MAJOR=0'
        " -DYAML_VERSION_MINOR=2 -DYAML_VERSION_PATCH=5",
    ),
    "lua5.4": ("src/*.c", '-DLUA_USE_LINUX -DDEB_HOST_MULTIARCH="x86_64-linux-gnu"'),
    "ninja-build": ("src/*.cc", ""),
    "pugixml": ("src/*.cpp", ""),
    "re2": ("re2/*.cc util/rune.cc util/strutil.cc", "-I."),
    "tinyxml2": ("tinyxml2.cpp", ""),
    "yaml-cpp": ("src/*.cpp", "-Iinclude"),
    "zlib": ("*.c", "-DHAVE_UNISTD_H -DHAVE_HIDDEN"),
}
# Tests, generators, other systems' code, and second programs in one folder.
_LEFT_OUT = re.compile(r"test|bench|win32|windows|\.in\.cc|browse|getopt|leveldbutil|luac\.c")


def _compile(tree: Path, source: Path, flags: str, output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    compiler = "clang-22" if source.suffix == ".c" else "clang++-22"
    command = [compiler, *_FLAGS.split(), *flags.split(), "-c", str(source), "-o", str(output)]
    subprocess.run(command, cwd=tree, check=True)


def build(work: Path) -> Path:
    """Compiles the projects with embedded bitcode and returns the folder of objects."""
    trees = debian_sources.fetch(_PROJECTS, work / "src")
    (trees["lua5.4"] / "src/lua5.4-deb-multiarch.h").touch()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = []
        for name, (patterns, flags) in _PROJECTS.items():
            tree = trees[name]
            sources = [p.relative_to(tree) for g in patterns.split() for p in tree.glob(g)]
            for source in sources:
                if not _LEFT_OUT.search(source.name):
                    output = work / "objects" / name / source.with_suffix(".o")
                    jobs.append(pool.submit(_compile, tree, source, flags, output))
        for job in jobs:
            job.result()
    return work / "objects"


def main() -> None:
    work = Path(sys.argv[1]).resolve()
    command = ["corpus", str(build(work)), "--out", str(work / "corpus")]
    subprocess.run([sys.executable, "-m", "tfops", *command], check=True)


if __name__ == "__main__":
    main()
