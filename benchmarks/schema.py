"""What reading by a schema costs: one record, and `tfops fit` on a large table in two spellings.

Run with `python -m benchmarks.schema [--rows N] [--beside FOLDER]`. FOLDER holds the source of
another release, whose `tfops fit` then takes turns with this one.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import measuring
from tfops import vocab


def table(rows: int) -> pl.DataFrame:
    """Nine columns of numbers, one with gaps; four of words; and one of dates with times."""
    random = np.random.default_rng(0)
    columns = {f"n{i}": random.lognormal(i, 1, rows).astype(int) for i in range(6)}
    columns |= {f"x{i}": random.lognormal(3 * i, 1, rows).round(2) for i in range(3)}
    columns["x0"][::10] = np.nan
    for size in 3, 20, 500, 20_000:
        words = np.array([f"word {i}" for i in range(size)])
        columns[f"w{size}"] = words[random.integers(size, size=rows)]
    minutes = random.integers(26_000_000, 28_000_000, rows)
    columns["when"] = minutes.astype("datetime64[m]").astype("datetime64[ms]")
    return pl.DataFrame(columns).fill_nan(None)


def write(frame: pl.DataFrame, folder: Path) -> dict[str, Path]:
    names = {"CSV": "a.csv", "CSV with 12,5 and 31.01.2024": "b.csv", "Parquet": "c.parquet"}
    plain, german, parquet = paths = [folder / name for name in names.values()]
    frame.write_csv(plain, datetime_format="%Y-%m-%d %H:%M")
    frame.write_csv(german, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
    frame.write_parquet(parquet)
    return dict(zip(names, paths, strict=True))


def fit_seconds(source: Path, path: Path) -> float:
    """The wall time of the whole command, run from the folder that holds its source."""
    command = ["env", "-C", source, f"PYTHONPATH={source}", sys.executable, "-m", "tfops", "fit"]
    with tempfile.TemporaryDirectory() as out:
        return measuring.whole_process([*command, path, "--out", out])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--beside", type=Path)
    arguments = parser.parse_args()
    frame = table(arguments.rows)

    schema = vocab.fit_table(frame[:10_000]).schema
    record = frame.row(1, named=True)
    record["when"] = record["when"].isoformat()
    seconds = measuring.race({"record": lambda: schema.record(record)}, rounds=3)["record"]
    print(f"One record of {len(record)} columns: {seconds * 1e6:.1f} µs\n")

    sources = [Path(__file__).parent.parent, *filter(None, [arguments.beside])]
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, path in write(frame, Path(folder)).items():
            times = [[fit_seconds(each, path) for each in sources] for _ in range(arguments.rounds)]
            lines.append([name, *(f"{best:.2f} s" for best in np.min(times, axis=0))])
    measuring.print_table(["File", "tfops fit", "The other release"][: 1 + len(sources)], lines)


if __name__ == "__main__":
    main()
