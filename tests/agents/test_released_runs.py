"""Run folders that the releases wrote, each after one epoch or iteration."""

import shutil

import gymnasium as gym
import numpy as np
import pytest

from tests.agents.games import Bargains
from tests.envs import games
from tfops import agents, data, training

SMALL = {"hidden": 4, "export": False}
PPO = {"min_steps": 60, **SMALL}
PAIRS = np.arange(40).reshape(20, 2)


def recorded(folder):
    """Episodes with all that cloning now treats in its own way."""
    steps = np.arange(6)
    episode = {"x": PAIRS[:6], "y[0]": steps, "y[1]": -steps, "free": np.ones((6, 2), int)}
    episode |= {"inlining_default": steps % 2, "go": steps % 2}
    data.write_episodes(folder / "traces.tfrecord", [episode] * 3)
    return folder / "traces.tfrecord"


RUNS = {
    "ppo-v1": lambda out, n: agents.train_ppo(
        games.Doors, out, mask="open", iterations=n, num_quantiles=4, **PPO
    ),
    "gymnasium-v1": lambda out, n: agents.train_ppo(
        lambda: gym.make("CartPole-v1"), out, validation_episodes=2, iterations=n, num_quantiles=4,
        **PPO,
    ),
    "cloning-v1": lambda out, n: agents.clone(
        {"x": PAIRS, "go": PAIRS[:, 0] > 20}, out, action="go", epochs=n, num_quantiles=4, **SMALL
    ),
    "masked-v2": lambda out, n: agents.train_ppo(
        Bargains, out, mask="action_mask", iterations=n, min_steps=60, hidden=4, export=False
    ),
    "unmasked-v2": lambda out, n: agents.train_ppo(Bargains, out, iterations=n, **PPO),
    "warm-v2": lambda out, n: agents.train_ppo(
        Bargains, out, initial_policy=out / "start", iterations=n, min_steps=60, export=False
    ),
    "cloning-v2": lambda out, n: agents.clone(
        recorded(out.parent), out, action="go", mask="free", epochs=n, num_quantiles=4,
        encoding="piecewise", **SMALL,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_resumes_with_its_flat_network(name, testdata, tmp_path):
    out = shutil.copytree(testdata / "agents" / name, tmp_path / "run")
    before = training.read_curve(out)
    result = RUNS[name](out, 2)
    assert result.steps == 2 and result.curve[:-1] == before
    assert agents.network_of(result.policy).is_flat
    if name in ("gymnasium-v1", "unmasked-v2"):  # Its new checkpoint keeps the old rules.
        assert RUNS[name](out, 2).curve == result.curve
