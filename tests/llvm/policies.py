"""Runtime policies put together by hand, so that tests know their actions and skip TensorFlow."""

import math

import numpy as np

from tfops import encodings as columns
from tfops import runtime
from tfops.runtime import features


def network(definitions, layers, *, shape=(), activation="Relu"):
    """`definitions` maps int64 features to their columns, and `layers` holds (kernel, bias)."""
    inputs = [{"name": name, "dtype": "int64", "shape": list(shape)} for name in definitions]
    nodes = [{"op": "input", "inputs": [], **each} for each in inputs]

    def add(op, operands, shape, dtype="float32", **settings):
        nodes.append({"op": op, "inputs": operands, "shape": shape, "dtype": dtype, **settings})

    described = [
        {"name": name, "operand": index, **features.describe(definition)}
        for index, (name, definition) in enumerate(definitions.items())
    ]
    width = sum(len(each.names) for each in definitions.values()) * math.prod(shape)
    add("encode", list(range(len(inputs))), [width], features=described, groups=1)
    parameters = []
    for depth, (kernel, bias) in enumerate(layers, 1):
        start, (fan_in, units) = len(parameters), np.shape(kernel)
        parameters += [*np.ravel(kernel), *bias]
        settings = {"fan_in": fan_in, "kernel": start, "bias": start + fan_in * units}
        last = depth == len(layers)
        add("dense", [len(nodes) - 1], [units], activation=None if last else activation, **settings)
    add("argmax", [len(nodes) - 1], [], "int64", axis=0, first=0)
    return runtime.Policy(
        {
            "inputs": inputs,
            "nodes": nodes,
            "parameters": np.array(parameters, np.float32),
            "structure": "single",
            "outputs": [{"name": "action", "node": len(nodes) - 1, "shape": [], "dtype": "int64"}],
            "logits": {"node": len(nodes) - 2, "shape": [units]},
        }
    )


def inline_if_above(name, threshold, activation="Relu"):
    """Answers 1 where the feature is above `threshold`."""
    layers = [([[1.0]], [-threshold]), ([[0.0, 1.0]], [0.0, 0.0])]
    return network({name: columns.Raw()}, layers, activation=activation)


def evict_first():
    """Prefers lower positions, and knows nothing of the mask."""
    layers = [(np.zeros((33, 33)), -np.arange(33.0))]
    return network({"is_free": columns.Raw()}, layers, shape=(33,))


def saved(policy, folder):
    policy.save(folder)
    return str(folder)
