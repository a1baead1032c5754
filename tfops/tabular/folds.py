"""Decides which rows each member of an ensemble is tested on, and so does not train on.

A row's fold is the number of the member that holds it out, or one of the two constants below.
"""

import numpy as np

EVERY_MEMBER, NO_MEMBER = -2, -1
_LATEST_SHARE = 0.2
# Fewer rows than this cannot spare a fold.
FEWEST_TO_TEST = 25


def held_out(folds: np.ndarray, members: int) -> np.ndarray:
    """For each row and member, whether the member holds the row out."""
    return (folds[:, None] == np.arange(members)) | (folds[:, None] == EVERY_MEMBER)


def at_random(labels: np.ndarray, members: int, random: np.random.Generator) -> np.ndarray:
    """Deals the rows out in the order of their labels, so that every fold has its share of each."""
    folds = np.empty(len(labels), np.int16)
    folds[np.lexsort((random.random(len(labels)), labels))] = np.arange(len(labels)) % members
    return folds


def by_group(
    groups: np.ndarray, members: int, random: np.random.Generator, subject: str
) -> np.ndarray:
    """Keeps each group whole, in folds of about one size."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError(f"{subject} is the same in every row, so no group can be held out.")
    order = random.permutation(len(sizes))
    middles = sizes[order].cumsum() - sizes[order] / 2
    folds = np.empty(len(sizes), np.int16)
    folds[order] = middles * members // len(groups)
    return folds[group_of_row]


def by_time(times: np.ndarray, subject: str) -> np.ndarray:
    """Holds out the latest rows. Rows of one time stay together."""
    if times.dtype.kind not in "iufM":
        raise ValueError(f"{subject} must hold dates or numbers. Received {times[0]!r:.60}.")
    if gaps := int(np.ma.filled(times != times, True).sum()):
        raise ValueError(f"{subject} must be known in every row. It is missing in {gaps:,}.")
    times = np.ma.getdata(times)
    later = np.sort(times[times > times.min()])
    if not len(later):
        raise ValueError(f"{subject} is the same in every row, so no later rows can be held out.")
    cut = later[max(len(later) - max(round(_LATEST_SHARE * len(times)), 1), 0)]
    return np.where(times >= cut, EVERY_MEMBER, NO_MEMBER).astype(np.int16)
