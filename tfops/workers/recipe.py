"""A worker factory and the gin bindings, packed for another process.

This is the one module that uses gin's private names. setup.py bounds gin's version for it.
"""

import dataclasses
import inspect
import io
import pickle
import re
import types
from collections.abc import Callable

import cloudpickle
import gin

# These configure training, and would cost every worker TensorFlow's start-up.
_TENSORFLOW_IMPORTS = re.compile(
    r"^(import|from) (tensorflow|tf_agents|gin\.tf|tfops\.(agents|export|layers))\b.*$", re.M
)
# What gin's wrappers refer to. A wrapper with no importable name is packed with its globals,
# and must meet the worker's own: scoped, external and script-level configurables are such.
_GIN_STATE = ("_OPERATIVE_CONFIG", "_OPERATIVE_CONFIG_LOCK", "_RENAMED_SELECTORS", "_REGISTRY")


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.selectors: set[str] = set()
        self._names = {id(getattr(gin.config, name)): name for name in (*_GIN_STATE, "REQUIRED")}

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, types.FunctionType) and value.__code__.co_name == "gin_wrapper":
            self.selectors.add(inspect.getclosurevars(value).nonlocals["selector"])
        return self._names.get(id(value))


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: str) -> object:
        return getattr(gin.config, name)


@dataclasses.dataclass(frozen=True)
class Recipe:
    factory: bytes
    bindings: str
    selectors: frozenset[str]

    @classmethod
    def of(cls, factory: Callable[[], object]) -> "Recipe":
        if not callable(factory):
            raise ValueError(
                "A pool needs a worker class, or a function that makes a worker. "
                f"Received {factory!r}."
            )
        packer = _Packer(packed := io.BytesIO())
        try:
            packer.dump(factory)
        except Exception as error:
            raise ValueError(
                f"The worker or scoring function cannot be sent to another process: {error}. "
                "Open files, locks and connections must be made inside the worker."
            ) from error
        bindings = _TENSORFLOW_IMPORTS.sub("", gin.config_str())
        return cls(packed.getvalue(), bindings, frozenset(packer.selectors))

    def build(self) -> object:
        # Unpacking imports the worker's module, which makes its names known to gin.
        factory = _Unpacker(io.BytesIO(self.factory)).load()
        gin.parse_config(self.bindings, skip_unknown=True)
        if unknown := [name for name in self.selectors if not _is_registered(name)]:
            # A wrapper finds its bindings by name, and gin keeps only those of known names.
            for name in unknown:
                gin.external_configurable(lambda **bindings: None, name)
            gin.parse_config(self.bindings, skip_unknown=True)
        return factory()


def _is_registered(selector: str) -> bool:
    try:
        gin.get_configurable(selector)
    except ValueError:
        return False
    return True
