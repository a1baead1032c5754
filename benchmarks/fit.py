"""`vocab.fit` beside NumPy, Keras and scikit-learn, and beside itself at ten times the rows."""

import math
import multiprocessing
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.measuring import peak_megabytes, print_table
from tfops import vocab
from tfops.cli.startup import silenced_stderr

FEATURES, ROWS, QUANTILES = 35, 1_000_000, 1000
LEVELS = np.arange(1, QUANTILES) / QUANTILES
BATCH = 50_000
OURS = "tfops"

Columns = Mapping[str, np.ndarray]
Fit = Callable[[], Sequence[np.ndarray]]


def skewed(rows: int, dtype: type, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Log-normal columns, from ones that are mostly 0 as integers to ones in the thousands."""
    return {
        f"f{index:02}": random.lognormal(centre, 1.5, rows).astype(dtype)
        for index, centre in enumerate(np.linspace(-2, 5, FEATURES))
    }


def contenders(columns: Columns) -> dict[str, Fit]:
    """Every peer sees all rows, in one call a column, in the layout that suits it."""
    with silenced_stderr():
        import keras
    from sklearn.preprocessing import QuantileTransformer

    matrix = np.array(list(columns.values()), np.float64).T

    def adapt(column: np.ndarray) -> np.ndarray:
        # The default epsilon, 0.01, is no faster and is ten times as coarse as a bucket.
        layer = keras.layers.Discretization(num_bins=QUANTILES, epsilon=1 / QUANTILES)
        layer.adapt(column)
        return np.array(layer.bin_boundaries)

    def scikit_learn() -> Sequence[np.ndarray]:
        transformer = QuantileTransformer(n_quantiles=QUANTILES + 1, subsample=None, copy=False)
        return list(transformer.fit(matrix).quantiles_[1:-1].T)

    return {
        OURS: lambda: [feature.edges for feature in vocab.fit(columns, QUANTILES).values()],
        "`np.quantile`": lambda: [np.quantile(column, LEVELS) for column in columns.values()],
        "Keras `adapt`": lambda: [adapt(column) for column in columns.values()],
        "scikit-learn": scikit_learn,
    }


def rank_error(ordered: np.ndarray, edges: np.ndarray) -> float:
    """How far the edges' ranks are from their levels, at worst."""
    if ordered.dtype.kind == "i":
        edges = np.rint(edges).astype(ordered.dtype)
    below, through = (np.searchsorted(ordered, edges, side) for side in ("left", "right"))
    return max(0, (below / ordered.size - LEVELS).max(), (LEVELS - through / ordered.size).max())


def run_once(fit: Fit) -> tuple[Sequence[np.ndarray], float]:
    """A fit's edges, and the most megabytes that it held at once, its input aside."""
    tracemalloc.start()
    try:
        return fit(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def against_peers(title: str, dtype: type, target: str) -> list[Sequence[object]]:
    columns = skewed(ROWS, dtype, np.random.default_rng(0))
    fits = contenders(columns)
    results = {name: run_once(fit) for name, fit in fits.items()}
    errors = dict.fromkeys(fits, 0.0)
    for index, column in enumerate(columns.values()):
        ordered = np.sort(column)
        for name, (edges, _) in results.items():
            errors[name] = max(errors[name], rank_error(ordered, edges[index]))
    assert errors[OURS] <= 0.001 and max(errors.values()) < 0.005, errors
    if dtype is np.int64:
        np.testing.assert_array_equal(results[OURS][0], results["`np.quantile`"][0])

    seconds, cpu = dict.fromkeys(fits, math.inf), dict.fromkeys(fits, math.inf)
    for name in [*fits] * 2:
        start, used = time.perf_counter(), time.process_time()
        fits[name]()
        seconds[name] = min(seconds[name], time.perf_counter() - start)
        cpu[name] = min(cpu[name], time.process_time() - used)
    fastest_peer = min(time for name, time in seconds.items() if name != OURS)
    return [
        (
            title,
            name,
            f"{seconds[name]:.2f} s",
            f"{cpu[name]:.2f} s",
            f"{errors[name]:.3%}",
            f"{results[name][1]:,.0f} MB",
            f"{fastest_peer / seconds[name]:.1f}×",
            target if name == OURS else "",
        )
        for name in fits
    ]


def stream(rows: int) -> tuple[float, float]:
    """Seconds in the fit and peak megabytes, for batches of half integers and half floats."""
    random = np.random.default_rng(0)
    base = skewed(BATCH, np.float64, random)
    sketch, seconds = vocab.Sketch(), []

    def timed(step: Callable[..., object], *arguments: object) -> None:
        start = time.perf_counter()
        step(*arguments)
        seconds.append(time.perf_counter() - start)

    def fit() -> None:
        for _ in range(rows // BATCH):
            # Fresh noise on one batch gives new values, for far less than drawing them all.
            noise = random.uniform(0.8, 1.25, BATCH)
            batch = {name: column * noise for name, column in base.items()}
            batch |= {name: batch[name].astype(np.int64) for name in list(batch)[::2]}
            timed(sketch.update, batch)
        timed(sketch.finish, QUANTILES)

    peak = peak_megabytes(fit)
    return sum(seconds), peak


def at_scale() -> None:
    # A new process for each size, so that neither inherits the other's memory.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        small, large = pool.map(stream, [ROWS, 10 * ROWS])
    print_table(
        ["Streamed fit, 35 features", "Time", "Peak memory"],
        [
            (f"{ROWS:,} rows", f"{small[0]:.2f} s", f"{small[1]:.0f} MB"),
            (f"{10 * ROWS:,} rows", f"{large[0]:.2f} s", f"{large[1]:.0f} MB"),
            ("Ratio", f"{large[0] / small[0]:.1f}×", f"{large[1] / small[1]:.2f}×"),
            ("Target", "within 11×", "within 1.2×"),
        ],
    )


def main() -> None:
    header = ["35 × 1,000,000", "Fit", "Time", "CPU time", "Rank error", "Peak memory"]
    rows = against_peers("Integers", np.int64, "5×, exact")
    rows += against_peers("Floats", np.float64, "1×, within 0.1%")
    print_table([*header, "Against the fastest peer", "Target"], rows)
    at_scale()


if __name__ == "__main__":
    main()
