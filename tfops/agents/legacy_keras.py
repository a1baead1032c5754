"""Selects the Keras that TF-Agents needs. Import this before TensorFlow."""

import os
import sys

if sys.version_info >= (3, 12):
    raise ImportError("tfops.agents needs TF-Agents, which installs on Python 3.11 only.")

_ADVICE = (
    "tfops.agents needs legacy Keras, and TensorFlow has already chosen Keras 3. Import "
    "tfops.agents before tensorflow and tfops.layers, or set TF_USE_LEGACY_KERAS=1."
)

if "tensorflow" not in sys.modules:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
elif not sys.modules["tensorflow"].keras.layers.Layer.__module__.startswith("tf_keras"):
    raise ImportError(_ADVICE)
