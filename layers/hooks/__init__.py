"""The methods of `keras.Model` that tfops wraps, each to stop a wrong result.

This package is internal.
"""
