"""Evaluates tables. The steps are written once, over the few operations that `arrays.Ops` lists.

Each step is built from the tables' constants and returns a function of the values. On
TensorFlow, every op that it uses is both a TFLite built-in and known to XLA.
"""
