"""Environments, played with the NumPy runtime so that workers need no TensorFlow."""

from tfops import aliases
from tfops.envs.cartpole import CartPole, CartPoleEnvironment, mean_return, random_observations

__getattr__ = aliases.of(__name__)
__all__ = ["CartPole", "CartPoleEnvironment", "mean_return", "random_observations"]
