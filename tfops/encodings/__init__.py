"""From fitted statistics to tables, in NumPy alone.

An encoding only describes tables. `evaluation` computes them on every back end, and an export
stores them. This package is internal; users add encodings through `layers.Tabulated`.
"""

from tfops.encodings.encoding import Encoding, Raw, Rows, Stored, Zeros, fused
from tfops.encodings.piecewise import Piecewise
from tfops.encodings.quantile import Quantile
from tfops.encodings.table import Table
from tfops.encodings.transform import Transform

__all__ = [
    "Encoding",
    "Piecewise",
    "Quantile",
    "Raw",
    "Rows",
    "Stored",
    "Table",
    "Transform",
    "Zeros",
    "fused",
]
