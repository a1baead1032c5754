"""The two ways to take a step: along an estimated gradient, or by CMA-ES."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gin
import numpy as np
import threadpoolctl

from tfops import arguments
from tfops.es.gradients import Gradient
from tfops.es.optimizers import Adam, Moments, Optimizer, Update

MAX_CMA_WEIGHTS = 1000
# Takes groups of weights, clips them to the bounds, and scores each group on the same data. Gives
# [groups, size] rewards with NaN for a failure, or None if too many failed.
Judge = Callable[[Sequence[Sequence[np.ndarray]]], np.ndarray | None]


class Bounds(NamedTuple):
    """The least and greatest float32 value of each weight."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, given: Any, weights: np.ndarray, shape: tuple[int, ...]) -> "Bounds":
        """Reads a user's `(low, high)`, for flat `weights` that the user knows in `shape`."""
        try:
            sides = zip((None, None) if given is None else given, (-np.inf, np.inf), strict=True)
            low, high = (
                np.broadcast_to(np.asarray(end if side is None else side, float), shape).ravel()
                for side, end in sides
            )
        except (TypeError, ValueError) as error:
            raise ValueError(
                "`bounds` must be (low, high), each None, a number or an array of shape "
                f"{list(shape)}. Received {given!r:.200}."
            ) from error
        with np.errstate(over="ignore"):
            near = cls(low.astype(np.float32), high.astype(np.float32))
        if not (inside := (near.low <= weights) & (weights <= near.high)).all():
            at = inside.argmin()
            raise ValueError(
                f"The starting weights must lie within `bounds`. Received {weights[at]:g} at "
                f"index {at}, where the bounds are {low[at]:g} and {high[at]:g}."
            )
        # Rounded inwards, so that no weight passes a bound that float32 cannot hold.
        return cls(
            np.where(near.low < low, np.nextafter(near.low, near.high), near.low),
            np.where(near.high > high, np.nextafter(near.high, near.low), near.high),
        )

    def clip(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip(weights.astype(np.float32), self.low, self.high)


@dataclasses.dataclass(frozen=True)
class Ascent:
    """Scores a pair of weights for each direction, and hands the gradient to an optimizer."""

    gradient: Gradient
    optimizer: Optimizer

    def settings(self) -> dict[str, dict[str, Any]]:
        gradient = dataclasses.asdict(self.gradient)
        optimizer = dataclasses.asdict(self.optimizer)
        return {"Gradient": gradient, type(self.optimizer).__name__: optimizer}

    def step(
        self,
        weights: np.ndarray,
        moments: Moments,
        bounds: Bounds,
        random: np.random.Generator,
        judge: Judge,
    ) -> Update:
        directions = self.gradient.sample(len(weights), random)
        rewards = judge([self.gradient.pair(weights, each) for each in directions])
        if rewards is None:
            return weights, moments
        whole = ~np.isnan(rewards).any(axis=1)
        gradient = self.gradient.estimate(directions[whole], rewards[whole])
        with np.errstate(over="ignore", invalid="ignore"):
            change, moments = self.optimizer.ascend(gradient, moments)
            return weights + change, moments


@gin.configurable(module="tfops.es")
@dataclasses.dataclass(frozen=True)
class CMA:
    """CMA-ES, by the `cmaes` library, for up to 1,000 weights.

    It learns how far to search, and along which directions, so it has no learning rate.

    >>> from tfops import es
    >>> def score(w):
    ...     return -((w[0] - 3) ** 2) - 1000 * (w[0] + w[1]) ** 2
    >>> result = es.evolve([0, 0], score, optimizer=es.CMA(), steps=100, num_workers=0)
    >>> result.best_weights.round(2)
    array([ 3., -3.], dtype=float32)

    Args:
        sigma: The standard deviation of the first step's changes.
        population: Policies to score in a step. For n weights the default is 4 + 3 ln n.
    """

    sigma: float = 0.3
    population: int | None = None

    def __post_init__(self) -> None:
        arguments.require_positive("sigma", self.sigma)
        if self.population is not None:
            arguments.require_count("population", self.population, least=4)

    def settings(self) -> dict[str, dict[str, Any]]:
        return {"CMA": dataclasses.asdict(self)}

    def step(
        self,
        weights: np.ndarray,
        moments: Moments,
        bounds: Bounds,
        random: np.random.Generator,
        judge: Judge,
    ) -> Update:
        """The next weights and moments. A policy that fails counts as the worst."""
        import cmaes

        cma = cmaes.CMA(
            weights.astype(np.float64),
            self.sigma,
            bounds=np.stack(bounds, axis=1),
            n_max_resampling=10,
            seed=int(random.integers(2**31)),
            population_size=self.population,
        )
        for name, value in moments.items():
            setattr(cma, CMA_STATE[name], np.array(value)[()])
        with _blas().limit(limits=1):
            samples = [cma.ask() for _ in range(cma.population_size)]
        rewards = judge([samples])
        if rewards is None:
            return weights, moments
        with _blas().limit(limits=1):
            cma.tell(list(zip(samples, np.nan_to_num(-rewards[0], nan=np.inf), strict=True)))
        state = {name: np.array(getattr(cma, private)) for name, private in CMA_STATE.items()}
        # Past these the library fails its own assertions.
        state["sigma"] = np.array(state["sigma"].clip(1e-30, 1e20))
        return cma.mean, state


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    """BLAS rounds differently with more threads, and its idle ones take the workers' cores.

    Finding the library takes longer than a step does, so it is done once.
    """
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


# cmaes offers its state only as a pickle, so these private names are read and set. setup.py bounds
# its version for them.
CMA_STATE = {
    "sigma": "_sigma",
    "covariance": "_C",
    "sigma_path": "_p_sigma",
    "covariance_path": "_pc",
    "generation": "_g",
}
Search = Ascent | CMA


def choose(gradient: Gradient | None, optimizer: Optimizer | CMA | None, size: int) -> Search:
    """The search that a caller's arguments ask for, over `size` weights."""
    if not isinstance(optimizer, CMA):
        gradient = Gradient() if gradient is None else gradient
        optimizer = Adam() if optimizer is None else optimizer
        arguments.require_instance("gradient", gradient, Gradient, "Gradient")
        arguments.require_instance("optimizer", optimizer, Optimizer, "Adam")
        return Ascent(gradient, optimizer)
    if size > MAX_CMA_WEIGHTS:
        raise ValueError(
            f"CMA-ES takes up to {MAX_CMA_WEIGHTS:,} weights, since its cost grows with their "
            f"cube. Received {size:,}. Use a smaller policy, or Adam."
        )
    arguments.warn_ignored("CMA-ES estimates no gradient", gradient=gradient is not None)
    return optimizer
