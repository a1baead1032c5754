"""What each layer's columns are, in NumPy alone.

A layer turns its settings into one of these definitions. `tfops.layers.fused` builds the
TensorFlow graph from it and `tfops.runtime` evaluates it, so both use the same constants.
This package is internal.
"""

from tfops.encodings.piecewise import Piecewise
from tfops.encodings.plain import Raw, Zeros
from tfops.encodings.quantile import Quantile

Definition = Quantile | Piecewise | Raw | Zeros

__all__ = ["Definition", "Piecewise", "Quantile", "Raw", "Zeros"]
