"""Reading tables beside Polars, and beside itself at ten times the rows and the columns.

Run with `python -m benchmarks.read_tables [--rows N]`.
"""

import argparse
import functools
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import measuring
from tfops import data

FEATURES, WIDE_ROWS = 35, 2000
PEERS = {".csv": pl.read_csv, ".parquet": pl.read_parquet}


def write(path: Path, rows: int, columns: int, dtype: type, copies: int = 1) -> Path:
    random = np.random.default_rng(0)
    centres = enumerate(np.linspace(-2, 5, columns))
    frame = pl.DataFrame(
        {f"f{i}": random.lognormal(c, 1.5, rows).astype(dtype) for i, c in centres}
    )
    frame = pl.concat([frame] * copies, rechunk=False)
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    return path


def total(path: Path) -> float:
    """Reads every column, and sums one to compare with the peer's."""
    return sum(batch["f1"].sum(dtype=np.float64) for batch in data.read(path, kinds="all"))


def alone(path: Path) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    next(data.read(path, 1))
    start = time.perf_counter()
    peak = measuring.peak_megabytes(lambda: total(path))
    return time.perf_counter() - start, peak


def beside_polars(path: Path, rows: int, dtype: type) -> list[object]:
    write(path, rows, FEATURES, dtype)
    peer = functools.partial(PEERS[path.suffix], path)
    np.testing.assert_allclose(total(path), peer()["f1"].cast(pl.Float64).sum(), rtol=1e-6)
    seconds = measuring.race({"peer": peer, "ours": lambda: total(path)}, rounds=3)
    times = (f"{each * 1e3:.0f} ms" for each in seconds.values())
    return [path.suffix[1:], dtype.__name__, *times, f"{seconds['peer'] / seconds['ours']:.2f}×"]


def at_scale(path: Path, what: str, shapes: list[tuple[int, int, int]]) -> list[object]:
    results = []
    for rows, columns, copies in shapes:
        write(path, rows, columns, np.int64, copies)
        # A new process for each size, so that neither inherits the other's memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results.append(pool.submit(alone, path).result())
    (time_1, peak_1), (time_10, peak_10) = results
    times = f"{time_1:.2f} s, {time_10:.2f} s: {time_10 / time_1:.1f}×"
    peaks = f"{peak_1:.0f} MB, {peak_10:.0f} MB: {peak_10 / peak_1:.2f}×"
    return [path.suffix[1:], what, times, peaks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=1000, help="of the narrower wide table")
    given = parser.parse_args()
    sizes = {
        "rows": [(given.rows, FEATURES, copies) for copies in (1, 10)],
        "columns": [(WIDE_ROWS, given.columns * times, 1) for times in (1, 10)],
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "table" + suffix) for suffix in PEERS]
        measuring.print_table(
            ["Format", "Values", "Polars, whole", "`data.read`, streamed", "As fast"],
            [
                beside_polars(p, given.rows, dtype)
                for p in paths
                for dtype in (np.int64, np.float32)
            ],
        )
        measuring.print_table(
            ["Format", "Ten times the", "Time", "Peak memory"],
            [at_scale(path, what, shapes) for path in paths for what, shapes in sizes.items()],
        )


if __name__ == "__main__":
    main()
