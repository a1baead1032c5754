"""What TableEncoder does besides encoding: it chooses each column's layer, and reads its tables.

This package is internal.
"""
