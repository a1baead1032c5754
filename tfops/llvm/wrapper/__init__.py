"""`tfops-cc` and `tfops-c++`: clang, with a policy making its decisions.

A build starts Python once for each file, so this package imports almost nothing. NumPy alone
would take longer than most C files do.
"""

from tfops.llvm.wrapper.driver import cc, cxx

__all__ = ["cc", "cxx"]
