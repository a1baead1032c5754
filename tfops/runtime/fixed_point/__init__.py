"""Evaluates the usual policy in plain Python, for programs that cannot wait for NumPy to load.

A compiler wrapper starts once for each file. What this package cannot do raises
NotImplementedError or OverflowError, and the caller then turns to `tfops.runtime.load`.
"""
