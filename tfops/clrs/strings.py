"""String matching. The text's nodes come first, then from `split` on the pattern's.

The answer is the node where the first match starts, or the pattern's first node if none does.
"""

from array import array
from collections.abc import Callable

import numpy as np

from tfops.clrs.recording import Tape
from tfops.clrs.trace import Trace, one_of

ALPHABET = 4


def naive_string_matcher(letters: np.ndarray, split: np.ndarray) -> Trace:
    """One step a comparison of text node `i` with pattern node `j`, at shift `s`."""

    def find(text: list[int], pattern: list[int], tape: Tape) -> int:
        for shift in range(len(text) - len(pattern) + 1):
            for offset, letter in enumerate(pattern):
                tape.step(shift, shift + offset, len(text) + offset)
                if text[shift + offset] != letter:
                    break
            else:
                return shift
        return len(text)

    tape = Tape()
    match = _find_each(letters, split, find, tape)
    _, (s, i, j), lengths = tape.read()
    probes = {"match": match, "s": s, "i": i, "j": j}
    return Trace(letters.shape[1], lengths, pair_probes(letters, split) | probes)


def kmp_matcher(letters: np.ndarray, split: np.ndarray) -> Trace:
    """Phase 0 builds the prefix function, and phase 1 scans the text with it.

    A prefix shows as its last node. An empty one shows as the pattern's first node, with the
    matching `reset` flag set.
    """
    n = letters.shape[1]

    def find(text: list[int], pattern: list[int], tape: Tape) -> int:
        # The state is the prefix function, in lengths. Until an entry is set, it counts the
        # whole prefix, so that its node points to itself.
        start, border = len(text), tape.state
        border[:] = array("i", [1] * start + [0, *range(2, len(pattern) + 1)])
        known = matched = 0
        tape.step(known, min(2, len(pattern)), 0, 0)
        for end in range(1, len(pattern)):
            while known and pattern[known] != pattern[end]:
                known = border[start + known - 1]
                tape.step(known, end + 1, 0, 0)
            known += pattern[known] == pattern[end]
            border[start + end] = known
            tape.step(known, end + 1, 0, 0)
        for place, letter in enumerate(text):
            tape.step(known, matched, place, 1)
            while matched and pattern[matched] != letter:
                matched = border[start + matched - 1]
                tape.step(known, matched, place, 1)
            matched += pattern[matched] == letter
            if matched == len(pattern):
                return place + 1 - matched
        return start

    def last_node(prefix: np.ndarray, start: np.ndarray) -> np.ndarray:
        return start + np.maximum(prefix - 1, 0)

    tape = Tape(n)
    match = _find_each(letters, split, find, tape)
    borders, (known, matched, place, phase), lengths = tape.read()
    nodes = np.arange(n, dtype=np.intc)
    start = split[:, None].astype(np.intc)
    probes = {
        "match": match,
        "pi": np.where(nodes < start, nodes, last_node(borders, start)),
        "is_reset": borders == 0,
        "k": last_node(known, split),
        "k_reset": known == 0,
        "q": last_node(matched, split),
        "q_reset": (matched == 0) | (phase == 0),
        "s": np.maximum(place + 1 - (n - split), 0),
        "i": place,
        "phase": phase,
    }
    return Trace(n, lengths, pair_probes(letters, split) | probes)


def pair_probes(letters: np.ndarray, split: np.ndarray) -> dict[str, object]:
    """The probes that lay two strings end to end, each counted from its own start."""
    n = letters.shape[1]
    nodes, start = np.arange(n), split[:, None]
    second = nodes >= start
    offset = nodes - start * second
    return {
        "string": second,
        "pos": offset / np.where(second, n - start, start),
        "key": one_of(ALPHABET, letters),
        "pred_h": nodes - (offset > 0),
    }


def _find_each(
    letters: np.ndarray,
    split: np.ndarray,
    find: Callable[[list[int], list[int], Tape], int],
    tape: Tape,
) -> np.ndarray:
    matches = []
    for row, start in zip(letters.tolist(), split.tolist(), strict=True):
        matches.append(find(row[:start], row[start:], tape))
        tape.cut()
    return np.array(matches)
