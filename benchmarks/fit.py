"""Fitting, beside `np.sort`, Polars and DuckDB, and beside itself on more rows, words and columns.

Run with `python -m benchmarks.fit`. Each case runs in a new process, with whichever of NumPy's
sorting kernels is the faster on this CPU.
"""

import argparse
import functools
import multiprocessing
import os
import re
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import peak_megabytes, print_table, race
from tfops import vocab

FEATURES, QUANTILES, BATCH = 35, 1000, 50_000
LEVELS = np.arange(1, QUANTILES) / QUANTILES
KERNELS = {
    "the default": "",
    "no AVX-512": "AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR",
}
TARGETS = {"arrays": "1.2×", "parquet": "1.5×", "csv": "1×"}


def in_new_process(kernel: str, function: Callable[..., Any], *arguments: Any) -> Any:
    os.environ["NPY_DISABLE_CPU_FEATURES"] = KERNELS[kernel]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def skewed(rows: int, dtype: str, features: int = FEATURES) -> dict[str, np.ndarray]:
    """Log-normal columns, from ones that are mostly 0 as integers to ones in the thousands."""
    random = np.random.default_rng(0)
    return {
        f"f{index:02}": random.lognormal(centre, 1.5, rows).astype(dtype)
        for index, centre in enumerate(np.linspace(-2, 5, features))
    }


def sort_seconds(dtype: str) -> float:
    columns = skewed(1_000_000, dtype, 3).values()
    return min(timeit.repeat(lambda: [*map(np.sort, columns)], number=1, repeat=3))


@functools.cache
def faster_kernel(dtype: str) -> str:
    return min(KERNELS, key=lambda kernel: in_new_process(kernel, sort_seconds, dtype))


def rank_error(ordered: np.ndarray, edges: Sequence[float]) -> float:
    """How far the edges' ranks are from their levels, at worst."""
    near = np.rint(edges) if ordered.dtype.kind == "i" else np.asarray(edges)
    below, through = (
        ordered.searchsorted(near.astype(ordered.dtype), s) for s in ("left", "right")
    )
    return max(0, (below / ordered.size - LEVELS).max(), (LEVELS - through / ordered.size).max())


def contenders(source: str, columns: dict[str, np.ndarray], path: Path) -> dict[str, Any]:
    """Each gives a list of edges for each column. Ours comes first, then the target's peer."""
    ranks = (LEVELS * (len(columns["f00"]) - 1)).astype(np.int64)
    if source == "arrays":
        return {
            "tfops": lambda: [feature.edges for feature in vocab.fit(columns).values()],
            "`np.sort`": lambda: [np.sort(column)[ranks] for column in columns.values()],
        }
    import duckdb
    import polars as pl

    getattr(pl.DataFrame(columns), f"write_{source}")(path)
    scan, gathered = getattr(pl, f"scan_{source}"), pl.all().sort().gather(ranks)
    estimates = ", ".join(f"approx_quantile({name}, $levels::FLOAT[])" for name in columns)
    query = f"SELECT {estimates} FROM read_{source}($path)"
    values = {"levels": LEVELS.tolist(), "path": str(path)}
    return {
        "tfops": lambda: [feature.edges for feature in vocab.fit_files(path).values()],
        "Polars": lambda: [each.to_numpy() for each in scan(path).select(gathered).collect()],
        "DuckDB": lambda: duckdb.execute(query, values).fetchone(),
    }


def against_peers(source: str, dtype: str, rows: int, rounds: int) -> tuple[str, ...]:
    columns = skewed(rows, dtype)
    with tempfile.TemporaryDirectory() as folder:
        fits = contenders(source, columns, Path(folder, f"table.{source}"))
        ordered = [np.sort(column) for column in columns.values()]
        errors = {name: max(map(rank_error, ordered, fit())) for name, fit in fits.items()}
        assert errors["tfops"] <= (2 / rows if source == "arrays" else 0.001), errors
        seconds = race(fits, rounds=rounds, seconds=0)
    ours, *peers = (f"{1000 * seconds[name]:,.0f} ms" for name in fits)
    ratio = list(seconds.values())[1] / seconds["tfops"]
    peer = ", ".join(f"{name} {took}" for name, took in zip([*fits][1:], peers, strict=True))
    return ours, f"{errors['tfops']:.3%}", peer, f"{ratio:.2f}×"


def numbers(rows: int) -> Iterator[dict[str, np.ndarray]]:
    base, random = skewed(BATCH, "float64"), np.random.default_rng(1)
    for _ in range(rows // BATCH):
        # Fresh noise on one batch gives new values, for far less than drawing them all.
        noise = random.uniform(0.8, 1.25, BATCH)
        yield {
            name: (column * noise).astype(np.int64 if index % 2 else np.float64, copy=False)
            for index, (name, column) in enumerate(base.items())
        }


def words(rows: int) -> Iterator[dict[str, np.ndarray]]:
    """`rows` words that occur once, among ten common ones of which "1" is the commonest."""
    common = [str(rank) for rank in range(1, 11) for _ in range(100 // rank)]
    for start in range(0, rows, BATCH):
        yield {"w": np.array([*(f"id{n}" for n in range(start, start + BATCH)), *common], object)}


def wide(columns: int) -> Iterator[dict[str, np.ndarray]]:
    yield {f"f{n}": row for n, row in enumerate(np.random.default_rng(0).random((columns, 1000)))}


def streamed(batches: Callable[[int], Iterator[Any]], size: int) -> tuple[float, float]:
    """The seconds spent in the fit, and the process's peak megabytes."""
    sketch, seconds = vocab.Sketch(kinds="all"), []

    def timed(step: Callable[..., Any], *arguments: object) -> Any:
        start = time.perf_counter()
        result = step(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    def fit() -> None:
        for batch in batches(size):
            timed(sketch.update, batch)
        for column in timed(sketch.finish).words.values():
            assert column.values[:10] == tuple(map(str, range(1, 11)))
            assert column.counts[:10].tolist() == [100 // n * (size // BATCH) for n in range(1, 11)]

    peak = peak_megabytes(fit)
    return sum(seconds), peak


def at_scale(rows: int) -> None:
    cases = {
        "rows of 35 numbers": (numbers, rows, "11×, 1.2×"),
        "distinct words": (words, rows, "11×, 1.2×"),
        "columns of 1,000 rows": (wide, rows // 1000, "11×, 10×"),
    }
    table = []
    for what, (batches, size, target) in cases.items():
        kernel = faster_kernel("float64")
        small, large = (in_new_process(kernel, streamed, batches, n) for n in (size, 10 * size))
        cells = (f"{seconds:.2f} s, {peak:,.0f} MB" for seconds, peak in (small, large))
        ratios = f"{large[0] / small[0]:.1f}×, {large[1] / small[1]:.2f}×"
        table.append((f"{size:,} {what}", *cells, ratios, target))
    print_table(
        ["A stream of", "Time, peak memory", "Ten times as many", "Ratios", "Within"], table
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*TARGETS, "scale"], default=[*TARGETS, "scale"]
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(*re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1])
    table = []
    for source in [each for each in TARGETS if each in options.only]:
        for dtype in "float32", *["float64"] * (source == "arrays"), "int64":
            kernel, case = faster_kernel(dtype), (source, dtype, options.rows, options.rounds)
            found = in_new_process(kernel, against_peers, *case)
            table.append((f"{source}, {dtype}", kernel, *found, TARGETS[source]))
    header = f"{FEATURES} × {options.rows:,}", "NumPy's kernel", "tfops", "Its rank error", "Peers"
    if table:
        print_table([*header, "Speed against the first", "Target"], table)
    if "scale" in options.only:
        at_scale(options.rows)


if __name__ == "__main__":
    main()
