"""MLGO's `.buckets` file: sorted numbers, one a line, repeats kept."""

import contextlib
import math
import re
from pathlib import Path

import numpy as np

from tfops.vocab import limits
from tfops.vocab.feature import EXACT_FLOAT, as_edges

SUFFIX = ".buckets"
MAX_LINE_LENGTH = 1_000
# Stricter than float(), which also takes "1_0", "nan" and the digits of other scripts.
_NUMBER = re.compile(r"[+-]?(?:([0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
# Most files hold nothing else, and are read in one step. A float holds any such integer.
_PLAIN = re.compile(rb"(?:-?[0-9]{1,15}+(?:\.[0-9]{1,30}+)?+(?:e[+-][0-9]{1,3}+)?+\n)++")


def to_text(edges: np.ndarray) -> str:
    """Text that reads back as the very same edges."""
    # A large float keeps its ".0", which tells it from an int64 edge.
    lines = (repr(e).removesuffix(".0" if abs(e) <= EXACT_FLOAT else "") for e in edges.tolist())
    return "\n".join(lines) + "\n"


def read(path: Path) -> np.ndarray:
    """The edges in a file. An error names the file and the line."""
    limits.check(path.stat().st_size, limits.MAX_BUCKETS_BYTES, "bytes a file", str(path))
    if _PLAIN.fullmatch(content := path.read_bytes()):
        with contextlib.suppress(ValueError):
            return as_edges(np.array(content.split(), np.float64))
    edges: list[float] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = iter(lambda: file.readline(MAX_LINE_LENGTH + 1), "")
        for number, line in enumerate(lines, start=1):
            try:
                edge = _parse(line.removesuffix("\n"))
                if edge is None:
                    continue
                if edges and edge < edges[-1]:
                    raise ValueError(f"`edges` must be sorted. Received {edge} after {edges[-1]}")
                if len(edges) == limits.MAX_EDGES:
                    raise ValueError(f"The limit is {len(edges):,} edges a feature. Received more")
            except ValueError as error:
                raise ValueError(f"{error} in {path}, line {number}.") from None
            edges.append(edge)
    if not edges:
        raise ValueError(f"A feature needs at least one edge. Received none in {path}.")
    wide = any(isinstance(edge, int) for edge in edges)
    if wide and all(edge == int(edge) and -(2**63) <= edge < 2**63 for edge in edges):
        return as_edges([int(edge) for edge in edges])
    return as_edges(np.array(edges, np.float64))


def _parse(line: str) -> float | None:
    """None for a blank line, an int for an integer that a float may not hold, else a float."""
    if len(line) > MAX_LINE_LENGTH:
        raise ValueError(f"The limit is {MAX_LINE_LENGTH:,} characters a line. Received more")
    text = line.strip()
    if not text:
        return None
    match = _NUMBER.fullmatch(text)
    if not match and ("\ufffd" in text or "\0" in text):
        raise ValueError("The file must be UTF-8 text. Received other bytes")
    if not match or not math.isfinite(edge := float(text)):
        raise ValueError(
            f"A line must hold one finite number, such as 2 or 2.5. Received {text[:40]!r}"
        )
    if abs(edge) >= EXACT_FLOAT and match[1] == text.lstrip("+-"):
        return int(text)
    return edge
