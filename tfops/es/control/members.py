"""The policies of one step of ES, as they travel to a worker."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tfops.envs import actors
from tfops.envs.policies.population import Population
from tfops.envs.rows import Inputs


@functools.lru_cache(2)
def _population(structure: bytes) -> Population:
    return Population(actors.opened(structure))


@dataclasses.dataclass(frozen=True)
class Members:
    """The bytes of a `runtime.Policy`, and a row of weights for each `Start.member`."""

    structure: bytes
    weights: np.ndarray

    @property
    def inputs(self) -> Inputs:
        return actors.opened(self.structure).inputs

    def scorer(self, starts: Sequence[actors.Start]) -> actors.Scorer:
        owners = np.array([start.member for start in starts])
        return _population(self.structure).decider(self.weights, owners)
