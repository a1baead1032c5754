"""Traces and tables as NumPy batches, `tf.data` datasets and TF-Agents trajectories.

Importing this needs NumPy alone. TensorFlow, pyarrow and protobuf load when they are used.
"""

from tfops.data import padding
from tfops.data.datasets import dataset, trajectories
from tfops.data.paths import files
from tfops.data.reading import episodes, read
from tfops.data.writing import write_episodes

__all__ = ["dataset", "episodes", "files", "padding", "read", "trajectories", "write_episodes"]
