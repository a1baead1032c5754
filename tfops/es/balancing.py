"""CartPole as a problem for `tfops es`: a starting policy and an evaluator, for gin."""

import functools
from collections.abc import Sequence
from typing import Any

import gin

from tfops import es
from tfops.envs.cartpole import CartPole, mean_return, random_observations


@gin.configurable(module="tfops.es")
def cartpole_policy(
    *,
    skewed: bool = False,
    encoding: str = "quantile",
    hidden: Sequence[int] = (16,),
    seed: int = 0,
) -> Any:
    """An untrained TF-Agents policy, with its vocabulary fitted to random pushes."""
    from tfops import agents, vocab

    # isort: split
    import tensorflow as tf

    return agents.make_policy(
        {name: tf.TensorSpec((), tf.float32, name) for name in CartPole.FEATURES},
        CartPole.NUM_ACTIONS,
        vocab.fit(random_observations(skewed=skewed, seed=seed)),
        hidden=hidden,
        encoding=encoding,
        seed=seed,
    )


@gin.configurable(module="tfops.es")
def cartpole_evaluator(
    *, skewed: bool = False, episodes: int = 8, validation_episodes: int = 100
) -> es.FunctionEvaluator:
    """Scores a policy by its mean return."""
    return es.FunctionEvaluator(
        functools.partial(mean_return, episodes=episodes, skewed=skewed),
        functools.partial(mean_return, episodes=validation_episodes, skewed=skewed),
    )
