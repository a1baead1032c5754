"""Whole-project build time with tfops-cc, beside plain clang.

    python -m benchmarks.wrapper [SOURCES_DIR] [--rounds N]

The projects' Debian sources are fetched into SOURCES_DIR, once. The policy is the one in
TFOPS_POLICY, or else the shipped one, which leaves C to clang.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

import tfops
from benchmarks import measuring
from scripts import debian_sources
from tfops.llvm import clang

# Source package -> (language, sources, flags).
_PROJECTS = {
    "lua5.4": ("C", "src/*.c", "-DLUA_USE_LINUX -DDEB_HOST_MULTIARCH='\"x\"' -I."),
    "zlib": ("C", "*.c", "-DHAVE_UNISTD_H"),
    "double-conversion": ("C++", "double-conversion/*.cc", ""),
    "libjsoncpp": ("C++", "src/lib_json/*.cpp", "-I$(TREE)/include"),
}


def _build(folder: Path, compiler: str, policy: str) -> tuple[float, float, list[bytes]]:
    """Seconds, the largest process in megabytes, and the objects."""
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    start = time.perf_counter()
    make = subprocess.Popen(
        ["make", "-sB", jobs, f"CC={compiler}"],
        cwd=folder,
        env={**os.environ, "TFOPS_POLICY": policy},
    )
    _, status, usage = os.wait4(make.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"The build with {compiler} failed.")
    return seconds, usage.ru_maxrss / 1e3, [o.read_bytes() for o in sorted(folder.glob("*.o"))]


def _measure(name: str, tree: Path, folder: Path, rounds: int) -> list[object]:
    language, pattern, flags = _PROJECTS[name]
    sources = sorted(tree.glob(pattern))
    rules = [
        f"TREE = {tree.resolve()}",
        f"all: {' '.join(f'{source.stem}.o' for source in sources)}",
    ]
    rules += [f"{s.stem}.o:\n\t$(CC) -Oz -DNDEBUG -fPIC -w {flags} -c '{s}' -o $@" for s in sources]
    (folder / "Makefile").write_text("\n".join(rules) + "\n")
    (folder / "lua5.4-deb-multiarch.h").touch()
    wrapper = str(Path(sys.executable).with_name("tfops-cc"))
    plain, chosen = (clang.find(), ""), (wrapper, os.environ.get("TFOPS_POLICY", ""))
    replayed = _build(folder, wrapper, "default")[2]
    turns = [(_build(folder, *plain), _build(folder, *chosen)) for _ in range(rounds)]
    alone, wrapped = zip(*turns, strict=True)
    if replayed != alone[0][2] or any(build[2] != wrapped[0][2] for build in wrapped):
        raise RuntimeError(f"The objects of {name} differ where they must be identical.")
    (before, memory_before, _), (after, memory_after, _) = min(alone), min(wrapped)
    return [
        f"{name} ({language}, {len(sources)} files)",
        f"{before:.2f} s",
        f"{after:.2f} s",
        f"{after / before:.2f}×",
        "1.3×",
        f"{memory_before:.0f} / {memory_after:.0f} MB",
    ]


@click.command(help=__doc__)
@click.argument(
    "sources", type=click.Path(path_type=Path), default=Path.home() / ".cache/tfops/sources"
)
@click.option("--rounds", default=9, help="Builds on each side, of which the fastest counts.")
def main(sources: Path, rounds: int) -> None:
    # Installing a wheel with pip does this; a checkout may have no bytecode yet.
    compileall.compile_dir(Path(tfops.__file__).parent, quiet=1)
    rows = []
    for name, tree in debian_sources.fetch(_PROJECTS, sources).items():
        with tempfile.TemporaryDirectory() as folder:
            rows.append(_measure(name, tree, Path(folder), rounds))
    header = ["Project", "clang", "tfops-cc", "Ratio", "At most", "Largest process, each"]
    measuring.print_table(header, rows)


if __name__ == "__main__":
    main()
