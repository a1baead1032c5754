"""Moved to tfops.outputs.scratch."""

from tfops.outputs.scratch import *  # noqa: F403
