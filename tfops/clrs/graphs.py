"""Graphs, as `[B, n, n]` weights with 0 for no edge. A node with no parent points to itself."""

from array import array
from typing import Any

import numpy as np

from tfops.clrs import depth_first
from tfops.clrs.depth_first import Event, Search, latest_first, neighbours, walk
from tfops.clrs.recording import NEVER, Tape, delayed, finite, last, replay, settle, since
from tfops.clrs.trace import Trace, one_of

_UNION, _FIND_U, _FIND_V = range(3)


def dfs(weights: np.ndarray) -> Trace:
    """One step for each new tree, discovery, tree edge and finish."""
    n = weights.shape[1]
    search = Search(n, (walk(graph, range(n), timed=True) for graph in neighbours(weights)))
    tree = {"pi": search.parents[-1], "pi_h": search.parents}
    return _trace(weights, search.lengths, **search.stack(), **search.times, **tree)


def topological_sort(weights: np.ndarray) -> Trace:
    """`topo` points from each node to the next in the order, which starts at `topo_head`."""
    n = weights.shape[1]
    search = Search(n, (walk(graph, range(n), timed=False) for graph in neighbours(weights)))
    links, head = search.finished_list()
    order = {"topo": links[-1], "topo_head": head[-1], "topo_h": links, "topo_head_h": head}
    return _trace(weights, search.lengths, **search.stack(), **order)


def strongly_connected_components(weights: np.ndarray) -> Trace:
    """Kosaraju's two searches. Each node points to its root in the second, on reversed edges."""
    n = weights.shape[1]

    def both_passes(graph: list[list[int]], reverse: list[list[int]]) -> list[Event]:
        events = walk(graph, range(n), timed=True)
        return events + walk(reverse, latest_first(events), timed=False)

    search = Search(n, map(both_passes, neighbours(weights), neighbours(weights.mT)))
    second = delayed(search.finishing).cumsum(axis=0) >= n
    roots = replay(
        search.nodes, (second & (search.kind != depth_first.START), search.u, search.root)
    )
    probes = {"scc_id": roots[-1], "scc_id_h": roots, "A_t": _adjacent(weights.mT), "phase": second}
    return _trace(weights, search.lengths, **search.stack(second), **search.times, **probes)


def articulation_points(weights: np.ndarray) -> Trace:
    """A node is marked as it finishes, if a subtree of it has no edge that climbs past it."""
    search, probes, slack = _low_links(weights)
    parent, nodes = search.parents[-1], search.nodes
    is_root = parent == nodes
    hangs = (parent[:, None, :] == nodes[:, None]) & (~is_root & (slack >= 0))[:, None, :]
    is_cut = hangs.sum(axis=2) > is_root
    children = np.zeros(search.parents.shape, np.int32)
    children[*search.descending.nonzero(), search.u[search.descending]] = 1
    return _trace(
        weights,
        search.lengths,
        is_cut=is_cut,
        is_cut_h=since(np.where(is_cut, search.finish_steps(), NEVER), len(children)),
        child_cnt=search.seconds(children.cumsum(axis=0)),
        **probes,
    )


def bridges(weights: np.ndarray) -> Trace:
    """A bridge is marked as its upper end finishes. Pairs with no edge are -1."""
    search, probes, slack = _low_links(weights)
    sample, child = (slack > 0).nonzero()
    parent = search.parents[-1, sample, child]
    marked = _edges_since(
        weights, search.lengths, search.finish_steps()[sample, parent], sample, parent, child
    ).view(np.int8)
    marked -= ~_adjacent(weights)
    return _trace(weights, search.lengths, is_bridge=marked[-1], is_bridge_h=marked, **probes)


def _low_links(weights: np.ndarray) -> tuple[Search, dict[str, Any], np.ndarray]:
    """The search, its probes, and each node's low link less its parent's discovery time."""
    search = Search(weights.shape[1], map(depth_first.with_low_links, neighbours(weights)))
    changes = search.kind != depth_first.START
    low = replay(search.zeros, (changes, search.u, search.seconds(search.more[0])))
    slack = low[-1] - np.take_along_axis(search.times["d"][-1], search.parents[-1], axis=1)
    return search, {**search.stack(), **search.times, "pi_h": search.parents, "low": low}, slack


def dag_shortest_paths(weights: np.ndarray, source: np.ndarray) -> Trace:
    """Phase 0 orders the nodes that the source reaches. In phase 1 a step relaxes one of them."""
    batch, n, _ = weights.shape
    order = np.tile(source, (n, 1))

    def sort_and_relax(sample: int, graph: list[list[int]], start: int) -> list[Event]:
        events = walk(graph, [start], timed=False)
        reached = latest_first(events)
        order[: len(reached), sample] = reached
        return events + [(depth_first.RELAX, node, start, n - 1) for node in reached]

    search = Search(n, map(sort_and_relax, range(batch), neighbours(weights), source.tolist()))
    relaxing = search.kind == depth_first.RELAX
    turn = relaxing.cumsum(axis=0)
    samples = np.arange(batch)
    costs = _costs(weights)
    start, roots = _from_source(weights, source)
    distances = [np.full(start.shape, np.inf), start]
    parents = [roots, roots]
    for node in order[: turn.max() - 1]:
        offer = distances[-1][samples, node, None] + costs[samples, node]
        parents.append(np.where(offer < distances[-1], node[:, None], parents[-1]))
        distances.append(np.minimum(offer, distances[-1]))
    d, mark = finite(np.array(distances))
    links, head = search.finished_list()
    probes = search.stack() | {
        "s": source,
        "pi": parents[-1],
        "pi_h": np.array(parents)[turn, samples],
        "d": d[turn, samples],
        "mark": mark[turn, samples],
        "topo_h": links,
        "topo_head_h": np.where(relaxing, search.root, head),
        "phase": relaxing,
    }
    return _trace(weights, search.lengths, **probes)


def bellman_ford(weights: np.ndarray, source: np.ndarray) -> Trace:
    """A step relaxes every edge at once. Of equal offers, the lowest node's wins."""
    incoming = _costs(weights.mT).copy()

    def relax(distance: np.ndarray, parent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offers = distance[:, None, :] + incoming
        via = offers.argmin(axis=2)
        offer = np.take_along_axis(offers, via[..., None], axis=2)[..., 0]
        return np.minimum(offer, distance), np.where(offer < distance, via, parent)

    distances, parents, final, lengths = settle(relax, *_from_source(weights, source))
    d, reached = finite(distances)
    return _trace(weights, lengths, s=source, pi=final, pi_h=parents, d=d, msk=reached)


def bfs(weights: np.ndarray, source: np.ndarray) -> Trace:
    """A step reaches one more layer. A node's parent is its lowest neighbour in the one before."""
    incoming = weights.mT != 0

    def spread(reached: np.ndarray, parent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offers = reached[:, None, :] & incoming
        new = offers.any(axis=2) & ~reached
        return reached | new, np.where(new, offers.argmax(axis=2), parent)

    distance, roots = _from_source(weights, source)
    reached, parents, final, lengths = settle(spread, distance == 0, roots)
    return _trace(weights, lengths, s=source, pi=final, pi_h=parents, reach_h=reached)


def dijkstra(weights: np.ndarray, source: np.ndarray) -> Trace:
    """A step settles the queued node `u` that is nearest the source."""
    return _grow_tree(weights, source, priority="d")


def mst_prim(weights: np.ndarray, source: np.ndarray) -> Trace:
    """A step adds the queued node `u` that is nearest the tree, within the source's component."""
    return _grow_tree(weights, source, priority="key")


def _grow_tree(weights: np.ndarray, source: np.ndarray, priority: str) -> Trace:
    samples, costs = np.arange(len(weights)), _costs(weights)
    key, parent = _from_source(weights, source)
    done = np.zeros(key.shape, bool)
    history = [(key, parent, done, source)]
    while (queue := np.where(done, np.inf, key)).min() < np.inf:
        # A sample whose queue is empty takes its source again, which changes nothing.
        u = queue.argmin(axis=1)
        u = np.where(queue[samples, u] < np.inf, u, source)
        done = done.copy()
        done[samples, u] = True
        offer = costs[samples, u] + (key[samples, u, None] if priority == "d" else 0)
        better = (offer < key) & ~done
        key = np.where(better, offer, key)
        parent = np.where(better, u[:, None], parent)
        history.append((key, parent, done, u))
    keys, parents, marks, nodes = map(np.array, zip(*history, strict=True))
    shown, reached = finite(keys)
    probes = {priority: shown, "mark": marks, "in_queue": reached & ~marks, "u": nodes}
    return _trace(weights, 1 + done.sum(axis=1), s=source, pi=parent, pi_h=parents, **probes)


def mst_kruskal(weights: np.ndarray) -> Trace:
    """For each edge by weight: a step to take it up, one for each link to a root, and the union."""
    n = weights.shape[1]
    tape = Tape(3 * n)
    parent, *on_path = (memoryview(tape.state)[part * n : (part + 1) * n] for part in range(3))
    singletons = array("i", [*range(n), *[0] * (2 * n)])
    for graph, upper in zip(weights, np.triu(weights != 0, 1), strict=True):
        tape.state[:] = singletons
        tape.step(0, 0, 0, 0, _UNION)
        for u, v in np.argwhere(upper)[graph[upper].argsort(kind="stable")].tolist():
            paths = [u], [v]
            on_path[0][u] = on_path[1][v] = 1
            tape.step(u, v, u, v, _FIND_U)
            for path, marks, phase in zip(paths, on_path, (_FIND_U, _FIND_V), strict=True):
                while (above := parent[path[-1]]) != path[-1]:
                    for node in path:
                        parent[node] = above
                    path.append(above)
                    marks[above] = 1
                    tape.step(u, v, paths[0][-1], paths[1][-1], phase)
            roots = paths[0][-1], paths[1][-1]
            parent[min(roots)] = max(roots)
            tape.step(u, v, *roots, _UNION)
            tape.state[n:] = singletons[n:]
        tape.cut()
    states, (us, vs, root_u, root_v, phases), lengths = tape.read()
    joins = (phases == _UNION) & (root_u != root_v)
    step, sample = joins.nonzero()
    in_tree = _edges_since(weights, lengths, step, sample, us[joins], vs[joins])
    probes = {
        "in_mst": last(in_tree, lengths),
        "in_mst_h": in_tree,
        "pi": states[..., :n],
        "mask_u": states[..., n : 2 * n],
        "mask_v": states[..., 2 * n :],
        "phase": one_of(3, phases),
    }
    return _trace(weights, lengths, u=us, v=vs, root_u=root_u, root_v=root_v, **probes)


def floyd_warshall(weights: np.ndarray) -> Trace:
    """Step k shows the paths by way of nodes below k. `Pi[i, j]` comes before j on the way from i.

    As in CLRS-30, a node with a loop is as far from itself as its shortest round trip.
    """
    batch, n, _ = weights.shape
    distances = np.empty((n + 1, batch, n, n))
    before = np.empty(distances.shape, np.int32)
    distances[0] = np.where(_adjacent(weights), weights, np.inf)
    before[0] = np.arange(n)[:, None]
    for k in range(n):
        offer = distances[k, :, :, k, None] + distances[k, :, None, k]
        before[k + 1] = np.where(offer < distances[k], before[k, :, None, k], before[k])
        np.minimum(offer, distances[k], out=distances[k + 1])
    shown, known = finite(distances[:n])
    probes = {"Pi": before[n], "Pi_h": before[:n], "D": shown, "msk": known}
    return _trace(weights, np.full(batch, n), k=np.arange(n)[:, None], **probes)


def _adjacent(weights: np.ndarray) -> np.ndarray:
    return (weights != 0) | np.eye(weights.shape[1], dtype=bool)


def _costs(weights: np.ndarray) -> np.ndarray:
    return np.where(weights != 0, weights, np.inf)


def _from_source(weights: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances and parents before any edge is followed."""
    nodes = np.tile(np.arange(weights.shape[1]), (len(weights), 1))
    return np.where(nodes == source[:, None], 0.0, np.inf), nodes


def _edges_since(
    weights: np.ndarray,
    lengths: np.ndarray,
    step: np.ndarray,
    sample: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
) -> np.ndarray:
    """A mask over time in which each listed edge turns on, both ways, at its step."""
    mask = np.zeros((lengths.max(), *weights.shape), bool)
    mask[:, sample, u, v] = mask[:, sample, v, u] = since(step, len(mask))
    return mask


def _trace(weights: np.ndarray, lengths: np.ndarray, **probes: object) -> Trace:
    return Trace(weights.shape[1], lengths, {"A": weights, "adj": _adjacent(weights), **probes})
