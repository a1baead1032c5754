import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph

from tests.clrs import solved


def parents(graph, known):
    return [known.get(node, node) for node in graph]


def test_dfs_forest_agrees_with_networkx():
    for case, graph in solved.graph_cases("dfs", nx.DiGraph):
        assert case["pi"].tolist() == parents(graph, nx.dfs_predecessors(graph))


def test_bfs_parent_is_the_lowest_neighbour_on_a_shortest_path():
    for case, graph in solved.graph_cases("bfs"):
        choices = nx.predecessor(graph, solved.marked(case["s"]))
        lowest = {node: min(before) for node, before in choices.items() if before}
        assert case["pi"].tolist() == parents(graph, lowest)


def test_topological_order_is_networkxs_reversed_postorder():
    for case, graph in solved.graph_cases("topological_sort", nx.DiGraph):
        order = [solved.marked(case["topo_head"])]
        for _ in graph:
            order.append(case["topo"][order[-1]])
        assert order.pop() == order[-1]
        assert order == list(nx.dfs_postorder_nodes(graph))[::-1]
        assert all(order.index(u) < order.index(v) for u, v in graph.edges)


def test_articulation_points_agree_with_networkx():
    for case, graph in solved.graph_cases("articulation_points"):
        assert set(np.flatnonzero(case["is_cut"])) == set(nx.articulation_points(graph))


def test_bridges_agree_with_networkx_and_other_pairs_are_masked():
    for case, graph in solved.graph_cases("bridges"):
        expected = case["adj"] - 1
        for u, v in nx.bridges(graph):
            expected[u, v] = expected[v, u] = 1
        np.testing.assert_array_equal(case["is_bridge"], expected)


def test_each_node_points_to_one_member_of_its_scipy_component():
    for case, _ in solved.graph_cases("strongly_connected_components", nx.DiGraph):
        _, labels = csgraph.connected_components(case["A"], connection="strong")
        roots = case["scc_id"]
        np.testing.assert_array_equal(roots[:, None] == roots, labels[:, None] == labels)
        np.testing.assert_array_equal(labels[roots], labels)


def test_kruskal_forest_agrees_with_scipy():
    for case, _ in solved.graph_cases("mst_kruskal"):
        forest = csgraph.minimum_spanning_tree(case["A"]).toarray()
        np.testing.assert_array_equal(case["in_mst"], forest + forest.T > 0)


def test_prim_tree_agrees_with_networkx_on_the_component_of_the_source():
    for case, graph in solved.graph_cases("mst_prim"):
        tree = nx.minimum_spanning_tree(graph)
        expected = dict(nx.bfs_predecessors(tree, solved.marked(case["s"])))
        assert case["pi"].tolist() == parents(graph, expected)


@pytest.mark.parametrize("name", ["bellman_ford", "dijkstra", "dag_shortest_paths"])
def test_shortest_path_tree_agrees_with_scipy(name):
    for case, graph in solved.graph_cases(name):
        source = solved.marked(case["s"])
        _, before = csgraph.shortest_path(case["A"], indices=source, return_predecessors=True)
        np.testing.assert_array_equal(case["pi"], np.where(before < 0, list(graph), before))


def test_floyd_warshall_agrees_with_scipy():
    for case, graph in solved.graph_cases("floyd_warshall"):
        _, before = csgraph.shortest_path(case["A"], method="D", return_predecessors=True)
        expected = np.where(before < 0, np.arange(len(graph))[:, None], before)
        # Where a loop is longer than a trip to the nearest neighbour and back, the trip counts.
        for node in nx.nodes_with_selfloops(graph):
            trips = {v: edge["weight"] * (1 + (v != node)) for v, edge in graph[node].items()}
            expected[node, node] = min(trips, key=trips.get)
        np.testing.assert_array_equal(case["Pi"], expected)
