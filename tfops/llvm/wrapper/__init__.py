"""`tfops-cc` and `tfops-c++`: clang, with a policy making its decisions.

A build starts Python once for each file, so this package imports almost nothing. NumPy alone
would take longer than most C files do.
"""

import os
import sys

from tfops.llvm import cache


def cc() -> None:
    """The `tfops-cc` command. It takes `sys.argv`, and ends the process as clang did."""
    _run("tfops-cc")


def cxx() -> None:
    """The `tfops-c++` command, which is to `tfops-cc` as clang++ is to clang."""
    _run("tfops-c++")


def _run(program: str) -> None:
    # An install without bytecode, under PYTHONDONTWRITEBYTECODE, would parse our source for
    # every file of the build. The bytecode goes to the user's cache, not beside the source.
    if sys.dont_write_bytecode and not os.path.exists(__spec__.cached or ""):
        try:
            sys.pycache_prefix = f"{cache.folder()}/bytecode"
            sys.dont_write_bytecode = False
        except PermissionError:
            sys.pycache_prefix = None
    from tfops.llvm.wrapper import driver

    driver.main(program)
