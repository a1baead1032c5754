"""What `adapt` does with its data.

This package is internal.
"""
