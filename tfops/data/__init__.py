"""Tables and traces as NumPy batches and `tf.data` datasets.

Importing this needs NumPy alone. TensorFlow, pyarrow and protobuf load when they are used.
"""

import importlib

from tfops.data import padding
from tfops.data.datasets import dataset, from_batches
from tfops.data.frames import is_table
from tfops.data.paths import files
from tfops.data.reading import episodes, read, to_batches
from tfops.data.writing import write_episodes
from tfops.schema.errors import LateKindError

__all__ = [
    "LateKindError",
    "dataset",
    "episodes",
    "files",
    "from_batches",
    "is_table",
    "padding",
    "read",
    "to_batches",
    "write_episodes",
]


def __getattr__(name: str) -> object:
    """Finds `trajectories` on first use, since it loads TF-Agents."""
    if name == "trajectories":
        return importlib.import_module("tfops.agents.trajectories").trajectories
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
