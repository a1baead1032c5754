"""Evaluators turn policies into calls on workers, and the answers into rewards."""

from tfops.es.evaluators.costs import DELTA, SamplingEvaluator, TraceEvaluator
from tfops.es.evaluators.evaluator import Evaluator
from tfops.es.evaluators.function import FunctionEvaluator

__all__ = ["DELTA", "Evaluator", "FunctionEvaluator", "SamplingEvaluator", "TraceEvaluator"]
