"""Evaluates the tables of many features as one computation, on Keras' back end.

This package is internal.
"""
