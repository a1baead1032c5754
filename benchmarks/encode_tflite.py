"""One row through TFLite: FeatureEncoder against a Bucketize op for each feature.

Run `python -m benchmarks.encode_tflite`, or give it a vocabulary folder.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from benchmarks.encode import integer_features
from benchmarks.measuring import peak_megabytes, print_table, race
from tfops import layers

RESOLVERS = {
    "XNNPACK": OpResolverType.BUILTIN,
    "built-in kernels": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def bucketize(edges: Mapping[str, np.ndarray], inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """The same four columns a feature, with a few ops for each."""
    columns = []
    for name, each in edges.items():
        x = inputs[name]
        q = tf.cast(tf.raw_ops.Bucketize(input=x, boundaries=each.tolist()), tf.float32) / len(each)
        z = (tf.cast(x, tf.float32) - each.mean()) / (each.std() or 1)
        columns += [q, q * q, tf.sqrt(q), z]
    return tf.concat(columns, axis=1)


def convert(encode: Callable[[Any], tf.Tensor], names: list[str]) -> bytes:
    """A model of built-in ops that takes one row."""
    specs = {name: tf.TensorSpec([1, 1], tf.int64, name) for name in names}
    function = tf.function(encode, autograph=False).get_concrete_function(specs)
    return tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()


def run(interpreter: Interpreter, table: Mapping[str, np.ndarray], row: int) -> np.ndarray:
    """The output for one row. Its inputs stay in place for later calls of `invoke`."""
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], table[detail["name"]][row].reshape(1, 1))
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def main(folder: str | None = None) -> None:
    edges, table = integer_features(folder)
    models = {
        "Bucketize": convert(functools.partial(bucketize, edges), list(edges)),
        "tfops": convert(layers.FeatureEncoder(edges), list(edges)),
    }
    interpreters = {
        f"{name}, {kernels}": Interpreter(
            model_content=model, num_threads=1, experimental_op_resolver_type=resolver
        )
        for name, model in models.items()
        for kernels, resolver in RESOLVERS.items()
    }
    for interpreter in interpreters.values():
        interpreter.allocate_tensors()
    for row in range(100):
        expected, *others = (run(each, table, row) for each in interpreters.values())
        for output in others:
            np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-5)
    seconds = race({name: each.invoke for name, each in interpreters.items()}, seconds=0.05)
    peer = min(time for name, time in seconds.items() if name.startswith("Bucketize"))
    print_table(
        ["One row", "µs", "Against the faster Bucketize", "Target", "Model KB", "Peak MB"],
        [
            [
                name,
                f"{time * 1e6:.1f}",
                f"{peer / time:.1f}×",
                "3×" * name.startswith("tfops"),
                len(models[name.split(",")[0]]) // 1000,
                f"{peak_megabytes(interpreters[name].invoke):.0f}",
            ]
            for name, time in seconds.items()
        ],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
