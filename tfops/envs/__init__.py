"""Environments, played with the NumPy runtime so that workers need no TensorFlow."""

from tfops.envs.cartpole import CartPole, CartPoleEnvironment, mean_return, random_observations
from tfops.envs.fitting import vocabulary
from tfops.envs.making import factory
from tfops.envs.player import Player as Player
from tfops.envs.spaces import Spaces as Spaces

__all__ = [
    "CartPole",
    "CartPoleEnvironment",
    "factory",
    "mean_return",
    "random_observations",
    "vocabulary",
]
