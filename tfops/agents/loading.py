"""Rebuilds an in-memory policy from the runtime's description in an export."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import tensorflow as tf
from tf_agents import policies

from tfops import encodings, layers, runtime
from tfops.agents import encoders, networks, replay
from tfops.envs.policies import nodes as graphs
from tfops.envs.policies import outputs
from tfops.outputs import atomic
from tfops.runtime.operations import Node

# The encodings that come back as their own layers. Any other comes back as its tables.
_KINDS = {
    each.kind: each
    for each in (encodings.Quantile, encodings.Piecewise, encodings.Raw, encodings.Zeros)
}


def load_policy(
    directory: atomic.StrPath,
    parameters: np.ndarray | list[float] | None = None,
    *,
    action_name: str | None = None,
) -> policies.TFPolicy:
    """The policy in an export, as `make_policy` would give it. Loading runs no code from it.

    >>> import tensorflow as tf
    >>> from tfops import agents, export
    >>> policy = agents.make_policy({"size": tf.TensorSpec([])}, 2, {"size": [1, 5, 40]})
    >>> export.to_runtime(policy).save(".")
    >>> load_policy(".", action_name="inline").action_spec.name
    'inline'

    Args:
        directory: The export of a policy from `make_policy` or a trainer. An export holds what a
            layer computed and not its class, so a shared scorer, a user's own layers and layers
            with weights in the encoder come back as their arithmetic. They can be trained on.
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
    nodes = saved.description["nodes"]
    actions = outputs.actions_of(saved, action_name)
    scores, mask = graphs.scores_node(saved), saved.mask
    if shape := saved.description.get("network"):
        form = networks.Form(actions, mask, **shape | {"hidden": tuple(shape["hidden"])})
        columns = graphs.columns_node(saved, form.width, mask)
        places = np.unique(form.actions.mask_positions, return_index=True)[1]
        body = [replay.ReplayedScores(nodes, scores, columns, mask, places)]
        starts = body[0].places()
    else:
        dense = [nodes[scores]]
        while (source := outputs.operand(nodes, dense[0]))["op"] == "dense":
            dense.insert(0, source)
        columns = dense[0]["inputs"][0]
        body = [_dense(node, f"policy_{depth}") for depth, node in enumerate(dense)]
        starts = [
            node[key] for node in dense for key in ("kernel", "bias") if node[key] is not None
        ]
        hidden = tuple(layer.units for layer in body[:-1])
        form = networks.Form(actions, mask, hidden, _activation(dense[0]), dense[0]["fan_in"])
    encoder = _encoder(saved, columns)
    inputs = {
        name: tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in saved.inputs.items()
    }
    policy = networks.assemble(inputs, [encoder, *body], form)
    sizes = (math.prod(each.shape) for each in networks.network_of(policy).trainable_variables)
    encoders_starts = encoder.places() if isinstance(encoder, replay.Replay) else []
    if [0, *itertools.accumulate(sizes)] != [*encoders_starts, *starts, saved.parameters.size]:
        raise ValueError("Its parameters must all be used, in the order in which they are listed.")
    return policy


def _encoder(saved: runtime.Policy, columns: int) -> encoders.Layer:
    """The layer that computes the node `columns`."""
    nodes = saved.description["nodes"]
    for part in (part for each in nodes for part in each.get("features", ())):
        if "constant" in part and part["kind"] != "zeros":
            raise ValueError(f"Feature {part['name']!r} was pinned to a constant.")
        if "preprocessed" in part:
            raise ValueError(f"Feature {part['name']!r} has a preprocessing function of its own.")
    node = outputs.operand(nodes, {"inputs": [columns]})
    sources = {outputs.operand(nodes, node, at)["op"] for at in range(len(node["inputs"]))}
    if node["op"] != "encode" or sources - {"input"}:
        return replay.Replay(nodes, columns)
    ops = {name: layers.Discard() for name in saved.inputs}
    for name, parts in itertools.groupby(node["features"], lambda part: part["name"]):
        ops[name] = encoders.layer_of([_encoding(part) for part in parts])
    return layers.FeatureEncoder({}, ops, batch_dims=1)


def _encoding(part: Node) -> encodings.Encoding:
    if part["kind"] in _KINDS:
        return _KINDS[part["kind"]](**part["settings"])
    return encodings.Stored([encodings.Table.of(table) for table in part["tables"]])


def _activation(dense: Node) -> str | None:
    return dense["activation"] and dense["activation"].lower()


def _dense(node: Node, name: str) -> tf.keras.layers.Dense:
    has_bias = node["bias"] is not None
    return tf.keras.layers.Dense(
        node["shape"][-1], _activation(node), has_bias, dtype="float32", name=name
    )
