"""What every stored format shares: atomic writes and the version check. Also LLVM's log format.

Nothing is imported here, since the compiler wrapper loads this package for each file.
"""
