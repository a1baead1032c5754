"""Rebuilds an in-memory policy from the runtime's description in an export."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import policies

from tfops import layers, runtime
from tfops.agents import networks, replay
from tfops.envs import actions as kinds
from tfops.formats import atomic

Node = dict[str, Any]


def load_policy(
    directory: atomic.StrPath, parameters: Any = None, *, action_name: str | None = None
) -> policies.TFPolicy:
    """The policy in an export, as `make_policy` would give it. Loading runs no code from it.

    >>> import tensorflow as tf
    >>> from tfops import agents, export
    >>> policy = agents.make_policy({"size": tf.TensorSpec([])}, 2, {"size": [1, 5, 40]})
    >>> export.to_runtime(policy).save(".")
    >>> load_policy(".", action_name="inline").action_spec.name
    'inline'

    Args:
        directory: An export of an encoder and dense layers, with or without a mask. Layers with
            weights in the encoder come back as their arithmetic, and can be trained on.
        parameters: A flat vector, as in `tfops.runtime`, in place of the saved weights.
        action_name: Renames the action.
    """
    saved = runtime.load(directory)
    if parameters is not None:
        saved.set_parameters(parameters)
    try:
        policy = _rebuild(saved, action_name or _action_name(Path(directory)))
    except ValueError as error:
        raise ValueError(f"{directory} cannot be made into a trainable policy. {error}") from error
    networks.set_parameters(policy, saved.parameters)
    return policy


def _action_name(directory: Path) -> str | None:
    path = directory / "output_spec.json"
    try:
        return str(json.loads(path.read_bytes())[0]["logging_name"]) if path.exists() else None
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from error


def _rebuild(saved: runtime.Policy, action_name: str | None) -> policies.TFPolicy:
    """Walks from the action back to the encoder."""
    nodes, (output, *others) = saved.description["nodes"], saved.description["outputs"]

    def operand(node: Node, position: int = 0) -> Node:
        source = nodes[node["inputs"][position]]
        return operand(source) if source["op"] == "convert" else source

    node, actions = _actions(operand({"inputs": [output["node"]]}), operand, output, action_name)
    mask = None
    dense: list[Node] = []
    if node["op"] == "SelectV2":
        mask, node = _expect(operand(node), "input")["name"], operand(node, 1)
    while node["op"] == "dense":
        dense.insert(0, node)
        node = operand(node)
    if others or not dense:
        raise ValueError("It must have dense layers, and one output.")
    starts = [layer[key] for layer in dense for key in ("kernel", "bias") if layer[key] is not None]
    if starts != sorted(set(starts)):
        raise ValueError(
            "Its dense layers must be listed once each, in the order in which they run."
        )
    for part in (part for each in nodes for part in each.get("features", ())):
        if "constant" in part and part["kind"] != "zeros":
            raise ValueError(f"Feature {part['name']!r} was pinned to a constant.")
        if "preprocessed" in part:
            raise ValueError(f"Feature {part['name']!r} has a preprocessing function of its own.")
    sources = [operand(node, at)["op"] for at in range(len(node["inputs"]))]
    if node["op"] == "encode" and set(sources) <= {"input"}:
        ops = {name: layers.Discard() for name in saved.inputs}
        groups = itertools.groupby(node["features"], lambda feature: feature["name"])
        ops |= {name: _layer(list(parts)) for name, parts in groups}
        encoder, places = layers.FeatureEncoder({}, ops, batch_dims=1), []
    else:
        encoder = replay.Replay(nodes, dense[0]["inputs"][0])
        places = encoder.places()
    inputs = {
        name: tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in saved.inputs.items()
    }
    stack = [encoder, *(_dense(node, f"policy_{depth}") for depth, node in enumerate(dense))]
    policy = networks.assemble(inputs, actions, stack, mask)
    variables = networks.network_of(policy).trainable_variables
    ends = np.cumsum([0, *(variable.shape.num_elements() for variable in variables)]).tolist()
    if ends != [*places, *starts, saved.parameters.size]:
        raise ValueError("Its parameters must all be used, in the order in which they are listed.")
    return policy


def _actions(
    node: Node, operand: Any, output: Node, name: str | None
) -> tuple[Node, kinds.AnyActions]:
    """The node that gives the scores, and the actions that those become."""
    form = tuple(output["shape"]), output["dtype"], name

    def constant(op: str) -> np.ndarray:
        nonlocal node
        value = _expect(operand(_expect(node, op), 1), "constant")["value"]
        node = operand(node)
        return np.ravel(value)

    actions: Any
    if node["op"] == "Minimum":
        high, low, centre, scale = map(constant, ("Minimum", "Maximum", "AddV2", "Mul"))
        actions = kinds.between(low.reshape(form[0]), high.reshape(form[0]), *form)
        if np.array_equal(actions.line, (scale, centre)):
            return node, actions
        raise ValueError("Its actions are scaled in a way of their own.")
    shift = constant("AddV2") if node["op"] == "AddV2" else 0
    low, node = shift + _expect(node, "argmax")["first"], operand(node)
    if node["op"] != "AddV2":
        return node, kinds.Actions(node["shape"][-1], np.asarray(low).item(), *form[1:])
    padding = constant("AddV2").reshape(*form[0], -1)
    low = np.resize(low, form[0])
    return node, kinds.between(low, low + (padding == 0).sum(-1) - 1, *form)


def _expect(node: Node, op: str) -> Node:
    if node["op"] != op:
        raise ValueError(
            "It must be a FeatureEncoder, dense layers and the choice of an action, as from "
            f"`make_policy`. It has {node['op']} in place of {op}."
        )
    return node


def _layer(parts: list[Node]) -> tf.keras.layers.Layer:
    """The layer for a feature. It has several parts if its elements have their own edges."""
    kind, settings = parts[0]["kind"], dict(parts[0]["settings"])
    if kind == "zeros":
        return layers.Discard(settings["width"])
    if kind == "raw":
        return layers.Identity()
    if kind not in ("quantile", "piecewise"):
        return layers.Tabulated.of_tables([part["tables"] for part in parts])
    edges = [part["settings"]["edges"] for part in parts]
    settings["edges"] = edges if len(edges) > 1 else edges[0]
    if kind == "piecewise":
        return layers.PiecewiseLinear(flatten=not settings.pop("min_bins"), **settings)
    return layers.QuantileNormalize(preprocessing_fn=settings.pop("preprocessing"), **settings)


def _dense(node: Node, name: str) -> tf.keras.layers.Dense:
    activation = node["activation"] and node["activation"].lower()
    return tf.keras.layers.Dense(
        node["shape"][-1], activation, node["bias"] is not None, dtype="float32", name=name
    )
