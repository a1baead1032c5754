"""Sizes of the six held-out libraries in each kind of build, by clang, gcc, the policy and tuning.

    python -m scripts.builds WORK_DIR [--kind KIND]... [--project NAME]... [--column NAME]...

A kind is `plain`, or some of the words `lean`, `lto`, `thin`, `aarch64` and `cortex-m4`, joined by
`+`. Builds and tuning runs are kept in WORK_DIR, so a later run goes on from them.
"""

import dataclasses
import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

import click

from benchmarks import measuring
from scripts import debian_sources, libraries
from tfops.llvm import builds, jobs, sizes
from tfops.llvm.tune import tuning
from tfops.workers import threads

_KINDS = (
    *("plain", "lto", "thin", "lean", "lean+lto"),
    *("aarch64", "aarch64+lean+lto", "cortex-m4+lean+lto"),
)
_FLAGS = {
    "": "-Oz -DNDEBUG -w -ffunction-sections -fdata-sections",
    "plain": "",
    "lto": "-flto",
    "thin": "-flto=thin",
    "lean": "-fvisibility-inlines-hidden",
    "aarch64": "--target=aarch64-linux-gnu",
    "cortex-m4": "--target=thumbv7em-none-eabi -mcpu=cortex-m4"
    " -isystem /usr/lib/picolibc/arm-none-eabi/include",
}
_NO_EXCEPTIONS = "-fno-exceptions -fno-unwind-tables -fno-asynchronous-unwind-tables"
# A test runs on an emulated board. Its arguments, files and exit status go by semihosting.
_FIRMWARE_LINK = (
    "arm-none-eabi-gcc -mcpu=cortex-m4 --specs=picolibc.specs --oslib=semihost --crt0=semihost"
    " -Wl,--defsym=__flash=0,--defsym=__flash_size=4M,--defsym=__stack_size=1M"
    " -Wl,--defsym=__ram=0x21000000,--defsym=__ram_size=16M"
)
_FIRMWARE_TESTS = "-fno-lto -UNDEBUG -UHAVE_UNISTD_H -Wno-implicit-function-declaration"
_ON_BOARD = """on_board() {
  qemu-system-arm -machine mps2-an386 -display none -nic none -kernel "$1" \\
    -semihosting-config "enable=on,arg=${*:2}"
}
"""
_COMPILERS = {
    "clang": ("clang-22", "clang++-22"),
    "gcc": ("gcc", "g++"),
    "policy": ("tfops-cc", "tfops-c++"),
}
_COLUMNS = ("gcc", "policy", "tuned")
_ALL = libraries.HELD_OUT | libraries.TRAINING


@dataclasses.dataclass(frozen=True)
class Job:
    """One library in one kind of build."""

    library: libraries.Library
    tree: Path
    kind: frozenset[str]
    folder: Path

    def compiler(self, column: str) -> str:
        name = _COMPILERS[column][self.library.language == "C++"]
        return str(Path(sys.executable).with_name(name)) if column == "policy" else name

    def flags(self) -> list[str]:
        text = " ".join(_FLAGS[word] for word in sorted({"", *self.kind}))
        if "lean" in self.kind and not self.library.needs_exceptions:
            text += f" {_NO_EXCEPTIONS}"
        text += "" if "cortex-m4" in self.kind else " -fPIC"
        return [*text.split(), *self.library.flags.split(), f"-I{self.tree.parent}/headers"]

    def files(self, patterns: str) -> list[str]:
        found = (file for pattern in patterns.split() for file in sorted(self.tree.glob(pattern)))
        return [str(file.relative_to(self.tree)) for file in found]

    def link(self, column: str) -> list[str]:
        """Compiles what is missing, and returns the link command less its output."""
        sources = self.files(self.library.sources)
        objects = [self.folder / column / f"{Path(source).stem}.o" for source in sources]
        command = [self.compiler(column), *self.flags()]
        objects[0].parent.mkdir(parents=True, exist_ok=True)
        pairs = zip(sources, objects, strict=True)
        missing = [[*command, "-c", source, "-o", o] for source, o in pairs if not o.exists()]
        list(threads.commands_in_order(lambda words: _run(words, self.tree), missing))
        command = [self.compiler("gcc" if column == "gcc" else "clang"), *self.flags()]
        command += [*map(str, objects), "-Wl,--gc-sections"]
        command += ["-fuse-ld=gold" if column == "gcc" else "-fuse-ld=lld"]
        command += ["-Wl,--icf=all"] * ("lean" in self.kind)
        if "cortex-m4" not in self.kind:
            return [*command, "-shared", "-Wl,-soname,library.so"]
        names = _run(["llvm-nm-22", "-gUj", *objects]).split()
        kept = [f"-Wl,-u,{n}" for n in names if n.startswith(self.library.api) and n[-1] != ":"]
        return [*command, "-nostdlib", "-Wl,-e,0,--unresolved-symbols=ignore-all", *kept]

    def policy_applies(self) -> bool:
        """Where it does not, `tfops-cc` becomes clang, and a second build would be the same."""
        source = str(self.tree / self.files(self.library.sources)[0])
        (job,) = jobs.ask([self.compiler("clang"), *self.flags(), "-c", source])
        return "TFOPS_POLICY" in os.environ or builds.shipped_helps(builds.Build(job))

    def size(self, column: str, minutes: float, rounds: int | None) -> int:
        maker = "policy" if column == "tuned" else column
        maker = "clang" if maker == "policy" and not self.policy_applies() else maker
        output = self.folder / (maker if column != "tuned" else column) / "library.so"
        if column == "tuned":
            command = [*self.link(maker), "-o", str(output)]
            tuning.tune(command, output.parent, minutes=minutes, rounds=rounds)
            _run([*command, f"@{output.parent / tuning.RESPONSE_FILE}"])
        elif not output.exists():
            _run([*self.link(maker), "-o", output])
        return sizes.section_bytes(output).total

    def test_seconds(self, column: str) -> float:
        """The CPU time of the library's own tests, which must pass."""
        programs = self.folder / "tests"
        if "cortex-m4" in self.kind:
            programs, run = programs / column, "on_board"
            self._link_firmware_tests(column, programs)
        else:
            run = "qemu-aarch64 -L /usr/aarch64-linux-gnu" if "aarch64" in self.kind else ""
            self._link_tests(programs)
        settings = [f"BIN={programs}", f"RUN={run}", f"LD_LIBRARY_PATH={self.folder / column}"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        _run(["env", *settings, "bash", "-c", _ON_BOARD + self.library.test], self.tree)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def _link_firmware_tests(self, column: str, programs: Path) -> None:
        """Links each test with picolibc, and with the code that the column's LTO link makes."""
        (objects := programs.with_name(f"{column}-objects")).mkdir(parents=True, exist_ok=True)
        programs.mkdir(exist_ok=True)
        link = [*self.link("clang"), *(f"-Wl,-u,{name}" for name in self.library.internals)]
        if column == "tuned":
            link.append(f"@{self.folder / column / tuning.RESPONSE_FILE}")
        _run([*link, f"-Wl,--lto-obj-path={objects}/library.o", "-o", objects / "library"])
        for patterns in self.library.programs:
            compiled = [objects / f"{Path(source).stem}.o" for source in self.files(patterns)]
            for source, each in zip(self.files(patterns), compiled, strict=True):
                flags = [*self.flags(), *_FIRMWARE_TESTS.split()]
                _run(["clang-22", *flags, "-c", source, "-o", each], self.tree)
            program = programs / compiled[0].stem
            _run([*_FIRMWARE_LINK.split(), *compiled, objects / "library.o", "-o", program])

    def _link_tests(self, programs: Path) -> None:
        programs.mkdir(exist_ok=True)
        target = _FLAGS["aarch64"].split() * ("aarch64" in self.kind)
        for patterns in self.library.programs:
            sources = self.files(patterns)
            if not (program := programs / Path(sources[0]).stem).exists():
                command = [self.compiler("clang"), "-w", *target, *self.library.flags.split()]
                command += [f"-I{self.tree.parent}/headers", *sources, "-fuse-ld=lld", "-lm"]
                _run([*command, self.folder / "clang/library.so", "-o", program], self.tree)


def _run(command: list, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        printed = (done.stdout + done.stderr)[-2000:]
        raise click.ClickException(f"{' '.join(map(str, command))}\nfailed:\n{printed}")
    return done.stdout


def _has(kind: frozenset[str], column: str) -> bool:
    if column == "gcc":
        return kind <= {"plain", "lean", "lto"}
    return column == "policy" or not kind.isdisjoint({"lto", "thin"})


@click.command(help=__doc__)
@click.argument("work", type=click.Path(path_type=Path, resolve_path=True))
@click.option("--kind", "kinds", multiple=True, default=_KINDS)
@click.option("--project", "names", multiple=True, type=click.Choice(list(_ALL)))
@click.option("--column", "columns", multiple=True, default=_COLUMNS, type=click.Choice(_COLUMNS))
@click.option("--minutes", default=10.0, help="For tuning each library.")
@click.option("--rounds", type=int, help="Ends tuning here, so that it repeats exactly.")
@click.option("--tests", is_flag=True, help="Run each tuned library's tests, and time them.")
def main(
    work: Path,
    kinds: tuple[str, ...],
    names: tuple[str, ...],
    columns: tuple[str, ...],
    minutes: float,
    rounds: int | None,
    tests: bool,
) -> None:
    trees = debian_sources.fetch(names or libraries.HELD_OUT, work / "src")
    (work / "src/headers").mkdir(exist_ok=True)
    for name in libraries.EMPTY_HEADERS:
        (work / "src/headers" / name).touch()
    rows = []
    for title in kinds:
        kind = frozenset(title.split("+"))
        ratios: dict[str, list[float]] = {column: [] for column in columns if _has(kind, column)}
        for name, tree in trees.items():
            if "cortex-m4" in kind and _ALL[name].language != "C":
                continue
            print(f"{title}: {name} ...", file=sys.stderr, flush=True)
            job = Job(_ALL[name], tree, kind, work / "builds" / title / name)
            baseline = job.size("clang", minutes, rounds)
            for column, found in ratios.items():
                found.append(job.size(column, minutes, rounds) / baseline)
            times = ""
            if tests and "tuned" in ratios:
                times = " / ".join(f"{job.test_seconds(each):.2f}" for each in ("clang", "tuned"))
            gains = (f"{1 - ratios[c][-1]:.2%}" if c in ratios else "" for c in columns)
            rows.append([title, name, f"{baseline:,}", *gains, times])
        means = {c: statistics.geometric_mean(found) for c, found in ratios.items() if found}
        gains = (f"{1 - means[c]:.2%}" if c in means else "" for c in columns)
        rows.append([title, "geometric mean", "", *gains, ""])
    header = ["Build", "Library", "Clang's bytes", *(f"Smaller: {column}" for column in columns)]
    measuring.print_table([*header, "Tests' CPU seconds, clang / tuned"], rows)


if __name__ == "__main__":
    main()
