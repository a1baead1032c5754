"""Scripts that remake the shipped data. Each is run as `python -m scripts.NAME`."""
