"""Builds TF-Agents policies that start with a FeatureEncoder."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents import networks, policies, specs, trajectories

from tfops.agents import encoders
from tfops.envs import actions as kinds
from tfops.envs import environments, spaces
from tfops.formats import arguments

ACTIVATIONS = ("relu", "tanh")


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


class _ElementsPolicy(policies.TFPolicy):
    """Turns a network's scores into an array of integers or floats, as `envs.actions` does."""

    def __init__(self, time_step_spec: Any, actions: Any, network: networks.Network) -> None:
        spec = specs.BoundedTensorSpec(actions.shape, actions.dtype, *actions.bounds, actions.name)
        super().__init__(time_step_spec, spec, clip=False)
        self._q_network = network
        self._actions = actions

    def _distribution(self, time_step: Any, policy_state: Any) -> Any:
        scores, actions = self._q_network(time_step.observation)[0], self._actions
        outer = tf.shape(scores)[:-1]
        low, high = (bound.ravel() for bound in actions.bounds)
        if isinstance(actions, kinds.BoxActions):
            scale, centre = actions.line
            values = tf.minimum(tf.maximum(scores * scale + centre, low), high)
        else:
            scores = tf.reshape(scores, tf.concat([outer, actions.padding.shape], 0))
            values = tf.cast(tf.argmax(scores + actions.padding, -1) + low, actions.dtype)
        values = tf.reshape(values, tf.concat([outer, tf.constant(actions.shape, tf.int32)], 0))
        return trajectories.PolicyStep(tfp.distributions.Deterministic(values), policy_state)

    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> Any:
        step = self._distribution(time_step, policy_state)
        return step.replace(action=step.action.loc)


def make_policy(
    observation_spec: Any,
    action_spec: Any,
    vocab: Any,
    *,
    hidden: Sequence[int] = (64, 32),
    activation: str = "relu",
    encoding: str = "quantile",
    ops: Mapping[str, Any] | None = None,
    mask: str | None = None,
    seed: int = 0,
) -> policies.TFPolicy:
    """A policy that takes its best action: a FeatureEncoder, then dense layers.

    >>> import tensorflow as tf
    >>> policy = make_policy({"size": tf.TensorSpec([], tf.int64)}, 2, {"size": [1, 5, 40]})
    >>> int(policy.action_spec.maximum)
    1

    Args:
        observation_spec: A Gymnasium space, or a dict with a tensor spec or array spec for
            each feature, without batch axes.
        action_spec: A Discrete, MultiDiscrete or Box space, one TF-Agents spec, or the number
            of actions.
        vocab: A Vocabulary, its folder, or a dict of edges, as for `make_encoder`.
        hidden: The width of each hidden layer.
        activation: "relu" or "tanh", for the hidden layers.
        encoding: "quantile", "piecewise", "zscore", "raw" or "centred".
        ops: Layers for the features that should be encoded in another way.
        mask: The feature that is nonzero for the allowed actions.
        seed: Decides the first weights, also those of layers in `ops` that are not yet built.
            After `keras.utils.set_random_seed`, that decides those of tfops' own layers.
    """
    hidden = arguments.widths(hidden)
    arguments.require_counts(0, seed=seed)
    arguments.require_choice("activation", activation, ACTIVATIONS)
    if environments.is_space(observation_spec):
        observation_spec = encoders.specs_of_readings(spaces.readings(observation_spec))
    inputs = encoders.tensor_specs(observation_spec)
    actions = kinds.of(action_spec)
    if mask is not None:
        _check_mask(mask, inputs, actions)
    ops = encoders.with_mask(ops, mask)
    encoder = encoders.make_encoder(observation_spec, vocab, encoding=encoding, ops=ops)
    dense = dense_layers(hidden, actions.outputs, [seed, 0], "policy", activation)
    with encoders.seeded(ops, seed):
        return assemble(inputs, actions, [encoder, *dense], mask)


def _check_mask(mask: str, inputs: Mapping[str, tf.TensorSpec], actions: kinds.AnyActions) -> None:
    arguments.require_known("`mask`", [mask], inputs)
    if not isinstance(actions, kinds.Actions):
        raise ValueError(f"A `mask` needs one discrete action. Received {actions}.")
    if inputs[mask].shape.num_elements() != actions.count:
        raise ValueError(
            f"The mask {mask!r} must have a value for each of {actions.count} actions. "
            f"Received shape {inputs[mask].shape.as_list()}."
        )


def dense_layers(
    hidden: Sequence[int], outputs: int, seed: Sequence[int], name: str, activation: Any
) -> list[tf.keras.layers.Dense]:
    """A network whose outputs start near 0, so that a new policy tries every action."""
    seeds = np.random.default_rng(seed).integers(2**31, size=len(hidden) + 1).tolist()
    return [
        tf.keras.layers.Dense(
            units,
            activation=activation if depth < len(hidden) else None,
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
    actions: kinds.AnyActions,
    stack: Sequence[tf.keras.layers.Layer],
    mask: str | None,
) -> policies.TFPolicy:
    """The greedy policy over the scores that `stack` gives."""
    network = _Network(stack, input_spec=dict(inputs), name="policy")
    # `create_variables` would sample the spec, which it cannot do for bool.
    network(specs.zero_spec_nest(dict(inputs), [1]))
    if not isinstance(actions, kinds.Actions):
        return _ElementsPolicy(trajectories.time_step_spec(dict(inputs)), actions, network)
    scores = policies.q_policy.QPolicy(
        trajectories.time_step_spec(dict(inputs)),
        specs.BoundedTensorSpec((), actions.dtype, *actions.bounds, actions.name),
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
    For a Box action they are the action's means, which are -1 and 1 at the bounds.

    >>> import tensorflow as tf
    >>> from tfops import agents
    >>> policy = agents.make_policy({"size": tf.TensorSpec([])}, 3, {"size": [1, 5, 40]})
    >>> network_of(policy)({"size": tf.constant([2.0, 90.0])})[0].shape
    TensorShape([2, 3])

    Args:
        policy: A policy from `make_policy`, `load_policy`, `clone` or `train_ppo`.
    """
    network = getattr(getattr(policy, "wrapped_policy", policy), "_q_network", None)
    if network is None:
        raise ValueError(f"The policy must come from `make_policy`. Received {policy!r}.")
    return network


def mask_of(policy: policies.TFPolicy) -> str | None:
    splitter = getattr(policy, "wrapped_policy", policy).observation_and_action_constraint_splitter
    return splitter.feature if splitter else None


def actions_of(policy: policies.TFPolicy) -> kinds.AnyActions:
    return policy._actions if isinstance(policy, _ElementsPolicy) else kinds.of(policy.action_spec)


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


def moving_variables(network: networks.Network) -> list[tf.Variable]:
    """What training changes without a gradient, such as BatchNormalization's means."""
    return [v for v in network.non_trainable_variables if isinstance(v, tf.Variable)]


def snapshot(policy: policies.TFPolicy) -> dict[str, np.ndarray]:
    """All the variables of a policy, as a run keeps those of its best."""
    moving = enumerate(moving_variables(network_of(policy)))
    return {"parameters": get_parameters(policy), **{f"moving_{i}": v.numpy() for i, v in moving}}


def restore(policy: policies.TFPolicy, arrays: Mapping[str, np.ndarray]) -> None:
    """Reverses `snapshot`."""
    set_parameters(policy, arrays["parameters"])
    for i, variable in enumerate(moving_variables(network_of(policy))):
        variable.assign(arrays.get(f"moving_{i}", variable))
