"""Keeps each batch in one piece while Keras 3 trains or evaluates a model with an encoder.

Keras 3 unpacks a batch in Python, and checks every tensor on the way out of the dataset and
again on the way into the step. With a few dozen named features, that takes longer than the step.
The steps and their callbacks are the same either way.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.layers.base.exact import layers_in

Step = Callable[[Any], Any]


def in_graph(make: Callable[..., None]) -> Callable[..., None]:
    """Wraps `make_train_function` or `make_test_function`, which set the attribute so named."""
    attribute = make.__name__.removeprefix("make_")

    @functools.wraps(make)
    def call(model: Any, *args: Any, **kwargs: Any) -> None:
        before = getattr(model, attribute)
        make(model, *args, **kwargs)
        step = getattr(model, attribute)
        if step is not before and any(hasattr(x, "feature_layers") for x in layers_in(model)):
            setattr(model, attribute, _packed(model, step))

    return call


def _packed(model: Any, step: Step) -> Step:
    unpack_and_step = tf.function(lambda batch: step(iter([batch.get_value()])), autograph=False)

    def run(batches: Any) -> Any:
        single = model.steps_per_execution == 1 and not model.run_eagerly
        if not (single and isinstance(batches, tf.data.Iterator)):
            return step(batches)
        # Fetching inside the graph would let the optimizer count a step that has no batch.
        batch = batches.get_next_as_optional()
        if not batch.has_value():
            raise StopIteration
        return unpack_and_step(batch)

    return run
