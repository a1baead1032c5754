"""Gradient ascent. An optimizer holds settings only, so a checkpoint can hold its state."""

import abc
import dataclasses
from collections.abc import Mapping

import gin
import numpy as np

from tfops.arguments import require_fraction, require_positive

Moments = Mapping[str, np.ndarray]
# An array with a number for each weight, and the moments for the next update.
Update = tuple[np.ndarray, Moments]


@dataclasses.dataclass(frozen=True)
class Optimizer(abc.ABC):
    """The learning rate halves every `half_life` updates, if that is given."""

    learning_rate: float = 0.02
    _: dataclasses.KW_ONLY
    half_life: float | None = None

    def __post_init__(self) -> None:
        require_positive("learning_rate", self.learning_rate)
        if self.half_life is not None:
            require_positive("half_life", self.half_life)

    def ascend(self, gradient: np.ndarray, moments: Moments) -> Update:
        """Returns what to add to the weights, and the next `moments`. Start them as {}."""
        done = int(moments.get("updates", 0))
        direction, changed = self._direction(gradient, moments, done + 1)
        rate = self.learning_rate * (0.5 ** (done / self.half_life) if self.half_life else 1)
        return rate * direction, {**changed, "updates": np.array(done + 1)}

    @abc.abstractmethod
    def _direction(self, gradient: np.ndarray, moments: Moments, update: int) -> Update: ...


@gin.configurable(module="tfops.es")
@dataclasses.dataclass(frozen=True)
class Momentum(Optimizer):
    """velocity = momentum * velocity + gradient. A momentum of 0 is plain gradient ascent.

    >>> change, moments = Momentum(0.5, momentum=0.5).ascend(np.array([2.0]), {})
    >>> change, Momentum(0.5, momentum=0.5).ascend(np.array([2.0]), moments)[0]
    (array([1.]), array([1.5]))

    Args:
        learning_rate: What the velocity is multiplied by.
        momentum: The share of the velocity that carries over to the next update.
        half_life: Updates in which the learning rate halves. By default it stays.
    """

    momentum: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction("momentum", self.momentum)

    def _direction(self, gradient: np.ndarray, moments: Moments, update: int) -> Update:
        velocity = self.momentum * moments.get("velocity", 0.0) + gradient
        return velocity, {"velocity": velocity}


@gin.configurable(module="tfops.es")
@dataclasses.dataclass(frozen=True)
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), with bias correction.

    >>> Adam(0.1).ascend(np.array([50.0, -2.0]), {})[0].round(3)
    array([ 0.1, -0.1])

    Args:
        learning_rate: About how far each weight moves in an update.
        beta1: The share of the mean gradient that carries over to the next update.
        beta2: The same for its mean square.
        epsilon: Keeps the divisor above 0.
        half_life: Updates in which the learning rate halves. By default it stays.
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction("beta1", self.beta1)
        require_fraction("beta2", self.beta2)
        require_positive("epsilon", self.epsilon)

    def _direction(self, gradient: np.ndarray, moments: Moments, update: int) -> Update:
        mean = self.beta1 * moments.get("mean", 0.0) + (1 - self.beta1) * gradient
        square = self.beta2 * moments.get("square", 0.0) + (1 - self.beta2) * gradient**2
        scale = np.sqrt(square / (1 - self.beta2**update)) + self.epsilon
        return mean / (1 - self.beta1**update) / scale, {"mean": mean, "square": square}
