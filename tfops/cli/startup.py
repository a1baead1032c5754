"""Starts TensorFlow for a command, with its start-up noise out of sight."""

import gc
import logging
import os
import warnings

from tfops import arguments
from tfops.quiet import silenced_stderr


def prepare_for_tensorflow() -> None:
    """Selects legacy Keras and quiet logs, for whichever module imports TensorFlow first."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    if not os.environ.get("TFOPS_DEBUG"):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", arguments.IgnoredArgumentWarning)


def start_tensorflow(*, agents: bool = False) -> None:
    """Imports TensorFlow with legacy Keras, and TF-Agents too if `agents` is set."""
    prepare_for_tensorflow()
    # These imports make a million objects that live on, and the collector would scan them often.
    gc.disable()
    with silenced_stderr():
        import tensorflow as tf

        tf.config.list_physical_devices()  # Probing for a GPU logs on first use.
        if agents:
            import tfops.agents.networks  # noqa: F401
    gc.freeze()
    gc.enable()
    if not os.environ.get("TFOPS_DEBUG"):
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).setLevel(logging.ERROR)
