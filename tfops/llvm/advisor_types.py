"""The types of what answers the compiler. The wrapper needs them only for type checking."""

from collections.abc import Callable

from tfops.formats import logformat

# From the raw bytes of an observation to the reply.
Decide = Callable[[bytes], int]
Advisor = Callable[[logformat.Header], Decide]
