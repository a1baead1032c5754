"""The TF-Agents policy that turns a network's scores into its best allowed action."""

import dataclasses
import math
from collections.abc import Mapping

import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents import networks, policies, specs, trajectories

from tfops.envs import actions as kinds
from tfops.export.action_notes import Noted

Observation = Mapping[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class MaskSplitter:
    """Picks the action mask out of an observation, which keeps it as an input."""

    feature: str
    shape: tuple[int, ...]

    def __call__(self, observation: Observation) -> tuple[Observation, tf.Tensor]:
        mask = observation[self.feature]
        if len(self.shape) != 1:
            outer = tf.shape(mask)[: -len(self.shape)]
            mask = tf.reshape(mask, tf.concat([outer, [math.prod(self.shape)]], 0))
        return observation, mask


def greedy_policy(
    network: networks.Network, actions: kinds.AnyActions, mask: str | None
) -> policies.TFPolicy:
    """`network` gives a score for each of the actions' outputs."""
    inputs = dict(network.input_tensor_spec)
    steps = trajectories.time_step_spec(inputs)
    splitter = None if mask is None else MaskSplitter(mask, tuple(inputs[mask].shape))
    if not isinstance(actions, kinds.Actions):
        return _ElementsPolicy(steps, actions, network, splitter)
    scores = policies.q_policy.QPolicy(
        steps,
        _spec(actions, actions.name),
        network,
        observation_and_action_constraint_splitter=splitter,
        # Its checks would refuse actions that do not start at 0, which it does support.
        validate_action_spec_and_network=False,
    )
    return policies.greedy_policy.GreedyPolicy(scores)


def _spec(actions: kinds.Part, name: str | None) -> specs.BoundedTensorSpec:
    if declared := getattr(actions, "declared", None):
        name = str(Noted(name or "action", dtype=declared))
    return specs.BoundedTensorSpec(actions.shape, actions.dtype, *actions.bounds, name)


class _ElementsPolicy(policies.TFPolicy):
    """Gives an array of integers or floats, or a dict of actions, as `envs.actions` does."""

    def __init__(
        self,
        steps: trajectories.TimeStep,
        actions: kinds.AnyActions,
        network: networks.Network,
        splitter: MaskSplitter | None,
    ) -> None:
        if isinstance(actions, kinds.NestedActions):
            spec = {path: _spec(part, path) for path, part in actions.parts.items()}
        else:
            spec = _spec(actions, actions.name)
        super().__init__(
            steps, spec, clip=False, observation_and_action_constraint_splitter=splitter
        )
        self._q_network, self._actions = network, actions

    def _action(
        self, time_step: trajectories.TimeStep, policy_state: tuple[()], seed: int | None = None
    ) -> trajectories.PolicyStep:
        scores = self._q_network(time_step.observation)[0]
        actions = self._actions
        splitter = self.observation_and_action_constraint_splitter
        mask = splitter and splitter(time_step.observation)[1]
        if not isinstance(actions, kinds.NestedActions):
            return trajectories.PolicyStep(_best(actions, scores, mask), policy_state)
        split = actions.split_scores(scores)
        masks = actions.split_masks(mask) if splitter else {}
        best = {path: _best(x, split[path], masks.get(path)) for path, x in actions.parts.items()}
        return trajectories.PolicyStep(best, policy_state)

    def _distribution(
        self, time_step: trajectories.TimeStep, policy_state: tuple[()]
    ) -> trajectories.PolicyStep:
        step = self._action(time_step, policy_state)
        points = tf.nest.map_structure(tfp.distributions.Deterministic, step.action)
        return step.replace(action=points)


def _best(actions: kinds.Part, scores: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    outer = tf.shape(scores)[:-1]
    if isinstance(actions, kinds.Actions):
        if mask is not None:
            scores = tf.where(tf.cast(mask, tf.bool), scores, tf.float32.min)
        return tf.cast(tf.argmax(scores, -1) + actions.first, actions.dtype)
    low, high = (bound.ravel() for bound in actions.bounds)
    if isinstance(actions, kinds.BoxActions):
        scale, centre = actions.line
        values = tf.minimum(tf.maximum(scores * scale + centre, low), high)
    else:
        scores = tf.reshape(scores, tf.concat([outer, actions.padding.shape], 0)) + actions.padding
        if mask is not None:
            places = actions.mask_positions.reshape(actions.padding.shape)
            allowed = tf.gather(tf.cast(mask, tf.bool), places, axis=-1)
            scores = tf.where(allowed, scores, tf.float32.min)
        values = tf.cast(tf.argmax(scores, -1) + low, actions.dtype)
    return tf.reshape(values, tf.concat([outer, tf.constant(actions.shape, tf.int32)], 0))
