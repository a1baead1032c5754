"""Feeds episodes that NumPy played to TF-Agents' PPO agent."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import tensorflow as tf
from tf_agents import policies, trajectories
from tf_agents.agents.ppo import ppo_clip_agent, ppo_utils

from tfops.agents import heads, networks, trainer
from tfops.envs import player, rows
from tfops.envs.policies.network import absorb
from tfops.export.type_names import Nest
from tfops.layers import CandidateScorer

# The critic's output is (return - centre) * scale.
Units = tuple[float, float]
Encode = Callable[[heads.Features], np.ndarray]
# A layer's kernels that read the encoder's columns, and its bias.
FirstWeights = tuple[list[tf.Variable], tf.Variable]


def _sums_ahead(terms: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`sums[t] = terms[t] + factors[t] * sums[t + 1]`."""
    sums, ahead = [], 0.0
    for term, factor in zip(terms[::-1].tolist(), factors[::-1].tolist(), strict=True):
        sums.append(ahead := term + factor * ahead)
    return np.array(sums[::-1])


def reward_scale(episodes: Sequence[player.Episode], discount: float) -> float:
    """The factor that brings discounted returns to a root mean square of 1."""
    returns = np.concatenate([_sums_ahead(e.rewards, np.full(len(e), discount)) for e in episodes])
    return 1 / (float(np.sqrt(np.mean(np.square(returns)))) or 1.0)


class Learner:
    """Improves `policy` in place. The value network is separate, and is not exported.

    `refitted` names the features whose edges follow the policy. With `rescales`, the units of
    the value network follow its returns.
    """

    def __init__(
        self,
        policy: policies.TFPolicy,
        *,
        learning_rate: float,
        discount: float,
        gae_lambda: float,
        clip: float,
        entropy: float,
        seed: int,
        refitted: Collection[str] = (),
        rescales: bool = False,
        compiled: bool = False,
    ) -> None:
        self.units: Units = (0.0, 1.0)
        self._discount = discount
        self._lambda = gae_lambda
        self._rescales = rescales
        self.clock_units: list[float] | None = None
        has_candidates = networks.network_of(policy).form.selection is not None
        self._observer = observer = heads.Observer(policy, refitted, clock=has_candidates)
        self._actor = heads.Actor(observer, explores=True)
        self._critic = heads.Critic(observer, seed)
        optimizer = tf.keras.optimizers.Adam(learning_rate, epsilon=1e-5)
        agent = ppo_clip_agent.PPOClipAgent(
            observer.time_step_spec,
            observer.action_spec,
            optimizer,
            self._actor,
            self._critic,
            importance_ratio_clipping=clip,
            lambda_value=gae_lambda,
            discount_factor=discount,
            entropy_regularization=entropy,
            use_gae=True,
            use_td_lambda_return=True,
            # The encoder and `units` do this.
            normalize_observations=False,
            normalize_rewards=False,
            # These three are how the agent is told that it will be given minibatches.
            num_epochs=1,
            compute_value_and_advantage_in_train=False,
            update_normalizers_in_train=False,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        compiled = compiled and not observer.in_graph
        self.trainer = trainer.Trainer(
            agent, optimizer, self._actor, self._critic, compiled=compiled
        )
        signature = tf.nest.map_structure(networks.with_rows, observer.time_step_spec.observation)
        self._predict = heads.graph(self._predictions, input_signature=[signature])

    @property
    def spread(self) -> np.ndarray | float:
        """What the noise on each score is multiplied by."""
        return self._actor.spread

    def _predictions(self, observation: heads.Encoded) -> tuple[Nest, tf.Tensor, tf.Tensor]:
        distribution, _ = self._actor(observation)
        parameters = ppo_utils.get_distribution_params(distribution, False)
        entropy = tf.add_n([each.entropy() for each in tf.nest.flatten(distribution)])
        return parameters, self._critic(observation)[0], entropy

    def update(
        self,
        episodes: Sequence[player.Episode],
        random: np.random.Generator,
        *,
        epochs: int,
        batch_size: int,
        encode: Encode | None = None,
    ) -> dict[str, float]:
        """One PPO update from episodes of the current weights. Returns figures to log."""
        experience, entropy = self.experience(episodes, encode)
        # The agent wants a time axis. With advantages at hand, one step is a whole sequence.
        steps = tf.nest.map_structure(lambda x: x[:, None], experience)
        loss = self.trainer.train(steps, random, epochs=epochs, batch_size=batch_size)
        return {"loss": loss, "entropy": entropy}

    def experience(
        self, episodes: Sequence[player.Episode], encode: Encode | None = None
    ) -> tuple[trajectories.Trajectory, float]:
        """A row for each step, with its return and advantage; and the policy's mean entropy."""
        observation = self._observer(rows.stack([e.observations for e in episodes]), encode)
        if "clock" in self._observer.time_step_spec.observation:
            observation["clock"] = self._clock(episodes)
        predicted = tf.nest.map_structure(np.asarray, self._predict(observation))
        # An episode's last observation has no action. If it was cut short, its value counts.
        ends = np.cumsum([len(episode) + 1 for episode in episodes]) - 1
        acted = np.delete(np.arange(ends[-1] + 1), ends)
        rewards, discounts, choices = (
            np.concatenate([getattr(episode, field) for episode in episodes])
            for field in ("rewards", "discounts", "choices")
        )
        values = predicted[1].astype(np.float64) / self.units[1] + self.units[0]
        discounts = discounts * self._discount
        errors = rewards + discounts * values[acted + 1] - values[acted]
        # The agent's own sums are tf.scan loops, which cost more a step than most environments.
        advantages = _sums_ahead(errors, discounts * self._lambda * ~np.isin(acted + 1, ends))
        returns = advantages + values[acted]
        if self._rescales:
            self._change_units(returns)
        centre, scale = self.units
        observation, (parameters, _, entropy) = tf.nest.map_structure(
            lambda x: x[acted], (observation, predicted)
        )
        info = {
            "value_prediction": (values[acted] - centre) * scale,
            "return": (returns - centre) * scale,
            "advantage": advantages * scale,
        }
        info = {name: column.astype(np.float32) for name, column in info.items()}
        middle = np.full(len(acted), trajectories.StepType.MID)
        return trajectories.Trajectory(
            step_type=middle,
            observation=observation,
            action=heads.as_specified(self._observer.form.actions, choices),
            policy_info={"dist_params": parameters, **info},
            next_step_type=middle,
            reward=(rewards * scale).astype(np.float32),
            discount=np.ones(len(acted), np.float32),
        ), float(entropy.mean())

    def _clock(self, episodes: Sequence[player.Episode]) -> np.ndarray:
        """The steps and the return before each observation, in the first update's typical sizes."""
        by_episode = [np.c_[np.ones(len(each)), each.rewards].cumsum(0) for each in episodes]
        clock = np.concatenate([np.vstack([[0, 0], each]) for each in by_episode])
        if self.clock_units is None:
            self.clock_units = [size or 1.0 for size in np.abs(clock).mean(0).tolist()]
        # The logarithm keeps it in range when a better policy's episodes last far longer.
        return 4 * np.arcsinh(clock / self.clock_units / 4).astype(np.float32) - 1

    def _change_units(self, returns: np.ndarray) -> None:
        """Moves the critic's units towards those of `returns`, and keeps what it predicts."""
        centre, scale = self.units
        new = float(returns.mean()), 2 / (1 / scale + max(float(returns.std()), 0.1 / scale))
        last = self._critic.dense[-1]
        last.kernel.assign(last.kernel.numpy() * np.float32(new[1] / scale))
        last.bias.assign(((last.bias.numpy() / scale + centre - new[0]) * new[1]).astype("f4"))
        self.units = new

    def absorb(self, slopes: np.ndarray, shifts: np.ndarray) -> None:
        """Keeps both networks' results when each column c becomes (c - shift) / slope."""
        of_critic = _first_weights(self._critic.dense[0])
        for kernels, bias in [*first_weights(self._observer.network), *of_critic]:
            arrays = [variable.numpy() for variable in (*kernels, bias)]
            absorb(arrays[:-1], arrays[-1], slopes, shifts)
            for variable, array in zip((*kernels, bias), arrays, strict=True):
                variable.assign(array)


def first_weights(network: networks.PolicyNetwork) -> list[FirstWeights]:
    """The weights that can make up for a refit. There are none if some other layer comes first."""
    first = next(x for x in network.layers[1:] if not isinstance(x, networks.ByCandidate))
    if not isinstance(first, networks.Own):
        return _first_weights(first)
    found = [_first_weights(layer) for layer in first.first_layers()]
    return [each for weights in found for each in weights] if all(found) else []


def _first_weights(layer: tf.keras.layers.Layer) -> list[FirstWeights]:
    if isinstance(layer, tf.keras.Sequential):
        return _first_weights(layer.layers[0])
    if isinstance(layer, CandidateScorer):
        first = [*layer.hidden_layers, layer.score_layer][0]
        pools = [layer.pool_layer.kernel] if layer.pool_layer and len(layer.hidden) == 1 else []
        return [([first.kernel, *pools], first.bias)]
    if isinstance(layer, tf.keras.layers.Dense) and layer.use_bias:
        return [([layer.kernel], layer.bias)]
    return []
