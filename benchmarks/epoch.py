"""One epoch of `model.fit` with an encoder, beside the network alone on encoded arrays.

Run `python -m benchmarks.epoch`. The network has two ReLU layers of 128, and a batch 256 rows.
"""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import tensorflow as tf

from benchmarks import skewed
from benchmarks.measuring import print_table
from tfops import layers

BATCH = 256
keras = tf.keras


def epoch(inputs: Any, encoder: Any, *data: Any, **options: Any) -> Callable[[], object]:
    """Trains a new network for one more epoch on each call."""
    x = encoder(inputs) if encoder else inputs
    for each in (128, "relu"), (128, "relu"), (1,):
        x = keras.layers.Dense(*each)(x)
    model = keras.Model(inputs, x)
    model.compile("adam", "mse", **options)
    size = BATCH if len(data) > 1 else None
    return functools.partial(model.fit, *data, batch_size=size, shuffle=bool(size), verbose=0)


def contenders(default: Any, table: dict, path: Path, **options: Any) -> dict[str, Callable]:
    """`default` is the encoder's layer for numbers, and `options` go to every `compile`."""
    encoder = layers.TableEncoder(exclude=["y"], default=default)
    encoder.adapt(table)
    arrays, y = encoder.arrays(table), table["y"]
    encoded = np.asarray(encoder(arrays))
    rows = encoder.dataset(path, BATCH, label="y", shuffle=10_000)
    return {
        "the network alone": epoch(keras.Input(encoded.shape[1:]), None, encoded, y, **options),
        "from `encoder.arrays`": epoch(encoder.inputs(), encoder, arrays, y, **options),
        "from Parquet": epoch(encoder.inputs(), encoder, rows, **options),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=262_144)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps-per-execution", type=int, default=1, help="For every model.")
    given = parser.parse_args()
    table = skewed.floats(given.rows)
    table["y"] = np.log(table["feature_00"]) + np.tanh(table["feature_01"])
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.parquet.write_table(pa.table(table), path := Path(folder, "rows.parquet"))
        for name, default in (
            ("LearnedBins", None),
            ("QuantileNormalize", layers.QuantileNormalize()),
        ):
            calls = contenders(default, table, path, steps_per_execution=given.steps_per_execution)
            times: dict[str, list[tuple[float, float]]] = {source: [] for source in calls}
            for _ in range(1 + given.rounds):  # The first round traces and compiles.
                for source, call in calls.items():
                    wall, cpu = time.perf_counter(), time.process_time()
                    call()
                    times[source].append((time.perf_counter() - wall, time.process_time() - cpu))
            medians = {
                s: [*map(statistics.median, zip(*t[1:], strict=True))] for s, t in times.items()
            }
            alone = medians["the network alone"][0]
            for source, (wall, cpu) in medians.items():
                rows.append(
                    [f"`{name}`", source, f"{wall:.2f}", f"{wall / alone:.2f}", f"{cpu:.2f}"]
                )
    print_table(["Encoding", "Epoch", "Seconds", "Ratio", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
