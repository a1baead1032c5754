"""Moved to tfops.outputs.atomic."""

from tfops.outputs.atomic import *  # noqa: F403
