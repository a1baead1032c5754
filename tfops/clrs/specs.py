"""What each task records. Names, order and types are those of dm-clrs 2.0.3."""

import enum
import types
from collections.abc import Mapping

__all__ = ["CLRS_30_ALGS", "SPECS", "Location", "OutputClass", "Spec", "Stage", "Type"]


class Stage(enum.StrEnum):
    """When a probe is read: before the run, after it, or at every step."""

    INPUT = "input"
    OUTPUT = "output"
    HINT = "hint"


class Location(enum.StrEnum):
    """What holds a value: each node, each pair of nodes, or the whole problem."""

    NODE = "node"
    EDGE = "edge"
    GRAPH = "graph"


class Type(enum.StrEnum):
    """How to read a value."""

    SCALAR = "scalar"
    CATEGORICAL = "categorical"
    MASK = "mask"
    MASK_ONE = "mask_one"
    POINTER = "pointer"
    SHOULD_BE_PERMUTATION = "should_be_permutation"
    PERMUTATION_POINTER = "permutation_pointer"
    SOFT_POINTER = "soft_pointer"


class OutputClass(enum.IntEnum):
    """The values of a mask. A loss should skip cells that are MASKED."""

    POSITIVE = 1
    NEGATIVE = 0
    MASKED = -1


# The types whose values are node numbers.
POINTER_TYPES = (Type.POINTER, Type.SHOULD_BE_PERMUTATION)

Spec = dict[str, tuple[Stage, Location, Type]]

# Keys are probe names with spaces between them.
_Probes = dict[str, tuple[Location, Type]]

_SCALAR = Location.NODE, Type.SCALAR
_CLASS = Location.NODE, Type.CATEGORICAL
_MASK = Location.NODE, Type.MASK
_ONE = Location.NODE, Type.MASK_ONE
_POINTER = Location.NODE, Type.POINTER
_EDGE_SCALAR = Location.EDGE, Type.SCALAR
_EDGE_CLASS = Location.EDGE, Type.CATEGORICAL
_EDGE_MASK = Location.EDGE, Type.MASK
_EDGE_POINTER = Location.EDGE, Type.POINTER
_NUMBER = Location.GRAPH, Type.SCALAR
_PHASE = Location.GRAPH, Type.CATEGORICAL
_FLAG = Location.GRAPH, Type.MASK

_KEYS: _Probes = {"pos key": _SCALAR}
_POINTS: _Probes = {"pos x y": _SCALAR}
_STRINGS: _Probes = {"string": _MASK, "pos": _SCALAR, "key": _CLASS}
_GRAPH: _Probes = {"pos": _SCALAR, "A": _EDGE_SCALAR, "adj": _EDGE_MASK}
_ROOTED: _Probes = {"pos": _SCALAR, "s": _ONE, "A": _EDGE_SCALAR, "adj": _EDGE_MASK}
_SORTED: _Probes = {"pred": (Location.NODE, Type.SHOULD_BE_PERMUTATION)}
_TREE: _Probes = {"pi": _POINTER}
_STACK: _Probes = {"s_prev": _POINTER, "s u v s_last": _ONE}
_TIMED_STACK: _Probes = {**_STACK, "time": _NUMBER}
_ORDERING: _Probes = {"topo_h": _POINTER, "topo_head_h": _ONE, "color": _CLASS}


def _spec(inputs: _Probes, outputs: _Probes, *hints: _Probes) -> Spec:
    groups = [(Stage.INPUT, inputs), (Stage.OUTPUT, outputs), *((Stage.HINT, h) for h in hints)]
    return {
        name: (stage, *kind)
        for stage, probes in groups
        for names, kind in probes.items()
        for name in names.split()
    }


_SPECS = {
    "articulation_points": _spec(
        _GRAPH,
        {"is_cut": _MASK},
        {"is_cut_h": _MASK, "pi_h": _POINTER, "color": _CLASS, "d f low child_cnt": _SCALAR},
        _TIMED_STACK,
    ),
    "activity_selector": _spec(
        {"pos s f": _SCALAR},
        {"selected": _MASK},
        {"pred_h": _POINTER, "selected_h": _MASK, "m k": _ONE},
    ),
    "bellman_ford": _spec(_ROOTED, _TREE, {"pi_h": _POINTER, "d": _SCALAR, "msk": _MASK}),
    "bfs": _spec(_ROOTED, _TREE, {"reach_h": _MASK, "pi_h": _POINTER}),
    "binary_search": _spec(
        {**_KEYS, "target": _NUMBER}, {"return": _ONE}, {"pred_h": _POINTER, "low high mid": _ONE}
    ),
    "bridges": _spec(
        _GRAPH,
        {"is_bridge": _EDGE_MASK},
        {"is_bridge_h": _EDGE_MASK, "pi_h": _POINTER, "color": _CLASS, "d f low": _SCALAR},
        _TIMED_STACK,
    ),
    "bubble_sort": _spec(_KEYS, _SORTED, {"pred_h": _POINTER, "i j": _ONE}),
    "dag_shortest_paths": _spec(
        _ROOTED,
        _TREE,
        {"pi_h": _POINTER, "d": _SCALAR, "mark": _MASK},
        _ORDERING,
        {"s_prev": _POINTER, "u v s_last": _ONE, "phase": _FLAG},
    ),
    "dfs": _spec(_GRAPH, _TREE, {"pi_h": _POINTER, "color": _CLASS, "d f": _SCALAR}, _TIMED_STACK),
    "dijkstra": _spec(
        _ROOTED, _TREE, {"pi_h": _POINTER, "d": _SCALAR, "mark in_queue": _MASK, "u": _ONE}
    ),
    "find_maximum_subarray_kadane": _spec(
        _KEYS,
        {"start end": _ONE},
        {"pred_h": _POINTER, "best_low best_high": _ONE, "best_sum": _NUMBER},
        {"i j": _ONE, "sum": _NUMBER},
    ),
    "floyd_warshall": _spec(
        _GRAPH,
        {"Pi": _EDGE_POINTER},
        {"Pi_h": _EDGE_POINTER, "D": _EDGE_SCALAR, "msk": _EDGE_MASK, "k": _ONE},
    ),
    "graham_scan": _spec(
        _POINTS,
        {"in_hull": _MASK},
        {"best": _ONE, "atans": _SCALAR, "in_hull_h": _MASK, "stack_prev": _POINTER},
        {"last_stack i": _ONE, "phase": _PHASE},
    ),
    "heapsort": _spec(
        _KEYS, _SORTED, {"pred_h parent": _POINTER, "i j largest heap_size": _ONE, "phase": _PHASE}
    ),
    "insertion_sort": _spec(_KEYS, _SORTED, {"pred_h": _POINTER, "i j": _ONE}),
    "jarvis_march": _spec(
        _POINTS,
        {"in_hull": _MASK},
        {"pred_h": _POINTER, "in_hull_h": _MASK},
        {"best last_point endpoint i": _ONE, "phase": _PHASE},
    ),
    "kmp_matcher": _spec(
        _STRINGS,
        {"match": _ONE},
        {"pred_h pi": _POINTER, "is_reset": _MASK, "k": _ONE, "k_reset": _FLAG},
        {"q": _ONE, "q_reset": _FLAG, "s i": _ONE, "phase": _FLAG},
    ),
    "lcs_length": _spec(
        _STRINGS, {"b": _EDGE_CLASS}, {"pred_h": _POINTER, "b_h": _EDGE_CLASS, "c": _EDGE_SCALAR}
    ),
    "matrix_chain_order": _spec(
        {"pos p": _SCALAR},
        {"s": _EDGE_POINTER},
        {"pred_h": _POINTER, "m": _EDGE_SCALAR, "s_h": _EDGE_POINTER, "msk": _EDGE_MASK},
    ),
    "minimum": _spec(_KEYS, {"min": _ONE}, {"pred_h": _POINTER, "min_h i": _ONE}),
    "mst_kruskal": _spec(
        _GRAPH,
        {"in_mst": _EDGE_MASK},
        {"in_mst_h": _EDGE_MASK, "pi": _POINTER, "u v root_u root_v": _ONE},
        {"mask_u mask_v": _MASK, "phase": _PHASE},
    ),
    "mst_prim": _spec(
        _ROOTED, _TREE, {"pi_h": _POINTER, "key": _SCALAR, "mark in_queue": _MASK, "u": _ONE}
    ),
    "naive_string_matcher": _spec(_STRINGS, {"match": _ONE}, {"pred_h": _POINTER, "s i j": _ONE}),
    "optimal_bst": _spec(
        {"pos p q": _SCALAR},
        {"root": _EDGE_POINTER},
        {"pred_h": _POINTER, "root_h": _EDGE_POINTER, "e w": _EDGE_SCALAR, "msk": _EDGE_MASK},
    ),
    "quickselect": _spec(
        _KEYS,
        {"median": _ONE},
        {"pred_h": _POINTER, "p r i j": _ONE, "i_rank target": _NUMBER, "pivot": _ONE},
    ),
    "quicksort": _spec(_KEYS, _SORTED, {"pred_h": _POINTER, "p r i j": _ONE}),
    "segments_intersect": _spec(
        _POINTS, {"intersect": _FLAG}, {"i j k": _ONE, "dir": _SCALAR, "on_seg": _MASK}
    ),
    "strongly_connected_components": _spec(
        _GRAPH,
        {"scc_id": _POINTER},
        {"scc_id_h": _POINTER, "A_t": _EDGE_MASK, "color": _CLASS, "d f": _SCALAR},
        {**_TIMED_STACK, "phase": _FLAG},
    ),
    "task_scheduling": _spec(
        {"pos d w": _SCALAR},
        {"selected": _MASK},
        {"pred_h": _POINTER, "selected_h": _MASK, "i": _ONE, "t": _NUMBER},
    ),
    "topological_sort": _spec(_GRAPH, {"topo": _POINTER, "topo_head": _ONE}, _ORDERING, _STACK),
}

SPECS: Mapping[str, Spec] = types.MappingProxyType(_SPECS)

# Multi-task models number the tasks in this order, which is not quite alphabetical.
CLRS_30_ALGS = list(_SPECS)
