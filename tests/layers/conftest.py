"""Settings for the layers' tests on JAX."""

import os

# The tests compile hundreds of tiny programs, and run each only a few times.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
