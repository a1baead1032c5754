"""Small Gymnasium environments whose best play is known."""

import time
from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """Each of 20 steps moves up to 1 and pays the distance covered, which is 20 at best.

    Random play stays near 0, so the first statistics go stale.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, distort=np.array, fail=0.0, pause=0.0):
        self.distort, self.fail, self.pause = distort, fail, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        time.sleep(self.pause)
        self.place, self.turn = self.np_random.uniform(-1, 1), 0
        if self.np_random.random() < self.fail:
            raise OSError("the simulator is down")
        return self.observe(), {}

    def observe(self):
        return self.distort(np.array([self.place, self.np_random.uniform(-1, 1)]))

    def step(self, action):
        assert self.action_space.contains(action)
        self.place, self.turn = self.place + float(action[0]), self.turn + 1
        return self.observe(), float(action[0]), False, self.turn == 20, {}


class LongStride(Walk):
    action_space = spaces.Box(-2, 2, (1,))


class Cliff(Walk):
    def observe(self):
        assert self.place < 15, "went over the cliff"
        return super().observe()


def slow_walk():
    return Walk(pause=0.002)


def solvable_walk():
    walk = Walk()
    walk.spec = SimpleNamespace(reward_threshold=15, max_episode_steps=20)
    return walk


class Copy(gymnasium.Env):
    """Shows every usual space, and pays up to 1 for an action that repeats a part of it."""

    observation_space = spaces.Dict(
        level=spaces.Box(0, 1000, (2, 1)),
        count=spaces.Box(0, 9, (), np.int32),
        parts=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
        pair=spaces.MultiDiscrete([2, 3]),
    )
    ACTIONS = {  # noqa: RUF012
        "discrete": spaces.Discrete(3, start=5),
        "multi": spaces.MultiDiscrete([2, 3], start=[1, 0]),
        "box": spaces.Box(np.float32([0, 10]), np.float32([1, 30])),
    }

    def __init__(self, kind):
        self.kind, self.action_space = kind, self.ACTIONS[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        return self.observe(), {}

    def observe(self):
        u = self.np_random.random(8)
        whole = (u * [0, 0, 10, 3, 2, 2, 2, 3]).astype(int)
        self.shown = {
            "level": np.float32(1000 * u[:2, None]),
            "count": np.array(whole[2], np.int32),
            "parts": (int(whole[3]) - 1, whole[4:6].astype(np.int8)),
            "pair": whole[6:],
        }
        return self.shown

    def step(self, action):
        assert self.action_space.contains(action)
        if self.kind == "discrete":
            reward = action == self.shown["parts"][0] + 6
        elif self.kind == "multi":
            reward = np.mean(action == self.shown["pair"] + [1, 0])
        else:
            wanted = self.shown["level"][0, 0] / 1000, 10 + 20 * self.shown["parts"][1][0]
            reward = 1 - np.mean(abs(action - wanted) / [1, 20])
        self.turn += 1
        return self.observe(), float(reward) / 10, self.turn == 10, False, {}
