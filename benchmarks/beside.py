"""Encoding, fitting and epochs in this checkout, beside another checkout such as a release's.

    git worktree add ../release 813eaf9
    python -m benchmarks.beside ../release

Each checkout has a process of its own. The two take turns, so that drift hits both.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import measuring, skewed

Case = tuple[str, Callable[[], object]]


def cases(folder: Path) -> Iterator[Case]:
    """Each has 35 features."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet
    import tensorflow as tf

    from benchmarks import epoch
    from tfops import layers, vocab

    for make in skewed.integers, skewed.floats:
        kind, table = make.__name__, make(500_000)
        encoder = layers.FeatureEncoder(skewed.edges(make(100_000)))
        for size in 256, 65_536:
            batch = {name: tf.constant(column[:size]) for name, column in table.items()}
            yield f"Encode {size:,} rows of {kind}", functools.partial(encoder, batch)
        yield f"Fit 500,000 rows of {kind} from arrays", functools.partial(vocab.fit, table)
        writers = {"Parquet": pyarrow.parquet.write_table, "CSV": pyarrow.csv.write_csv}
        for form, write in writers.items():
            path = folder / f"{kind}.{form.lower()}"
            write(pa.table(table), path)
            yield (
                f"Fit 500,000 rows of {kind} from {form}",
                functools.partial(vocab.fit_files, path),
            )

    table = skewed.floats(98_304)
    table["y"] = np.log(table["feature_00"]) + np.tanh(table["feature_01"])
    path = folder / "labelled.parquet"
    pyarrow.parquet.write_table(pa.table(table), path)
    for encoding, layer in ("LearnedBins", None), ("QuantileNormalize", layers.QuantileNormalize()):
        for source, train in epoch.contenders(layer, table, path).items():
            if source.startswith("from"):
                yield f"384 steps with `{encoding}`, {source}", train


def serve() -> None:
    """Prints the cases' names, and then the seconds of each case that is asked for."""
    with tempfile.TemporaryDirectory() as folder:
        calls = dict(cases(Path(folder)))
        print(json.dumps(list(calls)), flush=True)
        for line in sys.stdin:
            call = {"case": calls[line.strip()]}
            print(measuring.race(call, rounds=1)["case"], flush=True)


def start(checkout: Path) -> subprocess.Popen[str]:
    """A process that runs this file's cases with the package in `checkout`."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, "-P", __file__, "--serve"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout's folder")
    parser.add_argument("--rounds", type=int, default=3)
    given, rows = parser.parse_args(), []
    with contextlib.ExitStack() as stack:
        checkouts = Path(__file__).parent.parent, given.other
        processes = [stack.enter_context(start(checkout)) for checkout in checkouts]
        names, _ = (json.loads(process.stdout.readline()) for process in processes)
        for name in names:
            times: tuple[list[float], list[float]] = [], []
            for _ in range(given.rounds):
                for process, own in zip(processes, times, strict=True):
                    print(name, file=process.stdin, flush=True)
                    own.append(float(process.stdout.readline()))
            ours, others = map(statistics.median, times)
            rows.append([name, f"{1e3 * ours:.4g}", f"{1e3 * others:.4g}", f"{ours / others:.2f}"])
    measuring.print_table(["Case", "This (ms)", "The other (ms)", "Ratio"], rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        main()
