"""Small tasks of choosing among candidates, whose best play is known."""

import numpy as np
from gymnasium import Env, spaces


class Bargains(Env):
    """Four turns. The offer with most worth for its price pays 1, and a closed one pays -1."""

    def __init__(self, slots=4):
        each = spaces.Box(0, np.inf, (slots,))
        self.observation_space = spaces.Dict(
            worth=each, price=each, turn=spaces.Box(0, 4, ()), action_mask=spaces.MultiBinary(slots)
        )
        self.action_space = spaces.Discrete(slots)

    def reset(self, *, seed=None, options=None):
        self.random, self.turn = np.random.default_rng(seed), 0
        return self.observe(), {}

    def observe(self):
        slots = self.action_space.n
        worth, price = self.random.lognormal(0, 2, (2, slots)).astype(np.float32)
        is_open = np.ones(slots, np.int8)
        is_open[self.random.integers(slots)] = 0
        turn = np.array(self.turn, np.float32)
        self.seen = {"worth": worth, "price": price, "turn": turn, "action_mask": is_open}
        return self.seen

    def step(self, action):
        reward = float(action == best_offer(self.seen)) if self.seen["action_mask"][action] else -1
        self.turn += 1
        return self.observe(), reward, self.turn == 4, False, {}


def best_offer(seen):
    return np.argmax(seen["worth"] / seen["price"] * seen["action_mask"], -1)


def offers(count, slots=4, seed=0):
    """A batch of observations."""
    game = Bargains(slots)
    game.reset(seed=seed)
    rows = [game.observe() for _ in range(count)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
