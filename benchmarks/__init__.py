"""Benchmarks beside peers. Each module is run as `python -m benchmarks.NAME`."""
