"""Names for gin files: `train`, the shipped traces, and layers, as in `{'id': @Discard()}`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gin

from tfops import layers

for _name in (
    *("Category", "Discard", "Identity", "LearnedBins", "PiecewiseLinear"),
    *("QuantileNormalize", "QuantileTransform"),
):
    gin.register(_name, module="tfops.layers")(getattr(layers, _name))


@gin.configurable(module="tfops.agents", allowlist=["method", "seed"])
def train(
    out: Path,
    progress: Callable[..., None],
    method: Callable[..., Any] | None = None,
    seed: int | None = None,
) -> Any:
    """Runs `method`, with its own seed unless one is given here."""
    if not callable(method):
        raise ValueError(
            "The gin config must say `train.method = @clone` or `train.method = @train_ppo`. "
            f"Received {method!r}."
        )
    return method(out=out, progress=progress, **({} if seed is None else {"seed": seed}))


@gin.configurable(module="tfops.agents")
def shipped_traces() -> list[Path]:
    """The files of clang's inlining decisions that come with tfops, one for each project."""
    return sorted((Path(__file__).parent.parent / "traces").glob("*.tfrecord.gz"))
