"""The table of tasks: each one's algorithm, its problems and its limits."""

import dataclasses
from collections.abc import Callable

from tfops import arguments
from tfops.clrs import (
    divide_and_conquer,
    dynamic_programming,
    geometry,
    graphs,
    greedy,
    problems,
    searching,
    sorting,
    strings,
)
from tfops.clrs.problems import DENSE, SPARSE, Graphs
from tfops.clrs.trace import Trace


@dataclasses.dataclass(frozen=True)
class Task:
    """A sample of length n holds roughly n ** `growth` numbers, or more."""

    solve: Callable[..., Trace]
    draw: problems.Draw
    min_length: int = 1
    growth: int = 2

    @property
    def name(self) -> str:
        return self.solve.__name__


_ROUTES = Graphs(DENSE, weighted=True, rooted=True)
_DAGS = Graphs(DENSE, directed=True, acyclic=True)

TASKS = {
    task.name: task
    for task in (
        Task(sorting.insertion_sort, problems.keys),
        Task(sorting.bubble_sort, problems.keys, growth=3),
        Task(sorting.heapsort, problems.keys),
        Task(sorting.quicksort, problems.keys, min_length=2),
        Task(searching.minimum, problems.keys),
        Task(searching.binary_search, problems.sorted_keys_and_target, growth=1),
        Task(searching.quickselect, problems.keys),
        Task(divide_and_conquer.find_maximum_subarray_kadane, problems.signed_keys),
        Task(greedy.activity_selector, problems.intervals),
        Task(greedy.task_scheduling, problems.deadlines_and_weights),
        Task(dynamic_programming.matrix_chain_order, problems.keys, min_length=2, growth=3),
        Task(dynamic_programming.lcs_length, problems.two_strings, min_length=2, growth=3),
        Task(dynamic_programming.optimal_bst, problems.search_frequencies, growth=3),
        Task(graphs.dfs, Graphs(DENSE, directed=True)),
        Task(graphs.bfs, Graphs(DENSE, rooted=True)),
        Task(graphs.topological_sort, _DAGS),
        Task(graphs.articulation_points, Graphs(SPARSE)),
        Task(graphs.bridges, Graphs(SPARSE), growth=3),
        Task(
            graphs.strongly_connected_components,
            problems.communities,
            min_length=problems.COMMUNITIES,
            growth=3,
        ),
        Task(graphs.mst_kruskal, Graphs(SPARSE, weighted=True), growth=3),
        Task(graphs.mst_prim, _ROUTES),
        Task(graphs.bellman_ford, _ROUTES),
        Task(graphs.dijkstra, _ROUTES),
        Task(graphs.dag_shortest_paths, dataclasses.replace(_DAGS, weighted=True, rooted=True)),
        Task(graphs.floyd_warshall, Graphs(DENSE, weighted=True), growth=3),
        Task(strings.naive_string_matcher, problems.text_and_pattern, min_length=3),
        Task(strings.kmp_matcher, problems.text_and_pattern, min_length=3),
        Task(geometry.segments_intersect, problems.two_segments, min_length=4, growth=0),
        Task(geometry.graham_scan, problems.points_in_disc, min_length=3),
        Task(geometry.jarvis_march, problems.points_in_disc, min_length=3),
    )
}


def find(name: str) -> Task:
    """The task of that name, or an error that lists them all."""
    if name in TASKS:
        return TASKS[name]
    hint = arguments.nearest(name, TASKS, "Did you mean {}?")
    raise ValueError(f"`name` must be one of {', '.join(sorted(TASKS))}. Received {name!r}.{hint}")
