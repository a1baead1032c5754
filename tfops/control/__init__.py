"""A control task in NumPy, for trying PPO and evolution strategies without a compiler."""

from tfops.control.cartpole import CartPole, mean_return, random_observations

__all__ = ["CartPole", "mean_return", "random_observations"]
