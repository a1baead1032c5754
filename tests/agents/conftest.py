import numpy as np
import pytest

from tfops import agents


@pytest.fixture(scope="session")
def door_traces():
    """A teacher of `games.Doors`, with a column that gives its answer away."""
    random = np.random.default_rng(0)
    size = random.integers(300, size=2000)
    is_open = np.ones((2000, 3), np.int64)
    is_open[np.arange(2000), (size // 100 + random.integers(1, 3, size=2000)) % 3] = 0
    door = size // 100
    return {"size": size, "open": is_open, "door": door, "hint": door, "reward": np.ones(2000)}


@pytest.fixture(scope="session")
def door_settings():
    return {"action": "door", "exclude": ["hint"], "mask": "open", "hidden": (16,), "epochs": 8,
            "batch_size": 32, "learning_rate": 0.01}  # fmt: skip


@pytest.fixture(scope="session")
def cloned(door_traces, door_settings, tmp_path_factory):
    return agents.clone(door_traces, tmp_path_factory.mktemp("cloned"), **door_settings)
