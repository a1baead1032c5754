"""Writes a program as one C99 header and one source file."""
