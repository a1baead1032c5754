"""The `tfops` commands, one a file."""

__all__: list[str] = []
