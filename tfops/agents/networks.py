"""Builds TF-Agents policies that start with a FeatureEncoder."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import networks, policies, specs, trajectories

from tfops import layers
from tfops.agents import encoders
from tfops.envs.environments import Actions
from tfops.formats import arguments


@dataclasses.dataclass(frozen=True)
class MaskSplitter:
    """Picks the action mask out of an observation, which keeps it as an input."""

    feature: str
    shape: tuple[int, ...]

    def __call__(self, observation: Mapping[str, Any]) -> tuple[Mapping[str, Any], Any]:
        mask = observation[self.feature]
        if len(self.shape) != 1:
            outer = tf.shape(mask)[: -len(self.shape)]
            mask = tf.reshape(mask, tf.concat([outer, [math.prod(self.shape)]], 0))
        return observation, mask


class _Network(networks.Sequential):
    """Takes any batch axes, such as [batch, time], as TF-Agents' other networks do."""

    def call(self, inputs: Any, network_state: Any = (), training: bool = False) -> Any:
        rows = {name: tf.convert_to_tensor(inputs[name]) for name in self.input_tensor_spec}
        name, spec = next(iter(self.input_tensor_spec.items()))
        squash = networks.utils.BatchSquash(rows[name].shape.rank - spec.shape.rank)
        rows = tf.nest.map_structure(squash.flatten, rows)
        scores, state = super().call(rows, network_state, training=training)
        return squash.unflatten(scores), state


def make_policy(
    observation_spec: Mapping[str, Any],
    action_spec: Any,
    vocab: Any,
    *,
    hidden: Sequence[int] = (64, 32),
    encoding: str = "quantile",
    ops: Mapping[str, Any] | None = None,
    mask: str | None = None,
    seed: int = 0,
) -> policies.TFPolicy:
    """A greedy policy: a FeatureEncoder, ReLU layers, and a score for each action.

    >>> policy = make_policy({"size": tf.TensorSpec([], tf.int64)}, 2, {"size": [1, 5, 40]})

    Args:
        observation_spec: A tensor spec or array spec for each feature, without batch axes.
        action_spec: The spec of one bounded integer, or the number of actions.
        vocab: A Vocabulary, its folder, or a dict of edges.
        hidden: The width of each hidden layer.
        encoding: "quantile", "piecewise", "zscore" or "raw".
        ops: Layers for the features that should be encoded in another way.
        mask: The feature that is nonzero for the allowed actions.
        seed: Decides the first weights.
    """
    hidden = arguments.widths(hidden)
    arguments.require_counts(0, seed=seed)
    inputs = encoders.tensor_specs(observation_spec)
    actions = as_actions(action_spec)
    if mask is not None:
        _check_mask(mask, inputs, actions)
        ops = {mask: layers.Discard(), **(ops or {})}
    encoder = encoders.make_encoder(inputs, vocab, encoding=encoding, ops=ops)
    dense = dense_layers(hidden, actions.count, [seed, 0], "policy")
    return assemble(inputs, actions, [encoder, *dense], mask)


def as_actions(action_spec: Any) -> Actions:
    if isinstance(action_spec, int | np.integer):
        return Actions(int(action_spec))
    return action_spec if isinstance(action_spec, Actions) else Actions.from_spec(action_spec)


def _check_mask(mask: str, inputs: Mapping[str, tf.TensorSpec], actions: Actions) -> None:
    arguments.require_known("`mask`", [mask], inputs)
    if inputs[mask].shape.num_elements() != actions.count:
        raise ValueError(
            f"The mask {mask!r} must have a value for each of {actions.count} actions. "
            f"Received shape {inputs[mask].shape.as_list()}."
        )


def dense_layers(
    hidden: Sequence[int], outputs: int, seed: Sequence[int], name: str
) -> list[tf.keras.layers.Dense]:
    """A ReLU network whose outputs start near 0, so that a new policy tries every action."""
    seeds = np.random.default_rng(seed).integers(2**31, size=len(hidden) + 1).tolist()
    return [
        tf.keras.layers.Dense(
            units,
            activation="relu" if depth < len(hidden) else None,
            kernel_initializer=tf.keras.initializers.VarianceScaling(
                1.0 if depth < len(hidden) else 1e-3, seed=seeds[depth]
            ),
            dtype="float32",
            name=f"{name}_{depth}",
        )
        for depth, units in enumerate([*hidden, outputs])
    ]


def assemble(
    inputs: Mapping[str, tf.TensorSpec],
    actions: Actions,
    stack: Sequence[tf.keras.layers.Layer],
    mask: str | None,
) -> policies.TFPolicy:
    """The greedy policy over the scores that `stack` gives."""
    network = _Network(stack, input_spec=dict(inputs), name="policy")
    # `create_variables` would sample the spec, which it cannot do for bool.
    network(specs.zero_spec_nest(dict(inputs), [1]))
    last = actions.first + actions.count - 1
    scores = policies.q_policy.QPolicy(
        trajectories.time_step_spec(dict(inputs)),
        specs.BoundedTensorSpec((), actions.dtype, actions.first, last, actions.name),
        network,
        observation_and_action_constraint_splitter=(
            None if mask is None else MaskSplitter(mask, tuple(inputs[mask].shape))
        ),
        # Its checks would refuse actions that do not start at 0, which it does support.
        validate_action_spec_and_network=False,
    )
    return policies.greedy_policy.GreedyPolicy(scores)


def network_of(policy: policies.TFPolicy) -> networks.Network:
    """The network of a policy from `make_policy`: `logits, _ = network(observation)`.

    Its `layers` are the encoder and then the dense layers. Its logits are not masked.
    """
    network = getattr(getattr(policy, "wrapped_policy", policy), "_q_network", None)
    if network is None:
        raise ValueError(f"The policy must come from `make_policy`. Received {policy!r}.")
    return network


def mask_of(policy: policies.TFPolicy) -> str | None:
    splitter = policy.wrapped_policy.observation_and_action_constraint_splitter
    return splitter.feature if splitter else None


def get_parameters(policy: policies.TFPolicy) -> np.ndarray:
    """The trainable variables in order, each raveled, as `tfops.runtime` holds them."""
    return np.concatenate([v.numpy().ravel() for v in network_of(policy).trainable_variables])


def set_parameters(policy: policies.TFPolicy, parameters: np.ndarray) -> None:
    """Reverses `get_parameters`."""
    variables = network_of(policy).trainable_variables
    ends = np.cumsum([variable.shape.num_elements() for variable in variables])
    if np.shape(parameters) != (ends[-1],):
        raise ValueError(
            f"The policy has {ends[-1]:,} parameters in one flat vector. "
            f"Received shape {list(np.shape(parameters))}."
        )
    for variable, values in zip(variables, np.split(parameters, ends[:-1]), strict=True):
        variable.assign(values.reshape(variable.shape).astype(np.float32))
