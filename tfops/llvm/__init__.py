"""Runs a stock clang with a policy making its decisions. Nothing is imported here."""

__all__: list[str] = []
