"""A trained policy that a run refines, in place of a clone of clang."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfops import runtime
from tfops.llvm.wrapper.driver import SHIPPED

_FOLDER = "start"
_WAY_OUT = "Bind Learning.start = None to start from clang's own choices."


@dataclasses.dataclass(frozen=True)
class Start:
    """A piecewise-linear network as `tfops optimize` makes them, taken apart."""

    edges: dict[str, np.ndarray]
    hidden: tuple[int, ...]
    parameters: np.ndarray


def load(source: str, run: Path, names: Sequence[str], *, resumed: bool) -> Start:
    """Reads an export, or "shipped". The run keeps a copy, so that it resumes if that changes."""
    original = SHIPPED if source == "shipped" else source
    policy = runtime.load(run / _FOLDER if resumed else original)
    if changed := sorted({*policy.inputs} ^ {*names}):
        raise ValueError(
            f"The policy {source} and the compiler differ in the features {changed}. {_WAY_OUT}"
        )
    nodes = policy.description["nodes"]
    features = [feature for node in nodes if node["op"] == "encode" for feature in node["features"]]
    edges = {f["name"]: f["settings"]["edges"] for f in features if f["kind"] == "piecewise"}
    if edges.keys() != {*names}:
        raise ValueError(f"The policy {source} must have the piecewise encoding. {_WAY_OUT}")
    if not resumed:
        policy.save(run / _FOLDER)
    widths = [node["shape"][-1] for node in nodes if node["op"] == "dense"]
    return Start(edges, tuple(widths[:-1]), policy.parameters)
