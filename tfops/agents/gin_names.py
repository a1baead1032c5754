"""Names for gin files: `train`, the shipped traces, and layers, as in `{'id': @Discard()}`."""

import importlib
import inspect
from collections.abc import Callable
from pathlib import Path

import gin

from tfops.agents import results


def _register_layer(name: str) -> None:
    """Gin gets a function in place of the class, so that importing this loads no Keras."""

    def make(*args: object, **kwargs: object) -> object:
        return getattr(importlib.import_module("tfops.layers"), name)(*args, **kwargs)

    gin.register(name, module="tfops.layers")(make)


for _name in (
    *("Category", "Discard", "Identity", "LearnedBins", "PiecewiseLinear"),
    *("QuantileNormalize", "QuantileTransform"),
):
    _register_layer(_name)


@gin.configurable(module="tfops.agents", allowlist=["method", "seed"])
def train(
    out: Path,
    progress: results.Progress,
    start_tensorflow: Callable[[], None] | None = None,
    method: Callable[..., results.Result] | None = None,
    seed: int | None = None,
) -> results.Result:
    """Runs `method`, with its own seed unless one is given here."""
    if not callable(method):
        raise ValueError(
            "The gin config must say `train.method = @clone` or `train.method = @train_ppo`. "
            f"Received {method!r}."
        )
    more: dict[str, object] = {} if seed is None else {"seed": seed}
    if "start_tensorflow" in inspect.signature(method).parameters:
        more["start_tensorflow"] = start_tensorflow
    return method(out=out, progress=progress, **more)


@gin.configurable(module="tfops.agents")
def shipped_traces() -> list[Path]:
    """The files of clang's inlining decisions that come with tfops, one for each project."""
    return sorted((Path(__file__).parent.parent / "traces").glob("*.tfrecord.gz"))
