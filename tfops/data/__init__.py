"""Tables and traces as NumPy batches and `tf.data` datasets.

Importing this needs NumPy alone. TensorFlow, pyarrow and protobuf load when they are used.
"""

from tfops import aliases
from tfops.data import padding
from tfops.data.datasets import dataset, from_batches
from tfops.data.frames import is_table
from tfops.data.options import LateKindError
from tfops.data.paths import files
from tfops.data.reading import episodes, read, to_batches
from tfops.data.writing import write_episodes

__getattr__ = aliases.of(__name__)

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
