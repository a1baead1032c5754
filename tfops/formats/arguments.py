"""Moved to tfops.arguments."""

from tfops.arguments import *  # noqa: F403
