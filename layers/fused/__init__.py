"""Builds one TensorFlow computation from the column definitions of many features.

Every op here is both a TFLite built-in and known to XLA. This package is internal.
"""
