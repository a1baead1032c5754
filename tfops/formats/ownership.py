"""Moved to tfops.outputs.ownership."""

from tfops.outputs.ownership import *  # noqa: F403
