"""Finds what each output stands for. No class is read from a score of unknown meaning."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.arguments import require_choice
from tfops.export.type_names import Model
from tfops.runtime.predictions import INDEX, LOGIT, PROBABILITY, SCORE, Class, fits

# The entries that an output's description gains: its `label`, `classes` and `scores`.
Meaning = dict[str, Any]
# The classes of each label that a model's encoder has given. None stands for numbers.
Labels = Mapping[str, Sequence[Class] | None]

_RESHAPES = ("Identity", "Reshape", "Squeeze", "ExpandDims", "EnsureShape", "Cast")

_logger = logging.getLogger(__name__)


def of_outputs(
    outputs: Sequence[tf.Tensor],
    model: Model,
    heads: Mapping[str, Meaning],
    labels: Labels,
    classes: Sequence[Class] | None = None,
    scores: str | None = None,
) -> list[Meaning]:
    """The meaning of each output: its head's, the user's, or that of the only label that fits.

    Args:
        outputs: The outputs for one row.
        model: The model, whose loss may tell what its scores are.
        heads: Each head's `export_meaning`, by the name of its result.
        labels: The labels that the model may have been trained on.
        classes: As in `save`.
        scores: As in `save`.
    """
    found = [_from_head(output, heads) for output in outputs]
    if scores is not None:
        require_choice("scores", scores, (PROBABILITY, LOGIT))
    if classes is not None:
        classes = _checked(classes, outputs)
    elif len(outputs) == 1 and not found[0]:
        classes = _only_classes(outputs[0], model, labels, scores)
    if not classes:
        if scores is not None:
            raise ValueError(f"`scores` needs `classes` as well. Received only {scores!r}.")
        return found
    scores = scores or found[0].get("scores") or _scores_of(outputs[0], model)
    if scores is None:
        _logger.warning(
            "The model's one score may be a probability or a logit, so its predictions will have "
            'no class. Pass `scores="probability"` or `scores="logit"` to export.save.'
        )
        return found
    return [{**found[0], "classes": list(classes), "scores": scores}]


def _same_values(tensor: tf.Tensor) -> list[tf.Tensor]:
    """A tensor and those that it only reshapes, back to the one that was computed."""
    found = [tensor]
    while tensor.op.type in _RESHAPES and tensor.op.inputs[0].dtype.is_floating:
        if not tensor.dtype.is_floating:
            break
        found.append(tensor := tensor.op.inputs[0])
    return found


def _from_head(output: tf.Tensor, heads: Mapping[str, Meaning]) -> Meaning:
    for tensor in _same_values(output):
        if meaning := heads.get(tensor.name):
            if meaning["classes"] is None:
                return {"label": meaning["label"]}
            if _fits(output, meaning["classes"]):
                return {**meaning, "scores": PROBABILITY}
    return {}


def _fits(output: tf.Tensor, classes: Sequence[Class]) -> bool:
    return fits([n or 1 for n in output.shape], np.dtype(output.dtype.as_numpy_dtype), classes)


def _checked(given: Sequence[Class], outputs: Sequence[tf.Tensor]) -> list[Class]:
    """The user's classes, as integers, booleans or else words."""
    classes = [each.item() if isinstance(each, np.generic) else each for each in given]
    if {type(each) for each in classes} not in ({int}, {bool}):
        classes = [each.decode() if isinstance(each, bytes) else str(each) for each in classes]
    if isinstance(given, str) or len(set(classes)) != len(classes):
        raise ValueError(f"`classes` must be a list of distinct words. Received {given!r:.80}.")
    if classes and (len(outputs) > 1 or not _fits(outputs[0], classes)):
        raise ValueError(
            f"With {len(classes)} `classes`, the model must have one output with a score for each. "
            f"Received outputs of shape {[output.shape.as_list()[1:] for output in outputs]}."
        )
    return classes


def _only_classes(
    output: tf.Tensor, model: Model, labels: Labels, scores: str | None
) -> Sequence[Class] | None:
    """The classes of a classifier with no head, if only one label can have trained it."""
    activated = _same_values(output)[-1].op.type in ("Sigmoid", "Softmax")
    by_loss = _scores_by_loss(model)
    if not (scores or by_loss or (activated and not getattr(model, "loss", None))):
        return None
    # A label of numbers may count classes from 0, so it fits any classifier.
    fitting = {name: each for name, each in labels.items() if not each or _fits(output, each)}
    if len(fitting) > 1 and any(fitting.values()):
        _logger.warning(
            "The model may have learnt any of the labels %s, so its predictions will have no "
            "class. End it in `encoder.head(label)`, or pass `classes` to export.save.",
            list(fitting),
        )
    return next(iter(fitting.values())) if len(fitting) == 1 else None


def _scores_of(output: tf.Tensor, model: Model) -> str | None:
    """What a classifier's numbers are, or None if its one number could be anything."""
    if not output.dtype.is_floating:
        return INDEX
    last_op = _same_values(output)[-1].op
    if last_op.type in ("Sigmoid", "Softmax"):
        return PROBABILITY
    if by_loss := _scores_by_loss(model):
        return by_loss
    if output.shape.num_elements() != 1:
        return SCORE
    is_dense = last_op.type in ("BiasAdd", "MatMul") or (
        last_op.type == "AddV2" and last_op.inputs[0].op.type == "MatMul"
    )
    return LOGIT if is_dense and not getattr(model, "loss", None) else None


def _scores_by_loss(model: Model) -> str | None:
    """A cross-entropy takes probabilities or logits, and says which."""
    loss = getattr(model, "loss", None)
    losses = tf.nest.flatten(loss)
    if len(losses) != 1:
        return None
    (loss,) = losses
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    if "crossentropy" not in name.lower() and name.lower() != "bce":
        return None
    settings = loss.get_config() if hasattr(loss, "get_config") else {}
    return LOGIT if settings.get("from_logits") else PROBABILITY
