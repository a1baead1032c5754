"""How a policy's features become columns: the encodings by name, and the edges that they take."""

import os
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from tfops import arguments, encodings, vocab
from tfops.encodings.category import Categories
from tfops.encodings.edges import as_edges, with_extremes
from tfops.encodings.magnitude import Magnitude
from tfops.envs.spaces import Reading
from tfops.outputs import atomic

# A vocabulary's entry, or only its edges.
Entry = vocab.Feature | ArrayLike
Edges = Mapping[str, Entry]
Define = Callable[[Entry], encodings.Encoding]

_PIECEWISE_BINS = 32


def _edges_of(entry: Entry) -> np.ndarray:
    return as_edges(getattr(entry, "edges", entry))


def _piecewise(entry: Entry) -> encodings.Encoding:
    return encodings.Piecewise(as_edges(np.unique(with_extremes(entry, _PIECEWISE_BINS))))


ENCODINGS: dict[str, Define] = {
    "quantile": lambda entry: encodings.Quantile(_edges_of(entry)),
    "piecewise": _piecewise,
    "zscore": lambda entry: encodings.Quantile(_edges_of(entry), with_quantile=False),
    "raw": lambda entry: encodings.Raw(),
    "centred": lambda entry: encodings.Transform.of(entry, "centred"),
    "magnitude": lambda entry: Magnitude(with_extremes(entry)),
}
# These take edges, and have as many columns under any, so their edges can follow a policy.
REFITTABLE = ("quantile", "zscore", "centred", "magnitude")


def column_entry(name: str, column: int) -> str:
    """The entry that one column of a matrix shares among its rows."""
    return f"{name}[:,{column}]"


def entry_names(name: str, shape: tuple[int, ...], edges: Edges) -> list[str]:
    """The one entry of `edges` that a feature's elements share, or else that of each element."""
    size = int(np.prod(shape))
    if name in edges:
        return [name]
    if shape and column_entry(name, 0) in edges:
        names = [column_entry(name, at % shape[-1]) for at in range(size)]
    else:
        names = [f"{name}[{at}]" for at in range(size)]
    if missing := [each for each in names if each not in edges]:
        lacks = name if missing == names else missing[0]
        raise ValueError(
            f"Feature {lacks!r} is not in the vocabulary.{arguments.nearest(lacks, edges)} "
            "Fit it, or give it a layer that needs no edges, such as Discard, in `ops`."
        )
    return names


def encodings_of(
    name: str, shape: tuple[int, ...], edges: Edges, define: Define
) -> list[encodings.Encoding]:
    """One encoding for all of a feature's elements, or one for each."""
    names = entry_names(name, shape, edges)
    defined = {entry: define(edges[entry]) for entry in dict.fromkeys(names)}
    if define is _piecewise and len(names) > 1:  # Zeros pad each element's bins to the most.
        most = max(len(each.names) for each in defined.values())
        defined = {n: encodings.Piecewise(e.knots, min_bins=most) for n, e in defined.items()}
    return [defined[entry] for entry in names]


def default_encodings(
    name: str, reading: Reading, edges: Edges, encoding: str
) -> list[encodings.Encoding]:
    """The named `encoding`, unless the feature is a category that has no edges."""
    if encoding == "raw":
        return [encodings.Raw()]
    if not reading.categories or name in edges or f"{name}[0]" in edges:
        return encodings_of(name, reading.shape, edges, ENCODINGS[encoding])
    if reading.categories == range(2):
        return [encodings.Raw()]  # A bit is its own column.
    return [Categories(list(reading.categories))]


def as_vocabulary(given: Edges | atomic.StrPath | None) -> vocab.Vocabulary:
    """A Vocabulary from itself, its folder or a dict of edges. None gives an empty one."""
    if isinstance(given, vocab.Vocabulary):
        return given
    if isinstance(given, str | os.PathLike):
        return vocab.load(given)
    return vocab.Vocabulary(given or {})
