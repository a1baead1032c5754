"""Takes register eviction through the whole pipeline, and scores it on projects it never saw.

python -m scripts.training_corpus WORK_DIR
python -m scripts.eviction WORK_DIR/corpus OUT_DIR
"""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks import measuring
from tfops.llvm import corpus

_PROJECTS = {"train": ("lua5.4/", "zlib/", "double-conversion/"), "test": ("libyaml/", "tinyxml2/")}


def _tfops(*arguments: object) -> str:
    command = [sys.executable, "-m", "tfops", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    modules, out = corpus.Corpus(sys.argv[1]), Path(sys.argv[2])
    for part, prefixes in _PROJECTS.items():
        corpus.write(out / part, (module for module in modules if module.name.startswith(prefixes)))
    _tfops("record", out / "train", "--decision", "eviction", "--out", out / "traces")
    traces = f"clone.traces = {str(out / 'traces')!r}"
    print(
        _tfops(
            "train", "--gin-file", "eviction_clone", "--gin-binding", traces, "--out", out / "run"
        )
    )
    rows = []
    for title, policy in (("The teacher", "default"), ("Its clone", out / "run/policy")):
        options = ("--decision", "eviction", "--policy", policy, "--json")
        result = json.loads(_tfops("record", out / "test", *options, "--out", out / "scored"))
        counts = [result[key] for key in ("decisions", "baseline_bytes", "policy_bytes")]
        rows.append([title, *(f"{n:,}" for n in counts), f"{1 - counts[2] / counts[1]:.2%}"])
    measuring.print_table(
        ["Evicts", "Decisions", "Bytes, clang alone", "Bytes", "Smaller by"], rows
    )


if __name__ == "__main__":
    main()
