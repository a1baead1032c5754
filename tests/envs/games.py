"""Small environments whose best play is known."""

import os

import numpy as np


class Doors:
    """Three turns. Door `size // 100` pays 1, and a closed door is an error."""

    num_actions = 3

    def reset(self, *, seed=None, options=None):
        self.random, self.turn = np.random.default_rng(seed), 0
        return self.observe(), {}

    def observe(self):
        self.size = int(self.random.integers(300))
        self.open = np.ones(3, np.int64)
        self.open[(self.size // 100 + self.random.integers(1, 3)) % 3] = 0
        return {"size": self.size, "open": self.open}

    def step(self, action):
        if not self.open[action]:
            raise AssertionError(f"Door {action} is closed.")
        reward, self.turn = float(action == self.size // 100), self.turn + 1
        return self.observe(), reward, self.turn == 3, False, {}


class Scripted:
    """Does what its task says. A number is the episode's length, and each step pays 1."""

    num_actions = 2

    def reset(self, *, seed=None, options=None):
        self.task = options["task"]
        if self.task == "fail":
            raise OSError("the disk is full")
        if self.task == "die":
            os._exit(1)
        self.state = np.zeros(1)
        return None if self.task == 0 else {"turn": self.state}, {}

    def step(self, action):
        self.state += 1
        reward = float("nan") if self.task == "nan" else 1.0
        return {"turn": self.state}, reward, self.state[0] == self.task, False, {}
