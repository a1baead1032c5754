"""The whole job, from a file to predictions, at two sizes: its time and its peak memory.

Run `python -m benchmarks.whole_job`. One process adapts a TableEncoder, trains for an epoch and
exports; then `tfops predict` answers every row. The table has 10 numbers, 2 words and a date.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.measuring import print_table, whole_process

ROWS_A_PART = 100_000
TRAIN = """
import sys
import keras
from tfops import export, layers

source, out = sys.argv[1:]
encoder = layers.TableEncoder(exclude=["y"])
encoder.adapt(source)
inputs = encoder.inputs()
model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Dense(128, "relu")(encoder(inputs))))
model.compile("adam", "mse")
model.fit(encoder.dataset(source, 1024, label="y", shuffle=10_000), verbose=0)
export.save(model, out)
"""


def part(seed: int) -> pa.Table:
    random = np.random.default_rng(seed)
    columns = {f"x{at}": random.lognormal(0, 1, ROWS_A_PART).round(4) for at in range(10)}
    for name, count in ("kind", 8), ("city", 500):
        words = np.array([f"{name}{at}" for at in range(count)])
        columns[name] = words[random.zipf(1.3, ROWS_A_PART) % count]
    columns["day"] = np.datetime64("2020-01-01") + random.integers(0, 1500, ROWS_A_PART)
    return pa.table(
        {**columns, "y": (np.log1p(columns["x0"]) + (columns["kind"] == "kind1")).round(4)}
    )


def write(path: Path, rows: int) -> None:
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, part(0).schema) as file:
        for start in range(0, rows, ROWS_A_PART):
            file.write_table(part(start)[: rows - start])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[10**6, 10**7])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    given = parser.parse_args()
    found = []
    for rows in given.rows:
        with tempfile.TemporaryDirectory() as folder:
            source, model = Path(folder, f"rows.{given.format}"), Path(folder, "model")
            write(source, rows)
            train = whole_process([sys.executable, "-c", TRAIN, source, model])
            predict = ["-m", "tfops", "predict", model, source, "--out", Path(folder, "out.csv")]
            answer = whole_process([sys.executable, *predict])
        found.append([train[0], train[2], answer[0], answer[2], train[0] + answer[0]])
    table = [
        [f"{n:,}", *(f"{v:,.1f}" for v in row)] for n, row in zip(given.rows, found, strict=True)
    ]
    table.append(["Ratio", *(f"{each:.2f}" for each in np.divide(found[1], found[0]))])
    print_table(
        ["Rows", "To the export, s", "Peak MB", "Predicting, s", "Peak MB", "All, s"], table
    )


if __name__ == "__main__":
    main()
