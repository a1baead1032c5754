"""Starts TensorFlow for a command, with its start-up noise out of sight."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator

from tfops.formats import arguments


@contextlib.contextmanager
def silenced_stderr() -> Iterator[None]:
    """Drops what is written to standard error, by native code too."""
    if os.environ.get("TFOPS_DEBUG"):
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


def start_tensorflow(*, agents: bool = False) -> None:
    """Imports TensorFlow with legacy Keras, and TF-Agents too if `agents` is set."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    debug = bool(os.environ.get("TFOPS_DEBUG"))
    if not debug:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", arguments.IgnoredArgumentWarning)
    with silenced_stderr():
        import tensorflow as tf

        tf.config.list_physical_devices()  # Probing for a GPU logs on first use.
        if agents:
            import tfops.agents  # noqa: F401
    if not debug:
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).setLevel(logging.ERROR)
