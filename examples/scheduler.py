"""A machine that runs one job at a time, and a rule that is close to the best at choosing it.

    tfops train --env examples/scheduler.py:Scheduler --minutes 3 --out scheduler
    tfops evaluate scheduler --env examples/scheduler.py:Scheduler \\
        --against examples/scheduler.py:smiths_rule
"""

import gymnasium
import numpy as np
from gymnasium import spaces

Observation = dict[str, np.ndarray]


class Scheduler(gymnasium.Env):
    """Each job costs its weight for every second until it is done. The return is minus that cost.

    Sizes and weights are log-normal, so a few jobs are a hundred times as large as the rest. Jobs
    arrive about as fast as the machine works. One that finds no free slot waits in a backlog.

    Args:
        slots: How many waiting jobs the policy can see and choose from.
        jobs: The jobs of an episode. By default, four for each slot.
    """

    def __init__(self, slots: int = 8, jobs: int | None = None) -> None:
        self.slots, self.jobs = slots, jobs or 4 * slots
        each_slot = spaces.Box(0, np.inf, (slots,))
        self.observation_space = spaces.Dict(
            size=each_slot, weight=each_slot, age=each_slot, action_mask=spaces.MultiBinary(slots)
        )
        self.action_space = spaces.Discrete(slots)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        random = self.np_random
        sizes, weights = random.lognormal(0, 1.2, self.jobs), random.lognormal(0, 1, self.jobs)
        gaps = random.exponential(2.0, self.jobs)
        gaps[: self.slots * 3 // 4 + 1] = 0  # The episode starts with a queue.
        self.future = np.stack([gaps.cumsum(), sizes, weights], axis=1).tolist()[::-1]
        self.backlog: list[list[float]] = []
        self.free = random.permutation(self.slots).tolist()
        self.arrival, self.size, self.weight = np.zeros((3, self.slots), np.float32)
        self.taken = np.zeros(self.slots, np.int8)
        self.now = self.waiting_weight = 0.0
        self._pass_time(0.0)
        return self._observe(), {}

    def step(self, slot: int) -> tuple:
        if not self.taken[slot]:
            raise ValueError(f"Slot {slot} holds no job.")
        seconds, weight = float(self.size[slot]), float(self.weight[slot])
        self.size[slot] = self.weight[slot] = self.taken[slot] = 0
        self.free.insert(0, slot)
        cost = self._pass_time(self.now + seconds)
        self.waiting_weight -= weight
        if len(self.free) == self.slots and self.future:
            self._pass_time(self.future[-1][0])  # The machine idles until the next job comes.
        return self._observe(), -cost / self.jobs, len(self.free) == self.slots, False, {}

    def _pass_time(self, until: float) -> float:
        """Lets jobs arrive and fill the free slots. Returns the cost of all the waiting."""
        cost = self.waiting_weight * (until - self.now)
        self.now = until
        while self.future and self.future[-1][0] <= until:
            arrival, _, weight = job = self.future.pop()
            cost += weight * (until - arrival)
            self.waiting_weight += weight
            self.backlog.append(job)
        while self.backlog and self.free:
            slot = self.free.pop()
            self.arrival[slot], self.size[slot], self.weight[slot] = self.backlog.pop(0)
            self.taken[slot] = 1
        return cost

    def _observe(self) -> Observation:
        return {
            "size": self.size.copy(),
            "weight": self.weight.copy(),
            "age": (np.float32(self.now) - self.arrival) * self.taken,
            "action_mask": self.taken.copy(),
        }


def smiths_rule(observation: Observation) -> int:
    """The job with the most weight for its size. With no arrivals, nothing does better."""
    taken = np.flatnonzero(observation["action_mask"])
    return int(taken[np.argmax(observation["weight"][taken] / observation["size"][taken])])
