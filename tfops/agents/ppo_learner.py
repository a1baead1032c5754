"""Feeds episodes that NumPy played to TF-Agents' PPO agent."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tf_agents import policies, trajectories
from tf_agents.agents.ppo import ppo_clip_agent

from tfops.agents import networks, trainer
from tfops.envs import player

_STEP = trajectories.StepType


def reward_scale(episodes: Sequence[player.Episode], discount: float) -> float:
    """The factor that brings discounted returns to a root mean square of 1."""
    returns = []
    for episode in episodes:
        ahead = 0.0
        for reward in episode.rewards[::-1].tolist():
            ahead = reward + discount * ahead
            returns.append(ahead)
    size = float(np.sqrt(np.mean(np.square(returns))))
    return 1 / size if size else 1.0


class Learner:
    """Improves `policy` in place. The value network is separate, and is not exported."""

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
    ) -> None:
        self._discount = discount
        self._encoding = encoding = trainer.Encoding(policy)
        spec = encoding.time_step_spec.observation
        hidden = [layer.units for layer in encoding.dense[:-1]]
        self._actor = trainer.Actor(spec, encoding.dense)
        self._critic = trainer.Critic(spec, networks.dense_layers(hidden, 1, [seed, 1], "value"))
        optimizer = tf.keras.optimizers.Adam(learning_rate, epsilon=1e-5)
        self._agent = ppo_clip_agent.PPOClipAgent(
            encoding.time_step_spec,
            encoding.action_spec,
            optimizer,
            self._actor,
            self._critic,
            importance_ratio_clipping=clip,
            lambda_value=gae_lambda,
            discount_factor=discount,
            entropy_regularization=entropy,
            use_gae=True,
            use_td_lambda_return=True,
            # The encoder and `reward_scale` do this, and do not drift during training.
            normalize_observations=False,
            normalize_rewards=False,
            # These three are how the agent is told that it will be given minibatches.
            num_epochs=1,
            compute_value_and_advantage_in_train=False,
            update_normalizers_in_train=False,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        weights = self._actor.trainable_weights + self._critic.trainable_weights
        self.trainer = trainer.Trainer(self._agent, optimizer, weights)
        rows = tf.nest.map_structure(trainer.with_rows, spec)
        self._predict = trainer.graph(self._predictions, input_signature=[rows])
        steps = tf.nest.map_structure(trainer.with_rows, self._agent.collect_data_spec)
        self._advantages = trainer.graph(self._agent.preprocess_sequence, input_signature=[steps])

    def _predictions(self, observation: trainer.Encoded) -> tuple[tf.Tensor, ...]:
        distribution, _ = self._actor(observation)
        return distribution.logits, self._critic(observation)[0], distribution.entropy()

    def update(
        self,
        episodes: Sequence[player.Episode],
        scale: float,
        random: np.random.Generator,
        *,
        epochs: int,
        batch_size: int,
    ) -> dict[str, float]:
        """One PPO update from episodes of the current weights. Returns figures to log."""
        experience, entropy = self.experience(episodes, scale)
        # The agent wants a time axis. With advantages at hand, one step is a whole sequence.
        steps = tf.nest.map_structure(lambda x: x[:, None], experience)
        loss = self.trainer.train(steps, random, epochs=epochs, batch_size=batch_size)
        return {"loss": loss, "entropy": entropy}

    def experience(
        self, episodes: Sequence[player.Episode], scale: float
    ) -> tuple[trajectories.Trajectory, float]:
        """A row for each step, with its return and advantage; and the policy's mean entropy."""
        observation = self._encoding(player.stack([e.observations for e in episodes]))
        logits, values, entropy = (x.numpy() for x in self._predict(observation))

        # An episode's last observation has no action. TF-Agents calls such a row a boundary.
        def with_boundaries(field: str) -> np.ndarray:
            return np.concatenate([np.append(getattr(e, field), 0) for e in episodes])

        boundaries = np.cumsum([len(episode) + 1 for episode in episodes]) - 1
        step_type = np.full(len(values), _STEP.MID)
        step_type[boundaries] = _STEP.LAST
        step_type[np.append(0, boundaries[:-1] + 1)] = _STEP.FIRST
        reward, discount = with_boundaries("rewards") * float(scale), with_boundaries("discounts")
        # The agent takes every end as final, so a cut episode is paid what was still to come.
        reward[boundaries - 1] += self._discount * discount[boundaries - 1] * values[boundaries]
        played = trajectories.Trajectory(
            step_type=step_type,
            observation=observation,
            action=with_boundaries("choices"),
            policy_info={"dist_params": {"logits": logits}, "value_prediction": values},
            next_step_type=np.roll(step_type, -1),
            reward=reward.astype(np.float32),
            discount=discount.astype(np.float32),
        )
        processed = self._advantages(played)
        acted = step_type != _STEP.LAST
        experience = tf.nest.map_structure(lambda x: x.numpy()[acted], processed)
        return experience, float(entropy[acted].mean())
