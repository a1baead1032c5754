"""The error of one network after z-scores and after TableEncoder, beside boosted trees.

Run `python -m benchmarks.tables`, and add `--held-out` for the tables on which nothing was tuned.
docs/tables.md has the method. The errors do not depend on the machine's load.
"""

import argparse
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn import compose, ensemble, impute, pipeline, preprocessing

from benchmarks.measuring import print_table
from benchmarks.public_tables import HELD_OUT, LABEL, TUNING
from tfops import layers

STEPS, BATCH, STEPS_A_CHECK = 1500, 256, 50
keras = tf.keras


def error(labels: pd.Series, outputs: Any, classes: bool) -> float:
    """The log loss of logits, or the root mean squared error."""
    y, out = labels.to_numpy(), np.ravel(outputs).astype(float)
    return (
        float(np.mean(np.logaddexp(0, out) - out * y))
        if classes
        else np.mean((out - y) ** 2) ** 0.5
    )


def network(encoder: Any, x: Sequence[Any], parts: Sequence[pd.DataFrame], classes: bool) -> float:
    """Trains on the first part, and gives the last one's error where the second's is least."""
    dense = [keras.layers.Dense(*each) for each in [(128, "relu"), (128, "relu"), (1,)]]
    inputs = encoder.inputs() if encoder else keras.Input(x[0].shape[1:])
    model = keras.Model(inputs, keras.Sequential(dense)(encoder(inputs) if encoder else inputs))
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.003, STEPS))
    optimizer.build(model.trainable_variables)
    loss = keras.losses.BinaryCrossentropy(True) if classes else keras.losses.MeanSquaredError()
    y = parts[0][LABEL].to_numpy(np.float32)[:, None]
    rows = tf.nest.map_structure(tf.constant, (x[0], y))

    @tf.function
    def train(batches: tf.Tensor) -> None:
        for batch in batches:
            features, labels = tf.nest.map_structure(lambda each: tf.gather(each, batch), rows)  # noqa: B023
            with tf.GradientTape() as tape:
                value = loss(labels, model(features, training=True))
            weights = model.trainable_variables
            optimizer.apply_gradients(zip(tape.gradient(value, weights), weights, strict=True))

    predict = tf.function(model, reduce_retracing=True)
    validation, test = tf.nest.map_structure(tf.constant, x[1:])
    order = np.concatenate(
        [np.random.permutation(len(y)) for _ in range(STEPS * BATCH // len(y) + 1)]
    )
    best = math.inf, model.get_weights()
    for batches in order[: STEPS * BATCH].reshape(-1, STEPS_A_CHECK, BATCH):
        train(tf.constant(batches))
        if (found := error(parts[1][LABEL], predict(validation), classes)) < best[0]:
            best = found, model.get_weights()
    model.set_weights(best[1])
    return error(parts[2][LABEL], predict(test), classes)


def by_kind(parts: Sequence[pd.DataFrame], words: Any, numbers: Any) -> list[np.ndarray]:
    """Each part through scikit-learn's encoders, fitted on the first. Words come first."""
    x = [part.drop(columns=LABEL) for part in parts]
    names = list(x[0].select_dtypes(exclude="number"))
    encoder = compose.make_column_transformer((words, names), remainder=numbers, sparse_threshold=0)
    encoder.fit(x[0])
    return [encoder.transform(each).astype(np.float32) for each in x]


def z_scores(parts: Sequence[pd.DataFrame], classes: bool) -> float:
    numbers = pipeline.make_pipeline(preprocessing.StandardScaler(), impute.SimpleImputer())
    x = by_kind(parts, preprocessing.OneHotEncoder(handle_unknown="ignore"), numbers)
    return network(None, x, parts, classes)


def table_encoder(parts: Sequence[pd.DataFrame], classes: bool) -> float:
    encoder = layers.TableEncoder(exclude=[LABEL])
    encoder.adapt(parts[0])
    return network(encoder, [encoder.arrays(part) for part in parts], parts, classes)


def trees(parts: Sequence[pd.DataFrame], classes: bool) -> float:
    """Up to 500 trees, stopped by the validation rows, with words as categories."""
    words = preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=255
    )
    x = by_kind(parts, words, "passthrough")
    kind = (
        ensemble.HistGradientBoostingClassifier
        if classes
        else ensemble.HistGradientBoostingRegressor
    )
    are_words = np.arange(x[0].shape[1]) < parts[0].select_dtypes(exclude="number").shape[1]
    model = kind(max_iter=500, early_stopping=True, categorical_features=are_words)
    model.fit(x[0], parts[0][LABEL], X_val=x[1], y_val=parts[1][LABEL])
    outputs = model.decision_function(x[2]) if classes else model.predict(x[2])
    return error(parts[2][LABEL], outputs, classes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", help="the names of some tables")
    given = parser.parse_args()
    rows, means = [], []
    for table in HELD_OUT if given.held_out else TUNING:
        if given.only and table.name not in given.only:
            continue
        errors = []
        for seed in given.seeds:
            parts = table.split(seed)
            for method in z_scores, table_encoder, trees:
                keras.utils.set_random_seed(seed)
                errors.append(method(parts, table.scale is None))
            print(table.name, f"seed {seed}:", *(f"{e:.4f}" for e in errors[-3:]), flush=True)
        base, *others = np.exp(np.log(errors).reshape(-1, 3).mean(axis=0))
        means.append(others / base)
        rows.append([f"`{table.name}`", f"{base:.3f}", *(f"{each:.3f}" for each in means[-1])])
    overall = np.exp(np.log(means).mean(axis=0))
    rows.append(["Geometric mean", "", *(f"{each:.3f}" for each in overall)])
    print_table(["Table", "Error of z-scores", "`TableEncoder`", "Boosted trees"], rows)


if __name__ == "__main__":
    main()
