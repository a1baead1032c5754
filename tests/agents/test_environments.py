"""`AsPyEnvironment`, under TF-Agents' own checks and agents."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import Env, spaces
from tf_agents import specs
from tf_agents.agents import DqnAgent
from tf_agents.environments import utils as environment_checks
from tf_agents.networks import actor_distribution_network, q_network
from tf_agents.policies import actor_policy, greedy_policy

from tests.envs import games
from tfops import agents, export, runtime


class Counter(Env):
    """Counts to 3, and notes the actions."""

    observation_space = spaces.Box(0, 3, (1,))

    def __init__(self, action_space):
        self.action_space, self.taken = action_space, []

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        self.taken.append(action)
        return np.float32([self.count]), 0.0, self.count == 3, False, {}


def test_an_environment_with_no_spaces_meets_tf_agents_own_checks():
    class AllOpen(games.Doors):
        def step(self, action):
            self.open[:] = 1
            seen, reward, ended, *rest = super().step(action)
            return None if ended else seen, reward, ended, *rest

    environment = agents.AsPyEnvironment(AllOpen())
    environment_checks.validate_py_environment(environment, episodes=3)
    assert environment.observation_spec()["open"].shape == (3,)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(-1, 1, (2,), np.float16),
        spaces.Box(0, 1, (2,), bool),
        spaces.Tuple(
            [spaces.Discrete(2, start=5), spaces.Dict(a=spaces.Box(0, 1, (2,), np.float16))]
        ),
    ],
)
def test_every_action_of_the_spec_is_in_the_space(space):
    environment_checks.validate_py_environment(agents.AsPyEnvironment(Counter(space)), episodes=5)


def test_an_episode_ends_with_its_last_observation():
    environment = agents.AsPyEnvironment(Counter(spaces.Discrete(2)))
    steps = [environment.reset(), *(environment.step(0) for _ in range(3))]
    assert [step.observation["observation"][0] for step in steps] == [0, 1, 2, 3]
    assert steps[-1].is_last() and steps[-1].discount == 0


def parts_for(space):
    environment = agents.AsPyEnvironment(Counter(space))
    steps, action = map(specs.from_spec, (environment.time_step_spec(), environment.action_spec()))
    return environment, steps, action, agents.make_encoder(steps.observation, encoding="raw")


def test_dqn_takes_actions_that_start_below_zero_and_so_does_its_export(tmp_path):
    environment, steps, action, encoder = parts_for(spaces.Discrete(3, start=-1))
    network = q_network.QNetwork(steps.observation, action, None, encoder, fc_layer_params=None)
    agent = DqnAgent(steps, action, network, tf.keras.optimizers.Adam())
    network.set_weights([np.float32([[-1, 0, 1]]), np.zeros(3)])
    environment.reset(), environment.step(0), environment.step(2)
    assert environment.adapted.raw.taken == [-1, 1]
    agents.PolicySaver(agent.policy, output_name="move").save(tmp_path)
    for policy in runtime.load(tmp_path), export.to_runtime(agent.policy):
        assert [policy.act(np.float32([x])) for x in (-2, 2)] == [-1, 1]


@pytest.mark.parametrize("dtype", [np.float16, bool])
def test_an_export_acts_in_the_type_of_the_space(dtype):
    space = spaces.Box(0, 1, (2,), dtype)
    _, steps, action, encoder = parts_for(space)
    network = actor_distribution_network.ActorDistributionNetwork(
        steps.observation, action, preprocessing_combiner=encoder, fc_layer_params=None
    )
    stock = greedy_policy.GreedyPolicy(actor_policy.ActorPolicy(steps, action, network))
    own = agents.make_policy(Counter.observation_space, space, None, encoding="raw")
    for policy in stock, own:
        assert export.to_runtime(policy).act(np.float32([1])).dtype == dtype
