"""One small MLP on two public tables, after Normalization and after QuantileNormalize.

Run `python -m benchmarks.tables`. The tables come with scikit-learn and statsmodels:
Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, and the RAND
Health Insurance Experiment, in the form that Cameron and Trivedi published.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.stats
import tensorflow as tf
from sklearn.datasets import load_breast_cancer
from statsmodels.datasets import randhie

from benchmarks.measuring import print_table
from tfops import layers

SEEDS, STEPS_AN_EPOCH, MAX_EPOCHS = range(5), 40, 25
ENCODERS: dict[str, Callable[[], Any]] = {
    "Normalization": tf.keras.layers.Normalization,
    "QuantileNormalize": lambda: layers.QuantileNormalize(flatten=True),
}


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    x: np.ndarray
    y: np.ndarray
    error: str
    loss: str
    activation: str | None


def tables() -> list[Table]:
    cancer, health = load_breast_cancer(), randhie.load_pandas()
    x, visits = health.exog.to_numpy(), health.endog.to_numpy()
    return [
        Table("Breast cancer", cancer.data, cancer.target, "log loss", "bce", "sigmoid"),
        Table("RAND health", x, np.log1p(visits), "MSE of log(1 + visits)", "mse", None),
    ]


def held_out_error(table: Table, make_encoder: Callable[[], Any], seed: int) -> float:
    """Trains on 60% of the rows, stops by the next 20%, and scores the rest."""
    tf.keras.utils.set_random_seed(seed)
    x, y = table.x.astype(np.float32), table.y.astype(np.float32)[:, None]
    order = np.random.default_rng(seed).permutation(len(x))
    train, validation, test = np.split(order, [len(x) * 3 // 5, len(x) * 4 // 5])
    encoder = make_encoder()
    encoder.adapt(x[train])
    model = tf.keras.Sequential(
        [
            tf.keras.Input(x.shape[1:]),
            encoder,
            tf.keras.layers.Dense(64, "relu"),
            tf.keras.layers.Dense(32, "relu"),
            tf.keras.layers.Dense(1, table.activation),
        ]
    )
    model.compile(tf.keras.optimizers.Adam(3e-3), table.loss, steps_per_execution=STEPS_AN_EPOCH)
    draws = np.random.default_rng(seed).choice(train, (MAX_EPOCHS * STEPS_AN_EPOCH, 256))
    model.fit(
        tf.data.Dataset.from_tensor_slices((x[draws], y[draws])).repeat(),
        validation_data=tf.data.Dataset.from_tensors((x[validation], y[validation])),
        epochs=MAX_EPOCHS,
        steps_per_epoch=STEPS_AN_EPOCH,
        callbacks=[tf.keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)],
        shuffle=False,
        verbose=0,
    )
    return float(np.mean(tf.keras.losses.get(table.loss)(y[test], model(x[test]))))


def main() -> None:
    rows = []
    for table in tables():
        theirs, ours = (
            np.array([held_out_error(table, make, seed) for seed in SEEDS])
            for make in ENCODERS.values()
        )
        rows.append(
            [
                f"{table.name}, {len(table.x):,} × {table.x.shape[1]}",
                f"{scipy.stats.skew(table.x).max():.1f}",
                table.error,
                *(f"{each.mean():.3f} ± {each.std(ddof=1):.3f}" for each in (theirs, ours)),
                f"{(ours < theirs).sum()} of {len(SEEDS)}",
            ]
        )
    print_table(["Table", "Largest skew", "Test error", *ENCODERS, "Seeds tfops wins"], rows)


if __name__ == "__main__":
    main()
