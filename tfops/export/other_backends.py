"""Exports a model of Keras on JAX or PyTorch, in a second process that runs Keras on TensorFlow."""

import contextlib
import importlib
import logging
import logging.handlers
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from tfops.checks.report import VerificationError, first_line
from tfops.export.type_names import Model
from tfops.layers.backend.framework import BACKEND, keras

Result = TypeVar("Result")

REMEDY = (
    f"Keras runs on {BACKEND} here, so save the model with `model.save`, then load and export it "
    "in a process with KERAS_BACKEND=tensorflow."
)


def call(function: Callable[..., Result], model: Model, **arguments: Any) -> Result:
    """`function(model, **arguments)` under TensorFlow, on a saved copy of the model."""
    with tempfile.TemporaryDirectory(prefix="tfops-") as scratch:
        folder = Path(scratch)
        try:
            model.save(folder / "model.keras")
            (folder / "call").write_bytes(pickle.dumps((function, arguments)))
        except Exception as error:  # Keras and pickle raise errors of every type.
            raise ValueError(f"{REMEDY} ({first_line(error)})") from error
        # The modules that registered the user's own layers. A script cannot be imported again.
        modules = {each.__module__ for each in keras.saving.get_custom_objects().values()}
        program = f"from {__name__} import answer; answer()"
        paths = os.pathsep.join(each or os.getcwd() for each in sys.path)
        child = subprocess.run(
            [sys.executable, "-c", program, scratch, *sorted(modules - {"__main__"})],
            env={**os.environ, "KERAS_BACKEND": "tensorflow", "PYTHONPATH": paths},
            capture_output=True,
            text=True,
            errors="replace",
        )
        if child.returncode:
            last_line = child.stderr.strip().rpartition("\n")[2]
            raise ValueError(f"{REMEDY} ({last_line:.300})")
        result, raised, warnings = pickle.loads((folder / "answer").read_bytes())
    for message in warnings:
        logging.getLogger(__name__).warning("%s", message)
    if raised is not None:
        raise raised
    return result


def answer() -> None:
    """The second process. Its arguments are the folder, and modules to import."""
    folder = Path(sys.argv[1])
    for module in sys.argv[2:]:
        with contextlib.suppress(ImportError):  # Loading names a class that the model does need.
            importlib.import_module(module)
    function, arguments = pickle.loads((folder / "call").read_bytes())
    model = keras.saving.load_model(folder / "model.keras")
    logging.getLogger("tfops").addHandler(log := logging.handlers.BufferingHandler(1000))
    result = raised = None
    try:
        result = function(model, **arguments)
    except (ValueError, OSError, VerificationError) as error:
        raised = error
    warnings = [record.getMessage() for record in log.buffer]
    (folder / "answer").write_bytes(pickle.dumps((result, raised, warnings)))
