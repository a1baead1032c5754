"""Turns what a caller gives into arrays, and checks their names and shapes.

This package is internal.
"""
