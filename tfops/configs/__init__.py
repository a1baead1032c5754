"""Gin files for `tfops train`, `tfops es` and `tfops optimize`."""

__all__: list[str] = []
