"""Preprocessing layers that carry raw features to a deployed policy.

Import the stage you need, such as `from tfops import layers, vocab`. No stage is
imported here, so that workers and the compiler wrapper start at once.
"""

import sys

from tfops import aliases

sys.meta_path.insert(0, aliases.Finder())
__getattr__ = aliases.of(__name__)

__version__ = "0.1.0"
__all__ = ["__version__"]
