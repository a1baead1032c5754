"""Means and differences of episodes' returns, in which NaN stands for an episode that failed."""

import math
from typing import NamedTuple

import numpy as np

# The 97.5% point of Student's t as a series in 1 / degrees of freedom, good to 0.5%. SciPy has it,
# but is too large to install for one number.
_T_SERIES = (1.96, 2.372, 2.822, 2.556, 1.59, 1.406)


class Estimate(NamedTuple):
    """A mean, its standard error, and the number of episodes behind it."""

    mean: float
    error: float
    episodes: int

    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval, by Student's t. One episode gives no bounds."""
        if self.episodes < 2:
            return -math.inf, math.inf
        reach = self.error * sum(
            term / (self.episodes - 1) ** at for at, term in enumerate(_T_SERIES)
        )
        return self.mean - reach, self.mean + reach


def mean_of(returns: np.ndarray) -> Estimate:
    """The mean of the episodes that finished."""
    finished = returns[~np.isnan(returns)]
    if not finished.size:
        return Estimate(math.nan, math.nan, 0)
    # Equal returns must give an error of exactly 0, which their own rounded mean may not.
    error = (finished - finished[0]).std() / math.sqrt(max(finished.size - 1, 1))
    return Estimate(float(finished.mean()), float(error), finished.size)


def difference(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """How much more we earn, episode by episode on the same seeds.

    An episode that only one side fails counts as the worst return that either side got, so that
    a policy gains nothing by failing its hard episodes. One that both fail is left out.
    """
    both = np.stack([ours, theirs])
    both = both[:, ~np.isnan(both).all(axis=0)]
    if both.size:
        both[np.isnan(both)] = np.nanmin(both)
    return mean_of(both[0] - both[1])
