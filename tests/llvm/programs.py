"""Small programs for the compiler tests, and ways to build and watch them."""

import functools
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tfops.llvm import corpus, extraction

EMBED = ["-Xclang", "-fembed-bitcode=all"]

# At -Oz clang inlines the one call to `once`, and neither call to `twice`.
CALLS = """
int external(int);
static int once(int x) { return x + 1; }
static int twice(int x) {
  for (int i = 0; i < 3; i++) x += external(x) * external(i) + external(x - i);
  return x;
}
int entry(int x) { return once(x) + twice(x) + twice(x + 7); }
"""
MAIN = """
#include <stdio.h>
int entry(int);
int external(int x) { return x % 2 != 0; }
int main(void) { printf("%d\\n", entry(1)); return 0; }
"""
# entry(1) = once(1) + twice(1) + twice(8), where twice goes 1, 2, 3, 4 and 8, 8, 9, 10.
MAIN_PRINTS = "16\n"
NO_CALLS = "int alone(int x) { return x * 3; }\n"
TEMPLATES = """
template <class T> struct Box {
  T *items = nullptr; int size = 0;
  ~Box() { delete[] items; }
  void add(const T &item) {
    if (size > 9) throw size;
    T *more = new T[size + 1];
    for (int i = 0; i < size; i++) more[i] = items[i];
    more[size++] = item; delete[] items; items = more;
  }
  T last() const { return items[size - 1]; }
};
int main(int count, char **) {
  Box<int> a; Box<double> b;
  a.add(count); a.add(2); b.add(40.5);
  return a.last() + int(b.last());
}
"""
# More values are live across the calls than there are registers to keep them in.
CROWDED = (
    "long step(long);\nlong crowded(long *p, int n) {\n"
    + "".join(f"  long v{i} = p[{i}];\n" for i in range(14))
    + "  while (n--) {\n"
    + "".join(f"    v{i} += step(v{(i + 5) % 14}) ^ v{(i * 3 + 1) % 14};\n" for i in range(14))
    + f"  }}\n  return {' + '.join(f'v{i}' for i in range(14))};\n}}\n"
)


def build(folder, name, source, *flags, compiler="clang-22", **options):
    """Writes a source file, compiles it at -Oz and returns the object."""
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    command = [compiler, "-Oz", *flags, "-c", path.name]
    subprocess.run(command, cwd=path.parent, check=True, **options)
    return path.with_suffix(".o").read_bytes()


@functools.cache
def module(source, *flags, name="module.c"):
    with tempfile.TemporaryDirectory() as folder:
        build(folder, name, source, *flags, *EMBED)
        (candidate,) = extraction.candidates(folder)
        return candidate.load()


def write_corpus(folder, **sources):
    corpus.write(folder, [module(text, name=f"{name}.c") for name, text in sources.items()])
    return folder


def survivors(processes, seconds=60):
    """Those of `processes` that have not ended within a generous time."""

    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while (left := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return left
