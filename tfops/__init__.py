"""Preprocessing layers that carry raw features to a deployed policy.

Import the stage you need, such as `from tfops import layers, vocab`. No stage is
imported here, so that workers and the compiler wrapper start at once.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
