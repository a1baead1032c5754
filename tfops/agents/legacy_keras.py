"""Selects the Keras that TF-Agents needs. Import this before TensorFlow."""

import os
import sys

if sys.version_info >= (3, 12):
    raise ImportError("tfops.agents needs TF-Agents, which installs on Python 3.11 only.")


def _has_chosen_keras_3() -> bool:
    if picker := sys.modules.get("tfops.layers.backend.framework"):
        return not picker.IS_LEGACY_KERAS
    if tensorflow := sys.modules.get("tensorflow"):
        return not tensorflow.keras.layers.Layer.__module__.startswith("tf_keras")
    return False


if _has_chosen_keras_3():
    raise ImportError(
        "tfops.agents needs legacy Keras, and Keras 3 has already been chosen. Import "
        "tfops.agents before tensorflow and tfops.layers, or set TF_USE_LEGACY_KERAS=1."
    )
if "tensorflow" not in sys.modules:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
