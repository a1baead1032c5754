"""What NumberHead and ClassHead share, and their losses.

This package is internal.
"""
