"""Environments, played with NumPy so that workers need no TensorFlow."""

from tfops.envs.cartpole import CartPoleEnvironment
from tfops.envs.evaluation import evaluate
from tfops.envs.fitting import vocabulary
from tfops.envs.making import factory
from tfops.envs.teaching import record

__all__ = ["CartPoleEnvironment", "evaluate", "factory", "record", "vocabulary"]
