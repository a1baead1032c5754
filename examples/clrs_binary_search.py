"""Learns binary search from its traces, exports the model, and tests it on longer arrays.

    python examples/clrs_binary_search.py --out binary-search

The model makes one decision: given the target and the middle key, is the answer to the right?
The export then runs whole searches on its own decisions, with NumPy alone.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import export, layers, runtime
from tfops.clrs import samplers

TASK = "binary_search"
FEATURES = ("middle_key", "target")


def decisions(batch: dict[str, Any]) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """One row for each real step that has a step after it, and whether that one went right."""
    inputs, hints = batch["inputs"], batch["hints"]
    middle_key = tf.einsum("btn,bn->bt", hints["mid"][:, :-1], inputs["key"])
    target = tf.broadcast_to(inputs["target"][:, None], tf.shape(middle_key))
    went_right = tf.reduce_any(hints["low"][:, 1:] != hints["low"][:, :-1], axis=-1)

    def rows(steps: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.boolean_mask(steps, batch["mask"][:, 1:]), tf.float32)[:, None]

    return {"middle_key": rows(middle_key), "target": rows(target)}, rows(went_right)


def train(length: int, steps: int) -> tf.keras.Model:
    """Fits a small network to an endless stream of searches."""
    tf.keras.utils.set_random_seed(0)
    sampler, _ = samplers.build_sampler(TASK, num_samples=-1, length=length, seed=1)
    stream = sampler.dataset(batch_size=128).map(decisions)

    encoder = layers.FeatureEncoder()
    encoder.adapt(stream.take(20).map(lambda features, went_right: features))
    inputs = {name: tf.keras.Input((1,), name=name) for name in FEATURES}
    hidden = tf.keras.layers.Dense(32, activation="relu")(encoder(inputs))
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(1)(hidden))

    rate = tf.keras.optimizers.schedules.CosineDecay(0.03, steps)
    loss = tf.keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(tf.keras.optimizers.Adam(rate), loss)
    model.fit(stream, steps_per_epoch=steps, shuffle=False, verbose=0)
    return model


def accuracy(policy: runtime.Policy, length: int, count: int = 2000) -> float:
    """The share of new searches that end on the right node."""
    features, (answer,) = samplers.build_sampler(TASK, count, length, seed=2)[0].next()
    inputs = {point.name: point.data for point in features.inputs}
    keys, target = np.float32(inputs["key"]), np.float32(inputs["target"])[:, None]
    low, high = np.zeros((count, 1), int), np.full((count, 1), length - 1)
    while (searching := low < high).any():
        middle = (low + high) // 2
        right = policy({"middle_key": np.take_along_axis(keys, middle, 1), "target": target}) > 0
        low = np.where(searching & right, middle + 1, low)
        high = np.where(searching & ~right, middle, high)
    return float(np.take_along_axis(answer.data, low, 1).mean())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True, help="the folder for the export")
    parser.add_argument("--length", type=int, default=16, help="keys in a training array")
    parser.add_argument("--steps", type=int, default=2000, help="training batches")
    options = parser.parse_args(arguments)
    if options.length < 2 or options.steps < 1:
        parser.error("--length must be at least 2, and --steps at least 1.")

    export.save(train(options.length, options.steps), options.out)
    policy = runtime.load(options.out)
    for length in (options.length, 4 * options.length):
        print(f"Accuracy at length {length}: {accuracy(policy, length):.1%}")
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
