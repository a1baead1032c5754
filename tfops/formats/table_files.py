"""Moved to tfops.outputs.table_files."""

from tfops.outputs.table_files import *  # noqa: F403
