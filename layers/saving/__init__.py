"""How layers and their fitted state are written and read.

This package is internal.
"""
