"""`json.loads` for code that runs once for each compile.

Importing `json` imports `re`, which took 20 ms of CPU beside 12 ms for starting Python, on a
2.6 GHz Xeon. The parser itself is a private C module that needs neither, and took 1 ms.
"""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Settings:
    strict = True
    object_hook = object_pairs_hook = None
    parse_int, parse_float, parse_constant = int, float, float


_settings: Any = _Settings


def loads(text: str) -> Any:
    """The value of a JSON document, or the error that `json.loads` raises for it."""
    try:
        value, end = _json.make_scanner(_settings)(text, 0)
        if end == len(text):
            return value
    except (StopIteration, SystemError, ValueError):
        pass  # The C module cannot word an error by itself, and it skips no leading space.
    import json

    return json.loads(text)
