"""Formats that several packages read: the version of ours, and LLVM's logs and policies.

Nothing is imported here, since the compiler wrapper loads this package for each file.
"""
