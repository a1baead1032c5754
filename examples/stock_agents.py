"""TF-Agents' own DQN and SAC, with a tfops encoder in front of their networks.

    python examples/stock_agents.py dqn --out dqn      # CartPole
    python examples/stock_agents.py sac --out sac      # Pendulum
    python examples/stock_agents.py lstm --out lstm    # DQN with an LSTM, on a task of memory

Each trains until it passes its goal, exports the policy, and plays 100 fresh episodes from the
export with NumPy alone.
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from tfops import agents, envs, export, runtime

# isort: split
import gymnasium as gym
import tensorflow as tf
from tf_agents import environments, networks, trajectories
from tf_agents.agents import DqnAgent, SacAgent
from tf_agents.agents.sac.tanh_normal_projection_network import TanhNormalProjectionNetwork
from tf_agents.networks import q_rnn_network
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.utils import common

COPIES, STEPS_A_ROUND, UPDATES_A_ROUND = 8, 64, 256


class Recall(gym.Env):
    """Shows one of two signs at the first step, and pays 1 for naming it at the fifth.

    A policy with no memory earns 0.5.
    """

    observation_space = gym.spaces.Dict(sign=gym.spaces.Discrete(3), clock=gym.spaces.Box(0, 5, ()))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.sign, self.clock = int(self.np_random.integers(2)), 0
        return {"sign": self.sign, "clock": 0.0}, {}

    def step(self, action: int) -> Any:
        self.clock += 1
        over = self.clock == 5
        return (
            {"sign": 2, "clock": self.clock},
            float(over and action == self.sign),
            over,
            False,
            {},
        )


def dqn(steps: Any, actions: Any, encoder: Any, recurrent: bool = False) -> DqnAgent:
    kind = q_rnn_network.QRnnNetwork if recurrent else networks.q_network.QNetwork
    sizes = {"input_fc_layer_params": None, "lstm_size": [16], "output_fc_layer_params": [16]}
    sizes = sizes if recurrent else {"fc_layer_params": [64, 64]}
    return DqnAgent(
        steps,
        actions,
        kind(steps.observation, actions, preprocessing_combiner=encoder, **sizes),
        tf.keras.optimizers.Adam(1e-3),
        n_step_update=1 if recurrent else 12,
        target_update_period=32 if recurrent else 128,
        td_errors_loss_fn=common.element_wise_squared_loss,
        gamma=0.99,
    )


def lstm(steps: Any, actions: Any, encoder: Any) -> DqnAgent:
    return dqn(steps, actions, encoder, recurrent=True)


def sac(steps: Any, actions: Any, encoder: Any) -> SacAgent:
    critic = networks.value_network.ValueNetwork(
        (steps.observation, actions),
        preprocessing_layers=(encoder, tf.keras.layers.Flatten()),
        preprocessing_combiner=tf.keras.layers.Concatenate(),
        fc_layer_params=[64, 64],
    )
    actor = networks.actor_distribution_network.ActorDistributionNetwork(
        steps.observation,
        actions,
        preprocessing_combiner=encoder,
        fc_layer_params=[64, 64],
        continuous_projection_net=TanhNormalProjectionNetwork,
    )
    optimizers = (tf.keras.optimizers.Adam(3e-3) for _ in range(3))
    return SacAgent(steps, actions, critic, actor, *optimizers, target_update_tau=0.02, gamma=0.98)


# The environment, the agent, the steps in one training example, and the return to pass.
TASKS: dict[str, tuple[Any, Callable[..., Any], int, float]] = {
    "dqn": ("CartPole-v1", dqn, 13, 490),
    "sac": ("Pendulum-v1", sac, 2, -180),
    "lstm": (Recall, lstm, 12, 0.99),
}


def mean_return(policy: runtime.Policy, task: Any, seeds: Sequence[int]) -> float:
    environment, total = envs.factory(task)(), 0.0
    for seed in seeds:
        (observation, _), over = environment.reset(seed=seed), False
        policy.reset()
        while not over:
            observation, reward, ended, cut, _ = environment.step(policy.act(observation))
            total, over = total + reward, ended or cut
    return float(total / len(seeds))


def train(name: str, rounds: int, updates: int = UPDATES_A_ROUND, seed: int = 0) -> Any:
    """Returns the agent's policy, which takes its most likely action."""
    task, make_agent, length, goal = TASKS[name]
    tf.keras.utils.set_random_seed(seed)
    copies = [agents.AsPyEnvironment(task, seed=seed * COPIES + at) for at in range(COPIES)]
    batched = environments.BatchedPyEnvironment(copies, multithreading=False)
    environment = environments.TFPyEnvironment(batched)
    steps = environment.time_step_spec()
    # These edges stay those of random play. A z-score still tells apart the values beyond them.
    encoder = agents.make_encoder(steps.observation, envs.vocabulary(task), encoding="zscore")
    agent = make_agent(steps, environment.action_spec(), encoder)
    agent.initialize()
    memory = TFUniformReplayBuffer(agent.collect_data_spec, COPIES, 10_000)

    @tf.function(autograph=False)
    def play(state: Any) -> Any:
        now = environment.current_time_step()
        choice = agent.collect_policy.action(now, state)
        memory.add_batch(trajectories.from_transition(now, choice, environment.step(choice.action)))
        return choice.state

    @tf.function(autograph=False)
    def learn() -> None:
        agent.train(memory.get_next(128, length)[0])

    greedy, state = GreedyPolicy(agent.policy), agent.collect_policy.get_initial_state(COPIES)
    for done in range(1, rounds + 1):
        for _ in range(STEPS_A_ROUND):
            state = play(state)
        for _ in range(updates):
            learn()
        if done % 2 == 0:
            score = mean_return(export.to_runtime(greedy), task, range(20))
            print(f"{done * STEPS_A_ROUND * COPIES:,} steps: {score:.2f}", flush=True)
            if score > goal:
                break
    return greedy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("agent", choices=TASKS)
    parser.add_argument("--out", required=True, help="the export's folder")
    parser.add_argument("--rounds", type=int, default=200, help="the most rounds of training")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    agents.PolicySaver(train(given.agent, given.rounds, seed=given.seed)).save(given.out)
    score = mean_return(runtime.load(given.out), TASKS[given.agent][0], range(1000, 1100))
    print(f"Mean return over 100 fresh episodes: {score:.2f}")


if __name__ == "__main__":
    main()
