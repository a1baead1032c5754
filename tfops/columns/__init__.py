"""What each layer's columns are, in NumPy alone.

A layer turns its settings into one of these definitions. `tfops.layers.fused` builds the
TensorFlow graph from it and `tfops.runtime` evaluates it, so both use the same constants.
This package is internal.
"""

from tfops.columns.piecewise import Piecewise
from tfops.columns.plain import Raw, Zeros
from tfops.columns.quantile import Quantile

Definition = Quantile | Piecewise | Raw | Zeros

__all__ = ["Definition", "Piecewise", "Quantile", "Raw", "Zeros"]
