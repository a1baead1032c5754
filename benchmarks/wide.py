"""`export.save`, with its check, as a model gets wider. Each size runs in a process of its own.

python -m benchmarks.wide [--dict 100 1000] [--matrix 1000 10000]

Each feature has 999 edges, and a ReLU layer of 128 follows the encoder.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import measuring


def save(form: str, features: int, folder: Path) -> None:
    import keras

    from tfops import export, layers

    random = np.random.default_rng(0)
    edges = {f"x{at:05}": np.sort(random.lognormal(size=999)) for at in range(features)}
    named = {name: keras.Input([], name=name) for name in edges if form == "dict"}
    inputs = named or keras.Input([features])
    hidden = keras.layers.Dense(128, "relu")(layers.FeatureEncoder(edges)(inputs))
    model = keras.Model(inputs, keras.layers.Dense(1)(hidden))
    start, cpu_start = time.perf_counter(), time.process_time()
    report = export.save(model, folder / "model")
    assert report and report.skipped.keys() <= {"C"}, report  # The widest are too large for C.
    (folder / "seconds").write_text(
        f"{time.perf_counter() - start} {time.process_time() - cpu_start}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dict", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--matrix", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return save(options.child[0], int(options.child[1]), Path(options.child[2]))
    rows = []
    for form in ("dict", "matrix"):
        for features in getattr(options, form):
            with tempfile.TemporaryDirectory() as folder:
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.wide",
                    "--child",
                    form,
                    features,
                    folder,
                ]
                megabytes = measuring.whole_process(command)[2]
                times = [f"{float(s):.1f} s" for s in Path(folder, "seconds").read_text().split()]
            rows.append((f"{features:,}", f"a {form}", *times, f"{megabytes / 1000:.1f} GB"))
    measuring.print_table(
        ["Features", "Given as", "`export.save`", "CPU time", "Peak memory"], rows
    )


if __name__ == "__main__":
    main()
