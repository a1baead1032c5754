"""`tfops-cc` and `tfops-c++`: clang, with a policy making its decisions.

A build starts Python once for each file, so this package imports almost nothing. NumPy alone
would take longer than most C files do.
"""

import os
import sys

from tfops.llvm import cache

__all__ = ["cc", "cxx"]


def cc() -> None:
    """The `tfops-cc` command. It takes `sys.argv`, and ends the process as clang did.

    >>> import subprocess
    >>> subprocess.run("tfops-cc -Oz -c -x c -".split(), input=b"int x;").returncode
    0
    """
    _run("tfops-cc")


def cxx() -> None:
    """The `tfops-c++` command, which is to `tfops-cc` as clang++ is to clang.

    >>> import subprocess
    >>> subprocess.run("tfops-c++ -Oz -c -x c++ -".split(), input=b"class A {};").returncode
    0
    """
    _run("tfops-c++")


def _run(program: str) -> None:
    # An install without bytecode, under PYTHONDONTWRITEBYTECODE, would parse our source for
    # every file of the build. The bytecode goes to the user's cache, not beside the source.
    if sys.dont_write_bytecode and not os.path.exists(__spec__.cached or ""):
        try:
            sys.pycache_prefix, sys.dont_write_bytecode = f"{cache.folder()}/bytecode", False
        except PermissionError:
            sys.pycache_prefix = None
    from tfops.llvm.wrapper import driver

    driver.main(program)
