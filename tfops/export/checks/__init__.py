"""The parts of `export.verify`: probes, runners, comparison, LLVM's rules and the report."""
