"""Evolution strategies in NumPy, on local processes or a Dask cluster.

from tfops import es

es.evolve(env="CartPole-v1", out="cartpole")
es.evolve(model, score, "run", steps=200)
"""

from tfops.es import testing
from tfops.es.control.evaluator import EnvironmentEvaluator
from tfops.es.evaluators import (
    DELTA,
    Evaluator,
    FunctionEvaluator,
    SamplingEvaluator,
    TraceEvaluator,
)
from tfops.es.evolution import evolve
from tfops.es.gradients import Gradient
from tfops.es.optimizers import Adam, Momentum
from tfops.es.results import Result, Step
from tfops.es.searches import CMA
from tfops.workers import DaskPool, LocalPool, Outcome, Pool

__all__ = [
    "CMA",
    "DELTA",
    "Adam",
    "DaskPool",
    "EnvironmentEvaluator",
    "Evaluator",
    "FunctionEvaluator",
    "Gradient",
    "LocalPool",
    "Momentum",
    "Outcome",
    "Pool",
    "Result",
    "SamplingEvaluator",
    "Step",
    "TraceEvaluator",
    "evolve",
    "testing",
]
