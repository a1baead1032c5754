"""Run folders that release 0.1.0 wrote, each after one step."""

import shutil

import gymnasium as gym
import numpy as np
import pytest

from tests.envs import games
from tfops import agents, training

SMALL = {"hidden": 4, "num_quantiles": 4, "export": False}
PPO = {"iterations": 2, "min_steps": 60, **SMALL}
PAIRS = np.arange(40).reshape(20, 2)
RESUME = {
    "ppo-v1": lambda out: agents.train_ppo(games.Doors, out, mask="open", **PPO),
    "gymnasium-v1": lambda out: agents.train_ppo(
        lambda: gym.make("CartPole-v1"), out, validation_episodes=2, **PPO
    ),
    "cloning-v1": lambda out: agents.clone(
        {"x": PAIRS, "go": PAIRS[:, 0] > 20}, out, action="go", epochs=2, **SMALL
    ),
}


@pytest.mark.parametrize("name", RESUME)
def test_a_released_run_resumes(name, testdata, tmp_path):
    out = shutil.copytree(testdata / "agents" / name, tmp_path / "run")
    before = training.read_curve(out)
    result = RESUME[name](out)
    assert result.steps == 2 and result.curve[:-1] == before
