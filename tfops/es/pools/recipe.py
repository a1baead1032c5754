"""A worker factory and the gin bindings, packed for another process."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import cloudpickle
import gin

# These configure training, and would cost every worker TensorFlow's start-up.
_TENSORFLOW_IMPORTS = re.compile(
    r"^(import|from) (tensorflow|tf_agents|gin\.tf|tfops\.(agents|export|layers))\b.*$", re.M
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    factory: bytes
    bindings: str

    @classmethod
    def of(cls, factory: Callable[[], Any]) -> "Recipe":
        if not callable(factory):
            raise ValueError(
                "A pool needs a worker class, or a function that makes a worker. "
                f"Received {factory!r}."
            )
        try:
            packed = cloudpickle.dumps(factory)
        except Exception as error:
            raise ValueError(
                f"The worker {factory!r} cannot be sent to another process: {error}. "
                "Open files, locks and connections must be made inside the worker."
            ) from error
        return cls(packed, _TENSORFLOW_IMPORTS.sub("", gin.config_str()))

    def build(self) -> Any:
        # Unpacking imports the worker's module, which makes its names known to gin.
        factory = cloudpickle.loads(self.factory)
        gin.parse_config(self.bindings, skip_unknown=True)
        return factory()
