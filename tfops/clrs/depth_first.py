"""The depth-first search under six of the graph tasks: its events, and the probes they imply."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from tfops.clrs.recording import delayed, replay, stack_steps
from tfops.clrs.trace import one_of

# A new tree; a node's discovery time; a tree edge; any other edge; a node done; and a step of
# the pass over a finished search that dag_shortest_paths makes.
START, ENTER, DESCEND, LOOK, FINISH, RELAX = range(6)
_WHITE, _GREY, _BLACK = range(3)
_COLOR_AFTER = np.array([_WHITE, _GREY, _GREY, _GREY, _BLACK, _BLACK])
_TICK = 0.01

# The kind, the tree's root, the current node u, and the neighbour v that it has got to.
Event = tuple[int, ...]


def neighbours(weights: np.ndarray) -> Iterator[list[list[int]]]:
    """Each graph's adjacency lists, in node order."""
    for edges in weights != 0:
        heads = edges.nonzero()[1].tolist()
        ends = edges.sum(axis=1).cumsum().tolist()
        yield [heads[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def walk(
    graph: list[list[int]], roots: Iterable[int], *, timed: bool, look: bool = False
) -> list[Event]:
    """The events of a search. Unless it is `timed`, only roots have an ENTER.

    With `look`, each edge to a known node but the parent is an event too. A node reads its
    edges from the first again when a child is done, so such an edge can come up many times.
    """
    events: list[Event] = []
    parent = [-1] * len(graph)
    for root in roots:
        if parent[root] >= 0:
            continue
        u = parent[root] = root
        events += [(START, root, root, root), (ENTER, root, root, root)]
        while True:
            for v in graph[u]:
                if parent[v] < 0:
                    events.append((DESCEND, root, u, v))
                    if timed:
                        events.append((ENTER, root, v, v))
                    parent[v], u = u, v
                    break
                if look and v != parent[u]:
                    events.append((LOOK, root, u, v))
            else:
                events.append((FINISH, root, u, len(graph) - 1))
                if u == root:
                    break
                u = parent[u]
    return events


def latest_first(events: list[Event]) -> list[int]:
    """The nodes reached, in the reverse of the order in which they finished."""
    return [u for kind, _, u, _ in reversed(events) if kind == FINISH]


def with_low_links(graph: list[list[int]]) -> list[Event]:
    """A search of an undirected graph. Each event ends with the low link of u, in ticks."""
    entered, low, lowest_child = ([2 * len(graph)] * len(graph) for _ in range(3))
    events: list[Event] = []
    path, clock = [], 0
    for kind, root, u, v in walk(graph, range(len(graph)), timed=True, look=True):
        if kind == LOOK:
            low[u] = min(low[u], entered[v])
        elif kind == ENTER:
            clock += 1
            entered[u] = low[u] = clock
            path.append(u)
        elif kind == FINISH:
            clock += 1
            low[u] = min(low[u], lowest_child[u])
            path.pop()
            if path:
                lowest_child[path[-1]] = min(lowest_child[path[-1]], low[u])
        events.append((kind, root, u, v, low[u]))
    return events


class Search:
    """A batch of searches. Each column of the events is a `[T, B]` array."""

    def __init__(self, nodes: int, searches: Iterable[list[Event]]) -> None:
        padded, self.lengths = stack_steps([np.array(each, np.int32) for each in searches])
        self.kind, self.root, self.u, self.v, *self.more = padded.transpose(2, 0, 1).copy()
        self.nodes = np.arange(nodes, dtype=np.int32)
        self.zeros = np.zeros(nodes)
        self.entering, self.descending, self.finishing = (
            self.kind == kind for kind in (ENTER, DESCEND, FINISH)
        )

    def stack(self, second_pass: np.ndarray | None = None) -> dict[str, object]:
        """The path from the root, and the colours, which a second pass starts afresh."""
        top = np.where(self.descending, self.v, self.u)
        always = np.ones(top.shape, bool)
        # The first pass leaves all nodes black, so the second counts its colours from there.
        base = (
            np.zeros(top.shape, np.int8) if second_pass is None else np.int8(_BLACK) * second_pass
        )
        color = replay(self.zeros.astype(np.int8), (always, top, _COLOR_AFTER[self.kind] + base))
        popped = delayed(self.u)
        pushes = (self.descending, self.v, self.u)
        pops = (delayed(self.finishing), popped, popped)
        return {
            "color": one_of(3, color - base[..., None]),
            "s_prev": replay(self.nodes, pops, pushes),
            "s": self.root,
            "u": self.u,
            "v": self.v,
            "s_last": top,
        }

    def seconds(self, ticks: np.ndarray) -> np.ndarray:
        """Tick counts as the hints show them: 0.01 added up that many times, rounding and all."""
        return np.append(0, np.full(4 * len(self.nodes), _TICK).cumsum())[ticks]

    @functools.cached_property
    def times(self) -> dict[str, np.ndarray]:
        """The clock, and when each node was discovered and finished."""
        time = self.seconds((self.entering | self.finishing).cumsum(axis=0))
        return {
            "time": time,
            "d": replay(self.zeros, (self.entering, self.u, time)),
            "f": replay(self.zeros, (self.finishing, self.u, time)),
        }

    @functools.cached_property
    def parents(self) -> np.ndarray:
        """The forest so far. Like every replayed array, it keeps its last value to the end."""
        return replay(self.nodes, (self.descending, self.v, self.u))

    def finished_list(self) -> tuple[np.ndarray, np.ndarray]:
        """The linked list that each node joins at the front as it finishes, and its head."""
        steps = np.arange(len(self.kind))[:, None]
        latest = np.maximum.accumulate(steps * self.finishing)
        head = np.where(latest > 0, np.take_along_axis(self.u, latest, axis=0), 0)
        joins = self.finishing & delayed(latest > 0)
        return replay(self.nodes, (joins, self.u, delayed(head))), head

    def finish_steps(self) -> np.ndarray:
        """`[B, n]`: the step at which each node finished."""
        step, sample = self.finishing.nonzero()
        steps = np.zeros((len(self.lengths), len(self.nodes)), np.int32)
        steps[sample, self.u[step, sample]] = step
        return steps
