"""Serving in bulk: the NumPy runtime beside the SavedModel, and `tfops predict` beside pandas.

python -m benchmarks.serving [--batch 262144] [--rows 1000000] [--rounds 3] [--keep FOLDER]

The model encodes 35 lognormal features with 999 edges each, and has two ReLU layers of 128.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import measuring
from tfops import runtime, vocab

FEATURES = 35
# The fastest way to write it: Arrow's parser behind pandas, and batches that suit the network.
PEER = """
import sys, keras, pandas, tfops.layers
model, frame = keras.models.load_model(sys.argv[1]), pandas.read_csv(sys.argv[2], engine="pyarrow")
columns = {name: frame[name].to_numpy("float32") for name in frame}
predicted = model.predict(columns, batch_size=16384, verbose=0)
pandas.DataFrame({"prediction": predicted[:, 0]}).to_csv(sys.argv[3], index=False)
"""


def table(rows: int, seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    return {f"x{at:02}": random.lognormal(size=rows).astype("f4") for at in range(FEATURES)}


def save_model(folder: Path) -> None:
    import keras

    from tfops import export, layers

    vocabulary = vocab.fit(table(100_000, 0))
    inputs = {name: keras.Input([], name=name) for name in vocabulary}
    x = layers.FeatureEncoder(vocabulary)(inputs)
    for _ in range(2):
        x = keras.layers.Dense(128, "relu")(x)
    model = keras.Model(inputs, keras.layers.Dense(1)(x))
    model.save(folder / "model.keras")
    export.save(model, folder / "model", verify=False)


def in_memory(folder: Path, rows: int) -> None:
    import tensorflow as tf

    arrays, saved = table(rows, 1), tf.saved_model.load(folder / "model")
    tensors, policy = tf.nest.map_structure(tf.constant, arrays), runtime.load(folder / "model")
    np.testing.assert_allclose(policy(arrays), saved.serve(tensors), rtol=1e-4, atol=1e-4)
    seconds = measuring.race(
        {"SavedModel": lambda: saved.serve(tensors), "tfops.runtime": lambda: policy(arrays)}
    )
    measuring.print_table(
        [f"{rows:,} rows in one call", "Time", "Against the SavedModel"],
        [(n, f"{s:.3f} s", f"{s / seconds['SavedModel']:.2f}") for n, s in seconds.items()],
    )


def write_csv(path: Path, rows: int) -> None:
    schema = pa.table(table(1, 0)).schema
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for start in range(0, rows, 100_000):
            writer.write_table(pa.table(table(min(rows - start, 100_000), 2 + start)))


def from_files(folder: Path, rows: int, rounds: int) -> None:
    new, tenth, ours, theirs = (folder / f"{n}.csv" for n in ("new", "tenth", "ours", "theirs"))
    write_csv(new, rows)
    write_csv(tenth, rows // 10)
    predict = [sys.executable, "-m", "tfops", "predict", folder / "model", "--out", ours]
    commands = {
        f"pandas and Keras' `predict`, {rows:,} rows": (
            [sys.executable, "-c", PEER, folder / "model.keras", new, theirs]
        ),
        f"`tfops predict`, {rows // 10:,} rows": [*predict, tenth],
        f"`tfops predict`, {rows:,} rows": [*predict, new],
    }
    runs = [[measuring.whole_process(each) for each in commands.values()] for _ in range(rounds)]
    found, expected = (pyarrow.csv.read_csv(path)["prediction"] for path in (ours, theirs))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    medians = [
        [*map(statistics.median, zip(*each, strict=True))] for each in zip(*runs, strict=True)
    ]
    measuring.print_table(
        ["From CSV to CSV, whole process", "Time", "CPU time", "Peak memory"],
        [
            (name, f"{wall:.2f} s", f"{cpu:.2f} s", f"{megabytes:.0f} MB")
            for name, (wall, cpu, megabytes) in zip(commands, medians, strict=True)
        ],
    )
    print(f"`tfops predict` is {medians[0][0] / medians[2][0]:.1f}× as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=262_144, help="Rows in one call; 0 for none.")
    parser.add_argument("--rows", type=int, default=1_000_000, help="Rows in the file; 0 for none.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="Leave the model and the files in this folder.")
    options = parser.parse_args()
    os.environ["TF_USE_LEGACY_KERAS"] = "0"
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        save_model(folder)
        if options.batch:
            in_memory(folder, options.batch)
        if options.rows:
            from_files(folder, options.rows, options.rounds)


if __name__ == "__main__":
    main()
