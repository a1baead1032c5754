"""Plays episodes for PPO with the NumPy runtime, so that workers need no TensorFlow."""

from tfops.rollouts.cartpole import CartPoleEnvironment

__all__ = ["CartPoleEnvironment"]
