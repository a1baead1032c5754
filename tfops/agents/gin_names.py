"""Names for gin files: the layers, as in `clone.ops = {'id': @Discard()}`, and the traces."""

from pathlib import Path

import gin

from tfops import layers

for _layer in (layers.Discard, layers.Identity, layers.PiecewiseLinear, layers.QuantileNormalize):
    gin.register(_layer.__name__, module="tfops.layers")(_layer)


@gin.configurable(module="tfops.agents")
def shipped_traces() -> list[Path]:
    """The files of clang's inlining decisions that come with tfops, one for each project."""
    return sorted((Path(__file__).parent.parent / "traces").glob("*.tfrecord.gz"))
