"""FeatureEncoder against Keras' Discretization and Normalization in one `tf.function`.

Run `python -m benchmarks.encode`, or give it a vocabulary folder for the integer features.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import skewed
from benchmarks.measuring import print_table, race
from tfops import layers, vocab

LARGE = 65_536
# Under XLA, Discretization compares each value with every edge: 9 GB for a whole large batch.
XLA_SLICE = 1024
KERAS, TFOPS = ("Keras", "Keras, XLA"), ("tfops in tf.function", "tfops, called")


def keras_encoder(edges: Mapping[str, np.ndarray]) -> Callable[[Any], tf.Tensor]:
    """The same four columns a feature, from Keras' own layers."""
    steps = [
        (
            tf.keras.layers.Discretization(each.tolist()),
            tf.keras.layers.Normalization(axis=None, mean=each.mean(), variance=each.var() or 1),
            len(each),
        )
        for each in edges.values()
    ]

    for _, normalize, _ in steps:
        normalize.build((None,))

    def encode(inputs: Any) -> tf.Tensor:
        features = inputs.values() if isinstance(inputs, dict) else tf.unstack(inputs, axis=1)
        columns = []
        for x, (discretize, normalize, count) in zip(features, steps, strict=True):
            q = tf.cast(discretize(x), tf.float32) / count
            columns += [q, q * q, tf.sqrt(q), normalize(tf.cast(x, tf.float32))]
        return tf.stack(columns, axis=1)

    return encode


def contenders(edges: Mapping[str, np.ndarray]) -> dict[str, Callable[[Any], tf.Tensor]]:
    """Both of the peer's settings, and both ways to use the layer."""
    peer, encoder = keras_encoder(edges), layers.FeatureEncoder(edges)
    functions = [tf.function(peer, jit_compile=xla, autograph=False) for xla in (False, True)]
    return dict(zip(KERAS + TFOPS, [*functions, tf.function(encoder), encoder], strict=True))


def measure(label: str, calls: Mapping[str, Callable[[], tf.Tensor]], target: str) -> list[str]:
    """One row of the table, after checking that all four agree."""
    expected = calls["Keras"]().numpy()
    for call in calls.values():
        np.testing.assert_allclose(call().numpy(), expected, rtol=1e-4, atol=1e-5)
    large = len(expected) == LARGE
    del expected
    seconds = race(calls, rounds=3 if large else 9, seconds=0.08 if large else 0.03)
    best = min(KERAS, key=seconds.__getitem__)
    return [
        label,
        *(f"{seconds[name] * 1e3:.3g}" for name in calls),
        " / ".join(f"{seconds[best] / seconds[name]:.1f}×" for name in TFOPS),
        target,
        " / ".join(f"{tensor_megabytes(calls[name]):.3g}" for name in (best, TFOPS[1]))
        if large
        else "",
    ]


def given(functions: Mapping[str, Callable[[Any], tf.Tensor]], inputs: Any) -> dict[str, Any]:
    """The functions, with their input bound."""
    return {name: functools.partial(each, inputs) for name, each in functions.items()}


def given_large(
    functions: Mapping[str, Callable[[Any], tf.Tensor]], table: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """As `given`, but the XLA peer gets the batch in slices."""
    batch = {name: tf.constant(column) for name, column in table.items()}
    slices = [
        {name: tf.constant(column[start : start + XLA_SLICE]) for name, column in table.items()}
        for start in range(0, LARGE, XLA_SLICE)
    ]
    sliced = {KERAS[1]: lambda: tf.concat([functions[KERAS[1]](each) for each in slices], axis=0)}
    return given(functions, batch) | sliced


@tf.function(jit_compile=True, autograph=False)
def floor(batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """The least that an encoder must do: stack the inputs, and write as large an output."""
    x = tf.cast(tf.stack(list(batch.values()), axis=1), tf.float32)
    return tf.reshape(x[..., None] + tf.range(4.0), [-1, 4 * len(batch)])


def against_the_floor() -> None:
    """Prints the time for a large batch of each kind of feature, beside `floor`'s."""
    rows = []
    for label, make, target in (
        ("Integers", skewed.integers, "1.4×"),
        ("Lognormal floats", skewed.lognormal, "2.5×"),
        ("Floats of both signs", skewed.floats, "2.5×"),
    ):
        encoder = layers.FeatureEncoder(skewed.edges(make(100_000)))
        batch = {name: tf.constant(column) for name, column in make(LARGE, seed=1).items()}
        ours, least = race(given({"tfops": encoder, "floor": floor}, batch)).values()
        rows.append(
            [label, f"{ours * 1e3:.3g}", f"{least * 1e3:.3g}", f"{ours / least:.1f}×", target]
        )
    print_table([f"{LARGE:,} rows", "tfops (ms)", "Floor (ms)", "Ratio", "Target"], rows)


def tensor_megabytes(call: Callable[[], tf.Tensor]) -> float:
    """The most that `call` holds of TensorFlow's memory at once, its output included.

    Small allocations are not counted, so this suits large batches only.
    """
    tf.config.experimental.reset_memory_stats("CPU:0")
    before = tf.config.experimental.get_memory_info("CPU:0")["current"]
    call()
    return (tf.config.experimental.get_memory_info("CPU:0")["peak"] - before) / 1e6


def integer_features(folder: str | None) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Edges and a batch. The batch for a folder is drawn from its edges."""
    if folder is None:
        return skewed.edges(skewed.integers(100_000)), skewed.integers(LARGE, seed=1)
    edges = {name: feature.edges for name, feature in vocab.load(folder).items()}
    random = np.random.default_rng(1)
    return edges, {name: random.choice(e, LARGE).astype(np.int64) for name, e in edges.items()}


def main(folder: str | None = None) -> None:
    edges, table = integer_features(folder)
    functions, rows = contenders(edges), []
    for size in (1, 256):
        batch = {name: tf.constant(column[:size]) for name, column in table.items()}
        by_name, stacked = given(functions, batch), given(functions, tf.stack([*batch.values()], 1))
        ours_stacked = {**by_name, **{name: stacked[name] for name in TFOPS}}
        rows.append(measure(f"Integers, batch {size}", by_name, "1.5×"))
        rows.append(measure("… tfops from a stacked tensor", ours_stacked, "3×"))
        rows.append(measure("… both from a stacked tensor", stacked, "none"))
    rows.append(measure(f"Integers, batch {LARGE:,}", given_large(functions, table), "6×"))
    functions = contenders(skewed.edges(skewed.floats(100_000)))
    table = skewed.floats(LARGE, seed=1)
    rows.append(measure(f"Floats, batch {LARGE:,}", given_large(functions, table), "2×"))
    header = [f"{name} (ms)" for name in KERAS + TFOPS]
    speed_up, memory = "Speed-up (in tf.function / called)", "Peak tensor MB (Keras / tfops)"
    print_table([f"{len(edges)} features", *header, speed_up, "Target", memory], rows)
    against_the_floor()


if __name__ == "__main__":
    main(*sys.argv[1:])
