"""Reading traces into training batches, against tf.data parsing one record at a time.

Run with `python -m benchmarks.read`. The ratios are for a loop in Python, but for the last, where
the loop is inside a `tf.function`.
"""

import collections
import functools
import gzip
import itertools
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfops
from benchmarks import measuring
from tfops import data

COPIES = 8
TARGET = 2


def peer(path: Path, example: dict[str, np.ndarray], batch_size: int, threads: int | None) -> Any:
    """`rebatch` slices episodes into batches, which is far faster than `unbatch().batch()`."""
    features = {name: tf.io.FixedLenSequenceFeature([], c.dtype) for name, c in example.items()}

    def parse(record: tf.Tensor) -> Any:
        return tf.io.parse_single_sequence_example(record, sequence_features=features)[1]

    compression = "GZIP" if path.suffix == ".gz" else ""
    records = tf.data.TFRecordDataset(str(path), compression, buffer_size=1 << 20)
    parsed = records.map(parse, num_parallel_calls=threads)
    return parsed.rebatch(batch_size).prefetch(tf.data.AUTOTUNE)


def drain(batches: Callable[[], Iterable[Any]]) -> None:
    collections.deque(batches(), maxlen=0)


def in_a_graph(dataset: tf.data.Dataset) -> Callable[[], object]:
    return tf.function(lambda: dataset.reduce(0, lambda count, batch: count + 1), autograph=False)


def compare(path: Path, batch_size: int) -> list[object]:
    example = next(data.read(path, 1))
    datasets = {
        "serial": peer(path, example, batch_size, None),
        "parallel": peer(path, example, batch_size, tf.data.AUTOTUNE),
        "dataset": data.dataset(path, batch_size),
    }
    sources = {name: each.__iter__ for name, each in datasets.items()}
    sources["read"] = functools.partial(data.read, path, batch_size)
    for first, *others in zip(*(source() for source in sources.values()), strict=True):
        for other, name in itertools.product(others, first):
            if not np.array_equal(first[name], other[name]):
                raise AssertionError(f"The readers disagree on {name}.")
    calls = {name: functools.partial(drain, source) for name, source in sources.items()}
    calls |= {f"{name} in a graph": in_a_graph(each) for name, each in datasets.items()}
    seconds = measuring.race(calls, rounds=3)
    best = min(("serial", "parallel"), key=seconds.__getitem__)
    graph = min(seconds["serial in a graph"], seconds["parallel in a graph"])

    def cell(name: str) -> str:
        return f"{seconds[name] * 1e3:.0f} ms, {measuring.peak_megabytes(calls[name]):.0f} MB"

    ratios = [f"{seconds[best] / seconds[name]:.1f}×" for name in ("read", "dataset")]
    ratios.append(f"{graph / seconds['dataset in a graph']:.1f}×")
    kind = "gzipped" if path.suffix == ".gz" else "plain"
    return [kind, batch_size, *map(cell, (best, "read", "dataset")), *ratios, f"{TARGET}×"]


def main() -> None:
    traces = data.files(Path(tfops.__file__).parent / "traces")
    records = b"".join(gzip.decompress(path.read_bytes()) for path in traces)
    with tempfile.TemporaryDirectory() as folder:
        plain, zipped = Path(folder, "a.tfrecord"), Path(folder, "a.tfrecord.gz")
        plain.write_bytes(records * COPIES)
        zipped.write_bytes(gzip.compress(records * COPIES, 6))
        steps = [len(episode["reward"]) for episode in data.episodes(plain)]
        print(f"{sum(steps):,} steps in {len(steps):,} records\n")
        rows = [compare(path, size) for path in (plain, zipped) for size in (256, 4096)]
    times = ["tf.data", "`data.read`", "`data.dataset`"]
    measuring.print_table(
        ["File", "Batch", *times, "read is", "dataset is", "in a graph", "Target"], rows
    )


if __name__ == "__main__":
    main()
