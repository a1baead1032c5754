"""One CartPole, with Gymnasium's `reset` and `step`."""

from typing import Any

import gin

from tfops import control


@gin.configurable(module="tfops.rollouts")
class CartPoleEnvironment:
    """`tfops.control.CartPole` as an environment for `train_ppo`.

    >>> environment = CartPoleEnvironment()
    >>> observation, _ = environment.reset(seed=0)
    >>> observation, reward, terminated, truncated, _ = environment.step(1)
    """

    num_actions = control.CartPole.NUM_ACTIONS

    def __init__(self, skewed: bool = False) -> None:
        self._cart = control.CartPole(skewed=skewed)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._cart = control.CartPole(skewed=self._cart.skewed, seed=seed)
        return {name: values[0] for name, values in self._cart.reset().items()}, {}

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated = self._cart.step(action)
        features = {name: values[0] for name, values in observation.items()}
        return features, float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}
