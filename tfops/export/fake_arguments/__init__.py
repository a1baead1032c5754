"""Reads a graph and makes valid, seeded inputs for it."""

from tfops.export.fake_arguments.arguments import fake_arguments

__all__ = ["fake_arguments"]
