"""Seeded problems with their answers, one at a time, for checks against independent code."""

import networkx as nx
import numpy as np

from tfops.clrs import samplers, tasks


def cases(name, lengths=(5, 9, 20), count=12, **options):
    """Dicts of inputs and outputs by name, at the task's least length and at `lengths`."""
    for length in (tasks.find(name).min_length, *lengths):
        sampler, _ = samplers.build_sampler(name, count, length, seed=length, **options)
        features, outputs = sampler.next()
        for sample in range(count):
            yield {point.name: point.data[sample] for point in (*features.inputs, *outputs)}


def graph_cases(name, kind=nx.Graph):
    """Cases with their NetworkX graphs, both as CLRS-30 draws them and from sparse to dense."""
    for p in (None, (0.1, 0.3, 0.5, 0.9)):
        for case in cases(name, p=p):
            yield case, nx.from_numpy_array(case["A"], create_using=kind)


def marked(mask):
    """The one node of a MASK_ONE."""
    (node,) = np.flatnonzero(mask)
    return int(node)


def strings(case):
    """The two strings of a case, as text."""
    letters = np.array(list("acgt"))[case["key"].argmax(axis=1)]
    return "".join(letters[case["string"] == 0]), "".join(letters[case["string"] == 1])


def subsets(n):
    """Every subset of n nodes, as rows of a mask."""
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
