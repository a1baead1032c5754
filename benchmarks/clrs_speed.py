"""Samples a second beside dm-clrs 2.0.3, from the random draw to padded float64 batches.

Both sample on the fly with one seed, so they solve the same problems. dm-clrs runs without its
warm-up of 1,000 samples and without its search for collinear points.
Run by `make clrs-bench`, in an environment that has dm-clrs.
"""

import functools
import statistics
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import clrs

from benchmarks.clrs_check import differences, skip_collinearity_search
from benchmarks.measuring import print_table
from tfops.clrs import samplers, specs

# dm-clrs takes half a minute for one batch of 32 matrix chains of length 64.
BATCH_SIZES = {16: 32, 64: 8}
LIBRARIES = {"tfops": samplers, "dm-clrs": clrs}
SECONDS_A_CASE, MAX_ROUNDS = 0.2, 9


def batches(library: Any, name: str, length: int) -> Callable[[], Any]:
    sampler, _ = library.build_sampler(name, -1, length, seed=0, track_max_steps=False)
    return functools.partial(sampler.next, BATCH_SIZES[length])


def samples_a_second(name: str, length: int) -> list[float]:
    """The median rate of each library. They take turns, and every batch must agree."""
    calls = [batches(library, name, length) for library in LIBRARIES.values()]
    rounds: list[list[float]] = []
    while len(rounds) < MAX_ROUNDS and sum(map(sum, rounds)) < SECONDS_A_CASE:
        results, seconds = [], []
        for call in calls:
            start = time.perf_counter()
            results.append(call())
            seconds.append(time.perf_counter() - start)
        if wrong := differences(*results):
            raise RuntimeError(f"{name} differs from dm-clrs at length {length} in {wrong}.")
        rounds.append(seconds)
    return [BATCH_SIZES[length] / statistics.median(each) for each in zip(*rounds, strict=True)]


def peak_megabytes(call: Callable[[], Any]) -> float:
    """What `call` allocates at most. The resident size would mostly count JAX and TensorFlow."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    skip_collinearity_search()
    rows, ratios = [], {length: list[float]() for length in BATCH_SIZES}
    for name in sorted(specs.CLRS_30_ALGS):
        rows.append([name])
        for length in BATCH_SIZES:
            ours, theirs = samples_a_second(name, length)
            ratios[length].append(ours / theirs)
            rows[-1] += [f"{ours:,.0f}", f"{theirs:,.{int(theirs < 10)}f}", f"{ours / theirs:.1f}×"]
    for label, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        cells = [cell for each in ratios.values() for cell in ("", "", f"**{summary(each):.1f}×**")]
        rows.append([f"**{label}**", *cells])
    columns = [f"{title}, n = {n}" for n in BATCH_SIZES for title in (*LIBRARIES, "ratio")]
    print_table(["Samples a second", *columns], rows)
    peaks = [f"{peak_megabytes(batches(each, 'bridges', 64)):.0f}" for each in LIBRARIES.values()]
    print_table(["Peak MB allocated", *LIBRARIES], [["one batch of bridges, n = 64", *peaks]])


if __name__ == "__main__":
    main()
