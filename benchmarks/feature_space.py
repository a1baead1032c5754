"""From a CSV file to a trained model on hotel_rates, with TableEncoder and with FeatureSpace.

Run `python -m benchmarks.feature_space`. Each side is a process of its own, timed from its start.
FeatureSpace runs batch by batch in tf.data, and also in the fastest way for a table that fits in
memory: it adapts on one batch of all rows, and encodes them only once.
"""

import argparse
import functools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.measuring import print_table, whole_process

LABEL, BATCH = "label", 256


def table_encoder(train: Path, test: Path) -> tuple[Any, Any, Any, Any, float]:
    """The model's inputs, its first layer's input, two datasets, and the seconds to adapt."""
    from tfops import layers

    encoder, start = layers.TableEncoder(exclude=[LABEL]), time.perf_counter()
    encoder.adapt(train)
    seconds, inputs = time.perf_counter() - start, encoder.inputs()
    rows = encoder.dataset(train, BATCH, label=LABEL, shuffle=20_000)
    return inputs, encoder(inputs), rows, encoder.dataset(test, 4096, label=LABEL), seconds


def feature_space(train: Path, test: Path, once: bool) -> tuple[Any, Any, Any, Any, float]:
    import pandas as pd
    import tensorflow as tf

    def read(path: Path) -> Any:
        # FeatureSpace has nothing for dates, and another column holds this one as a number.
        rows = pd.read_csv(path, keep_default_na=False).drop(columns="arrival_date")
        labels = rows.pop(LABEL).to_numpy("float32")
        columns = {name: rows[name].to_numpy() for name in rows}, labels
        if once:
            return tf.data.Dataset.from_tensors(columns)
        return tf.data.Dataset.from_tensor_slices(columns)

    def encoded(rows: Any, size: int) -> Any:
        if once:
            whole = rows.map(lambda x, y: (space(x), y)).get_single_element()
            return tf.data.Dataset.from_tensor_slices(whole).shuffle(20_000).batch(size).prefetch(2)
        batches = rows.shuffle(20_000).batch(size)
        return batches.map(lambda x, y: (space(x), y), tf.data.AUTOTUNE).prefetch(2)

    start = time.perf_counter()
    rows = read(train)
    space = tf.keras.utils.FeatureSpace(
        {
            name: "string_categorical" if spec.dtype == tf.string else "float_normalized"
            for name, spec in rows.element_spec[0].items()
        }
    )
    space.adapt((rows if once else rows.batch(BATCH)).map(lambda x, _: x))
    seconds, known = time.perf_counter() - start, encoded(rows, BATCH)
    inputs = tf.keras.Input(known.element_spec[0].shape[1:])
    return inputs, inputs, known, encoded(read(test), 4096), seconds


SIDES: dict[str, Any] = {
    "`TableEncoder`": table_encoder,
    "`FeatureSpace`, batch by batch": functools.partial(feature_space, once=False),
    "`FeatureSpace`, all rows at once": functools.partial(feature_space, once=True),
}


def job(side: str, folder: Path, epochs: int, seed: int) -> None:
    import tensorflow as tf

    tf.keras.utils.set_random_seed(seed)
    inputs, x, train, test, seconds = SIDES[side](folder / "train.csv", folder / "test.csv")
    for each in (128, "relu"), (128, "relu"), (1,):
        x = tf.keras.layers.Dense(*each)(x)
    model = tf.keras.Model(inputs, x)
    model.compile("adam", "mse")
    model.fit(train, epochs=epochs, shuffle=False, verbose=0)
    (folder / "result.json").write_text(
        json.dumps([seconds, model.evaluate(test, verbose=0) ** 0.5])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        return job(given.job[0], Path(given.job[1]), given.epochs, int(given.job[2]))
    import pandas as pd

    from benchmarks.public_tables import HOTEL_RATES

    found: dict[str, list[list[float]]] = {side: [] for side in SIDES}
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-m", "benchmarks.feature_space", "--epochs", given.epochs]
        for seed in range(given.rounds):
            *known, new = HOTEL_RATES.split(seed)
            pd.concat(known).to_csv(Path(name, "train.csv"), index=False)
            new.to_csv(Path(name, "test.csv"), index=False)
            for side in SIDES:
                wall, cpu, _ = whole_process([*command, "--job", side, name, seed])
                found[side].append([wall, cpu, *json.loads(Path(name, "result.json").read_text())])
    print_table(
        ["Encoder", "Whole process, s", "CPU, s", "Reading and `adapt`, s", "Test RMSE"],
        [
            [side, *(f"{statistics.median(each):.3g}" for each in zip(*runs, strict=True))]
            for side, runs in found.items()
        ],
    )


if __name__ == "__main__":
    main()
