"""Moved to tfops.quiet."""

from tfops.quiet import *  # noqa: F403
