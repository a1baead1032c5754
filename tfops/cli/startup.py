"""Starts TensorFlow for a command, with its start-up noise out of sight."""

import gc
import logging
import os
import warnings

from tfops.formats import arguments
from tfops.formats.quiet import silenced_stderr


def start_tensorflow(*, agents: bool = False) -> None:
    """Imports TensorFlow with legacy Keras, and TF-Agents too if `agents` is set."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    debug = bool(os.environ.get("TFOPS_DEBUG"))
    if not debug:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", arguments.IgnoredArgumentWarning)
    # These imports make a million objects that live on, and the collector would scan them often.
    gc.disable()
    with silenced_stderr():
        import tensorflow as tf

        tf.config.list_physical_devices()  # Probing for a GPU logs on first use.
        if agents:
            import tfops.agents  # noqa: F401
    gc.freeze()
    gc.enable()
    if not debug:
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).setLevel(logging.ERROR)
