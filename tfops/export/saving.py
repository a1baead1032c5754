"""Writes every form of a model into one folder, and checks them before they replace any."""

import dataclasses
import functools
import keyword
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from numpy.typing import ArrayLike

from tfops import arguments
from tfops.checks.comparison import TOLERANCE
from tfops.checks.probes import Data
from tfops.checks.report import Report, VerificationError
from tfops.codegen import forms
from tfops.codegen.c import header
from tfops.export import (
    folding,
    internals,
    lite,
    llvm_rules,
    model_adapter,
    other_backends,
    substitutes,
    translation,
    verification,
)
from tfops.export.meaning import Meaning
from tfops.export.type_names import Concrete, Model, Nest
from tfops.outputs import atomic
from tfops.runtime import manifest, observations
from tfops.runtime.predictions import Class

_logger = logging.getLogger(__name__)


class Signature(NamedTuple):
    """A SavedModel's signature, and the key in it of each input and output, by name."""

    name: str
    inputs: dict[str, str]
    outputs: dict[str, str]


def save(
    model: Model,
    directory: atomic.StrPath,
    *,
    inputs: Nest = None,
    pinned: Mapping[str, ArrayLike] | None = None,
    batch_size: int | None = None,
    classes: Sequence[Class] | None = None,
    scores: str | None = None,
    name: str = "model",
    verify: bool = True,
    data: Data = None,
    tolerance: float = TOLERANCE,
) -> Report | None:
    """Exports a Keras model as a SavedModel, TFLite, ONNX, C and a NumPy runtime file.

    A form that cannot express the model is left out, and the report says why.

    >>> import tensorflow as tf
    >>> from tfops import export
    >>> model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Rescaling(2)])
    >>> report = export.save(model, "model")
    >>> report.ok, report.skipped
    (True, {})

    Args:
        model: A Keras model or layer. Policies go through `agents.PolicySaver`.
        directory: The export's folder. Other files in it are kept.
        inputs: A batch of examples or a `tf.TensorSpec` for each input. Only a model with
            no `Input` needs it.
        pinned: A constant for each feature to fold in, by name. Its input stays.
        batch_size: A fixed number of rows for the signature. Only None or 1.
        classes: A classifier's classes, in the order of its scores. A head has its own. A
            model with no head gets those of the label that `TableEncoder.dataset` gave, if it
            is a classifier and no other label can have trained it.
        scores: "probability" or "logit", where neither the last layer nor the loss tells.
        name: The prefix of the names in the C, so that two models link into one program.
        verify: Whether to check that all runtimes agree with `model`.
        data: More inputs for the check, as in `verify`.
        tolerance: The largest relative difference that the check allows.

    Returns:
        The check's report, or None if `verify` is false.

    Raises:
        VerificationError: The check failed. An earlier export is left as it was.
    """
    if model_adapter.is_policy(model):
        raise ValueError("Save a policy with tfops.agents.PolicySaver(policy).save(directory).")
    if batch_size not in (None, 1):
        raise ValueError(f"`batch_size` must be None or 1. Received {batch_size!r}.")
    header.check_name(name)
    atomic.check_directory(directory, manifest.OUTPUT)
    checking = {"verify": verify, "data": data, "tolerance": tolerance}
    if model_adapter.needs_tensorflow(model):
        given = {"inputs": inputs, "pinned": pinned, "classes": classes, "scores": scores}
        given |= {"directory": directory, "batch_size": batch_size, "name": name}
        return other_backends.call(save, model, **given, **checking)
    traced = translation.trace(model_adapter.describe(model, inputs=inputs, pinned=pinned))
    _, outputs = traced.adapter.output_names(traced.function.structured_outputs)
    signature = Signature("serving_default", keys_for(traced.adapter.inputs), keys_for(outputs))
    write = functools.partial(_write_saved_model, traced, signature, batch_size)
    meanings = traced.meanings(classes, scores)
    return publish(traced, signature, write, directory, meanings=meanings, name=name, **checking)


def keys_for(names: Iterable[str]) -> dict[str, str]:
    """A key for each name. A signature needs identifiers that differ in more than case.

    Callers pass the keys as keyword arguments, so Python's own words get an underscore.
    """
    keys = {name: re.sub(r"^(?![A-Za-z])", "x", re.sub(r"(?a)\W", "_", name)) for name in names}
    used = set()
    for name in sorted(keys, key=lambda name: keys[name].lower() != name):
        while keys[name].lower() in used or keyword.iskeyword(keys[name]) or keys[name] == "self":
            keys[name] += "_"
        used.add(keys[name].lower())
    return keys


def folded(traced: translation.Trace, batch_size: int | None) -> tuple[Concrete, list[object]]:
    """The model as one concrete function of flat tensors, and what a SavedModel must hold for it.

    That is its variables and tables. Keras' layers would only slow the save.
    """
    adapter = traced.adapter
    function = traced.function if batch_size == 1 else adapter.concrete(batch_size)
    # TF-Agents updates a saved policy's variables. A model's are folded in, so that its
    # functions still work once the object that loaded them is gone.
    body = folding.fold(function, keep_variables=adapter.kind == "policy", capture_large=True)
    tables = substitutes.make_portable(body)
    flat = folding.concrete(lambda *tensors: body(tensors), adapter.specs(batch_size).values())
    held = [*flat.variables, *tables]
    if len(held) < sum(each.dtype == tf.resource for each in flat.captured_inputs):
        held += _resources(traced)
    return flat, held


def _resources(traced: translation.Trace) -> list[tf.saved_model.experimental.TrackableResource]:
    """The tables and other resources that the model and its layers own."""
    owners = {id(x): x for x in (traced.adapter.owner, *(layer for layer, _ in traced.spans))}
    resources = {
        id(part): part
        for owner in owners.values()
        if internals.is_trackable(owner)
        for part in tf.train.TrackableView(owner).descendants()
        if isinstance(part, tf.saved_model.experimental.TrackableResource)
    }
    return list(resources.values())


def publish(
    traced: translation.Trace,
    signature: Signature,
    write_saved_model: Callable[[Path], None],
    directory: atomic.StrPath,
    *,
    verify: bool,
    data: Data,
    tolerance: float,
    description: Mapping[str, Any] | None = None,
    meanings: Sequence[Meaning] = (),
    name: str = "model",
) -> Report | None:
    """Adds the other forms to a SavedModel, checks them, and only then fills `directory`."""
    if not verify:
        given = {"data": data is not None, "tolerance": tolerance != TOLERANCE}
        arguments.warn_ignored("`verify` is false", **given)
    adapter, skipped = traced.adapter, {}
    meanings = meanings or [{} for _ in signature.outputs]
    with atomic.new_directory(directory, manifest.OUTPUT) as folder:
        write_saved_model(folder)
        folding.free_graphs(folder)
        if why := lite.convert(folder, signature.name):
            skipped["TFLite"] = why
        elif adapter.kind == "policy":
            llvm_rules.write_output_spec(folder, signature.name, list(signature.outputs.values()))
        folding.free_graphs(folder)
        try:
            translation.translate(traced, description, meanings).save(folder)
        except ValueError as error:
            skipped["NumPy"] = str(error)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        contents = manifest.Manifest(
            kind=adapter.kind,
            signature=signature.name,
            inputs=[{"name": name, "key": key} for name, key in signature.inputs.items()],
            outputs=[
                {"name": name, "key": key, **told}
                for (name, key), told in zip(signature.outputs.items(), meanings, strict=True)
            ],
            schema=traced.schema,
            edges=traced.edges(),
            keys=traced.keys(),
            state={name: value.tolist() for name, value in adapter.state.items()},
            pinned={name: observations.plain(x).tolist() for name, x in adapter.pinned.items()},
            skipped=skipped,
            sizes={path.relative_to(folder).as_posix(): path.stat().st_size for path in files},
            name=name,
        )
        contents = forms.add(folder, contents)
        contents.write(folder)
        report = None
        if verify:
            report = verification.check(folder, data, adapter, run_c=True, tolerance=tolerance)
            report = dataclasses.replace(report, directory=str(directory))
            if not report.ok:
                raise VerificationError(report)
    for form, why in contents.skipped.items():
        _logger.warning("%s has no %s form. %s", directory, form, why)
    return report


def _write_saved_model(
    traced: translation.Trace, signature: Signature, batch_size: int | None, folder: Path
) -> None:
    adapter = traced.adapter
    function, held = folded(traced, batch_size)
    specs = adapter.specs(batch_size)

    def serve(inputs: Nest) -> Nest:
        outputs = function(*tf.nest.flatten(inputs))
        return tf.nest.pack_sequence_as(traced.function.structured_outputs, outputs)

    def serving(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        return dict(zip(signature.outputs.values(), function(*tensors), strict=True))

    named = [tf.TensorSpec(s.shape, s.dtype, signature.inputs[name]) for name, s in specs.items()]
    unnamed = tf.nest.pack_sequence_as(adapter.structure, list(specs.values()))
    module = tf.Module()
    module.weights = held
    module.serve = module.__call__ = tf.function(serve, [unnamed], autograph=False)
    tf.saved_model.save(module, str(folder), {signature.name: folding.concrete(serving, named)})
