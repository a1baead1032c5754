"""Small environments whose best play is known."""

import os

import numpy as np
from gymnasium import Env, spaces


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


class Drift(Env):
    """Ten steps along a line, each paid by its length. The readings are millimetres and noise."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(1, 3, (1,))

    def reset(self, *, seed=None, options=None):
        self.random, self.turn, self.place = np.random.default_rng(seed), 0, 0.0
        return np.float32([0, self.random.random()]), {}

    def step(self, action):
        assert action in self.action_space
        self.turn, self.place = self.turn + 1, self.place + float(action[0])
        seen = np.float32([100 * self.place, self.random.random()])
        return seen, float(action[0]), False, self.turn == 10, {}


class Signs(Env):
    """One step, which pays 1 for naming the side and 1 for the sign of a tiny reading."""

    observation_space = spaces.Dict(
        side=spaces.Discrete(3, start=4),
        where=spaces.Box(np.float32([-1e3, -1e-3]), np.float32([1e3, 1e-3])),
        more=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
    )
    action_space = spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        random = np.random.default_rng(seed)
        self.side, self.where = random.integers(3), random.uniform(-1, 1, 2) * [1e3, 1e-3]
        more = random.integers(2, size=2), random.integers([2, 3])
        return {"side": 4 + self.side, "where": np.float32(self.where), "more": more}, {}

    def step(self, action):
        assert action in self.action_space
        return None, float(np.sum(action == [self.side, self.where[1] > 0])), True, False, {}


class Pick(Env):
    """Five turns, each paid by the value picked. `place` says where the mask is kept."""

    action_space = spaces.Discrete(4)

    def __init__(self, place="observation"):
        self.place, parts = place, {"value": spaces.Box(0, 1, (4,))}
        if place == "observation":
            parts["action_mask"] = spaces.MultiBinary(4)
        if place == "method":
            self.action_masks = lambda: self.mask.astype(bool).tolist()
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        return self.observe()

    def observe(self):
        self.value = self.np_random.random(4, np.float32)
        self.mask = self.np_random.permutation(np.int8([0, 0, 1, 1]))
        seen, mask = {"value": self.value}, {"action_mask": self.mask}
        return (
            seen | mask if self.place == "observation" else seen,
            mask if self.place == "info" else {},
        )

    def step(self, action):
        assert self.mask[action], "forbidden"
        reward, self.turn = float(self.value[action]), self.turn + 1
        seen, info = self.observe()
        return seen, reward, self.turn == 5, False, info


class Gears(Env):
    """One step, which pays 1 for each element that takes its highest allowed value."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mask = np.r_[1, self.np_random.integers(2), self.np_random.permutation([0, 1, 1])]
        return self.np_random.random(1, np.float32), {}

    def action_masks(self):
        return self.mask

    def step(self, action):
        first, second = np.flatnonzero(self.mask[:2]), np.flatnonzero(self.mask[2:])
        assert action[0] in first and action[1] in second, "forbidden"
        return None, float(np.sum(action == [first[-1], second[-1]])), True, False, {}


class Queue(Env):
    """One step, which pays 1 for the smallest of up to `most` jobs. They come as a Sequence."""

    observation_space = spaces.Dict(
        jobs=spaces.Sequence(spaces.Dict(size=spaces.Box(1, 2, ()), at=spaces.Box(0, 1, (2,))))
    )
    action_space = spaces.Discrete(5)

    def __init__(self, most=5):
        self.most = most

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rows = self.np_random.random((self.np_random.integers(self.most) + 1, 3), np.float32)
        return {"jobs": tuple({"size": 1 + row[0], "at": row[1:]} for row in self.rows)}, {}

    def step(self, action):
        return None, float(action == self.rows[:, 0].argmin()), True, False, {}


class Steer(Env):
    """One step with a nested action. It pays 1 for the sign of x, and up to 1 for the speed 3."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Dict(
        side=spaces.Discrete(2, start=1),
        drive=spaces.Tuple([spaces.Box(0, 4, (1,)), spaces.MultiBinary(2)]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.float32(self.np_random.uniform(-1, 1, 1))
        return self.x, {}

    def step(self, action):
        assert action in self.action_space
        speed = 1 - abs(action["drive"][0][0] - 3) / 3
        return None, float(action["side"] == 1 + (self.x[0] > 0)) + float(speed), True, False, {}


class Levers(Gears):
    """`Gears` with a Dict action. Its mask is in `info`, as a tuple of the parts' masks."""

    action_space = spaces.Dict(a=spaces.Discrete(2, start=1), b=spaces.MultiDiscrete([3]))

    def reset(self, **given):
        observation, _ = super().reset(**given)
        return observation, {"action_mask": (self.mask[:2], self.mask[2:])}

    def step(self, action):
        assert action in self.action_space
        return super().step(np.array([action["a"] - 1, action["b"][0]]))
