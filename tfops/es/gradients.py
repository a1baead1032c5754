"""Estimates a gradient from the rewards of randomly moved weights."""

import dataclasses
from collections.abc import Callable

import gin
import numpy as np
import numpy.typing as npt

from tfops.arguments import require_choice, require_count, require_positive


def _standardized(rewards: np.ndarray) -> np.ndarray:
    # The deviation of equal values can be a rounding error instead of 0.
    if rewards.min() == rewards.max():
        return np.zeros_like(rewards)
    scaled = rewards / abs(rewards).max()
    return (scaled - scaled.mean()) / scaled.std()


def _ranked(rewards: np.ndarray) -> np.ndarray:
    """Ranks from -0.5 to 0.5. Equal rewards share theirs, so a tie moves nothing."""
    ordered = np.sort(rewards, axis=None)
    ranks = (ordered.searchsorted(rewards, "left") + ordered.searchsorted(rewards, "right") - 1) / 2
    return ranks / (rewards.size - 1) - 0.5


_SHAPINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "standardize": _standardized,
    "ranks": _ranked,
    "none": np.asarray,
}


@gin.configurable(module="tfops.es")
@dataclasses.dataclass(frozen=True)
class Gradient:
    """How a step looks around the weights w. Each direction e is judged by a pair of rewards.

    >>> Gradient(sigma=0.5, shaping="none").estimate([[1.0, 0.0]], [[3.0, 1.0]])
    array([2., 0.])

    Args:
        directions: Standard normal directions a step.
        sigma: How far the weights move along each.
        method: "antithetic" compares w + sigma e with w - sigma e, and "forward" with w.
        shaping: "standardize", "ranks" or "none", applied to the rewards of a step.
        top_k: Use only the best directions: those with the highest reward on either side,
            or for "forward" with the highest gain.
    """

    directions: int = 16
    sigma: float = 0.05
    method: str = "antithetic"
    shaping: str = "standardize"
    top_k: int | None = None

    def __post_init__(self) -> None:
        require_count("directions", self.directions)
        require_positive("sigma", self.sigma)
        require_choice("method", self.method, ("antithetic", "forward"))
        require_choice("shaping", self.shaping, _SHAPINGS)
        if self.top_k is not None:
            require_count("top_k", self.top_k)
            if self.top_k > self.directions:
                raise ValueError(
                    f"`top_k` cannot exceed the {self.directions} directions. "
                    f"Received {self.top_k}."
                )

    def sample(self, size: int, random: np.random.Generator) -> np.ndarray:
        """The directions of one step, as [directions, size]."""
        return random.standard_normal((self.directions, size), np.float32)

    def pair(self, weights: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two sets of weights that judge a direction."""
        move = float(self.sigma) * direction
        return weights + move, (weights - move if self.method == "antithetic" else weights)

    def estimate(self, directions: npt.ArrayLike, rewards: npt.ArrayLike) -> np.ndarray:
        """The gradient from `directions` [n, size] and the `rewards` [n, 2] of their pairs."""
        noise = np.asarray(directions)
        pairs = np.asarray(rewards, np.float64)
        if noise.ndim != 2 or not len(noise) or pairs.shape != (len(noise), 2):
            raise ValueError(
                "`directions` must be [n, size] and `rewards` [n, 2], with n above 0. "
                f"Received {list(noise.shape)} and {list(pairs.shape)}."
            )
        antithetic = self.method == "antithetic"
        if self.top_k is not None:
            merit = pairs.max(axis=1) if antithetic else pairs[:, 0] - pairs[:, 1]
            best = np.argsort(-merit, kind="stable")[: self.top_k]
            noise, pairs = noise[best], pairs[best]
        first, second = _SHAPINGS[self.shaping](pairs).T
        slopes = (first - second) / (self.sigma * (2 if antithetic else 1))
        # A matrix product would round differently with another number of BLAS threads.
        return np.einsum("n,np->p", slopes, noise) / len(slopes)
