"""Searches the linker's LLVM switches for one LTO link. `tfops tune` is its command."""
