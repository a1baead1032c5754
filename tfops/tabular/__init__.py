"""From a table to a trained ensemble, for `tfops.sklearn` and `tfops train --table`.

This package is internal.
"""
