"""A cache whose usual rule, to evict the least recently used line, is far from the best.

tfops train --env examples/cache.py:Cache --minutes 3 --out cache
tfops evaluate cache --env examples/cache.py:Cache --against examples/cache.py:lru
"""

import gymnasium
import numpy as np
from gymnasium import spaces

Observation = dict[str, np.ndarray]


class Cache(gymnasium.Env):
    """A step is a miss in a full cache, and its action is the line to evict.

    A few keys get most requests, and a few cost far more to fetch than the rest. The reward is
    the cost that the hits up to the next miss save, as a percentage of the episode's whole cost.
    The newest line is still being written, so the mask forbids evicting it.

    Args:
        lines: The size of the cache.
        requests: The length of an episode. By default, 16 for each line.
    """

    def __init__(self, lines: int = 16, requests: int | None = None) -> None:
        self.lines, self.requests = lines, requests or 16 * lines
        popularity = 1 / np.arange(1, 16 * lines + 1)
        self.popularity = popularity / popularity.sum()
        each_line = spaces.Box(0, np.inf, (lines,))
        self.observation_space = spaces.Dict(
            age=each_line, uses=each_line, cost=each_line, action_mask=spaces.MultiBinary(lines)
        )
        self.action_space = spaces.Discrete(lines)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        keys = len(self.popularity)
        trace = self.np_random.choice(keys, self.requests, p=self.popularity)
        costs = self.np_random.lognormal(0, 1, keys)
        self.trace, self.costs = trace.tolist(), costs.tolist()
        self.percent = 100 / float(costs[trace].sum())
        self.counts = [0] * keys
        self.key_in: list[int] = [-1] * self.lines
        self.line_of: dict[int, int] = {}
        self.last_use, self.uses, self.cost = np.zeros((3, self.lines), np.float32)
        self.now = 0
        # The cache starts full, with keys that no request has asked for yet.
        for line, key in enumerate(self.np_random.permutation(keys)[: self.lines].tolist()):
            self._store(key, line)
        self.saved = self._serve_hits()
        return self._observe(), {}

    def step(self, line: int) -> tuple:
        if line == self.newest:
            raise ValueError(f"Line {line} is still being written.")
        del self.line_of[self.key_in[line]]
        self._store(self.trace[self.now], line)
        self._use(line)
        saved, self.saved = self.saved + self._serve_hits(), 0.0
        return self._observe(), saved * self.percent, self.now == self.requests, False, {}

    def _store(self, key: int, line: int) -> None:
        self.key_in[line], self.line_of[key], self.newest = key, line, line
        self.cost[line] = self.costs[key]

    def _use(self, line: int) -> None:
        key = self.key_in[line]
        self.counts[key] += 1
        self.now += 1
        self.last_use[line], self.uses[line] = self.now, self.counts[key]

    def _serve_hits(self) -> float:
        """Serves requests up to the next miss, and returns the cost that they save."""
        saved = 0.0
        while self.now < self.requests and (key := self.trace[self.now]) in self.line_of:
            saved += self.costs[key]
            self._use(self.line_of[key])
        return saved

    def _observe(self) -> Observation:
        allowed = np.ones(self.lines, np.int8)
        allowed[self.newest] = 0
        return {
            "age": np.float32(self.now) - self.last_use,
            "uses": self.uses.copy(),
            "cost": self.cost.copy(),
            "action_mask": allowed,
        }


def lru(observation: Observation) -> int:
    """The least recently used of the lines that may be evicted."""
    return int(np.argmax(np.where(observation["action_mask"], observation["age"], -1)))
