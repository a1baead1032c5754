"""The base classes of the public layers.

This package is internal.
"""
