"""Compares every probe of every task with dm-clrs 2.0.3, bit for bit.

One seed gives both libraries the same problems, which the comparison of inputs confirms.
Run by `make clrs-check`, in an environment that has dm-clrs.
"""

import logging
import sys
import types
from collections.abc import Iterator
from typing import Any

import clrs
import numpy as np

from benchmarks.measuring import print_table
from tfops.clrs import samplers, specs

SAMPLES = {4: 100, 16: 30, 32: 8}
# The options with which dm-clrs's own training script samples.
TRAINING_OPTIONS = {"p": tuple(0.1 + 0.1 * i for i in range(9)), "length_needle": -7}


def skip_collinearity_search() -> None:
    """Turns off dm-clrs's search of all triples of points, which takes most of its hull time.

    It draws again if three points lie within 1e-12 of a line. We have no such search.
    """
    no_triples = types.SimpleNamespace(combinations=lambda points, count: ())
    sys.modules[clrs.Sampler.__module__].itertools = no_triples  # type: ignore[attr-defined]


def differences(ours: samplers.Feedback, theirs: Any) -> list[str]:
    """The names of the probes that differ in place, kind, shape or any value."""

    def probes(batch: Any) -> list[Any]:
        return [*batch.features.inputs, *batch.features.hints, *batch.outputs]

    names = [
        a.name
        for a, b in zip(probes(ours), probes(theirs), strict=True)
        if (a.name, a.location, a.type_) != (b.name, b.location, b.type_)
        or not np.array_equal(a.data, b.data)
    ]
    same_lengths = np.array_equal(ours.features.lengths, theirs.features.lengths)
    return names if same_lengths else [*names, "lengths"]


def compare(name: str, length: int, count: int) -> list[str]:
    """Differences in the spec, in a fixed set, and in a batch drawn from that set."""
    ours, our_spec = samplers.build_sampler(name, count, length, seed=length)
    theirs, their_spec = clrs.build_sampler(name, count, length, seed=length)
    found = [] if list(our_spec.items()) == list(their_spec.items()) else ["spec"]
    found += differences(ours.next(), theirs.next())
    return sorted({*found, *differences(ours.next(4), theirs.next(4))})


def compare_training_stream(name: str) -> list[str]:
    """Differences on the fly, with options, random `pos` and enforced permutations."""

    def stream(library: Any) -> Iterator[Any]:
        sampler, spec = library.build_sampler(
            name, -1, 16, seed=1, track_max_steps=False, **TRAINING_OPTIONS
        )
        batches = (sampler.next(8) for _ in range(2))
        batches = library.process_random_pos(batches, np.random.RandomState(2))
        return library.process_permutations(spec, batches, True)[1]

    ours, theirs = stream(samplers), stream(clrs)
    return sorted({probe for batch in ours for probe in differences(batch, next(theirs))})


def main() -> int:
    # dm-clrs warns of each option that a task has no use for.
    logging.getLogger("absl").setLevel(logging.ERROR)
    skip_collinearity_search()
    if specs.CLRS_30_ALGS != clrs.specs.CLRS_30_ALGS:
        sys.exit("The lists of tasks differ.")
    results = {
        name: [*(compare(name, *size) for size in SAMPLES.items()), compare_training_stream(name)]
        for name in specs.CLRS_30_ALGS
    }
    header = [f"Length {length}, {count} samples" for length, count in SAMPLES.items()]
    print_table(
        ["Task", *header, "Training stream"],
        ([name, *(", ".join(cell) or "equal" for cell in row)] for name, row in results.items()),
    )
    equal = sum(not any(row) for row in results.values())
    print(f"{equal} of {len(results)} equal.")
    return int(equal < len(results))


if __name__ == "__main__":
    sys.exit(main())
