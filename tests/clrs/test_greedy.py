import numpy as np

from tests.clrs import solved
from tfops.clrs import greedy


def test_selected_activities_are_a_largest_set_without_overlap():
    for case in solved.cases("activity_selector", lengths=(5, 10)):
        start, finish, chosen = case["s"], case["f"], case["selected"] == 1
        overlap = np.triu((start[:, None] < finish) & (start < finish[:, None]), 1)
        sets = solved.subsets(len(start))
        compatible = sets[~((sets @ overlap) & sets).any(axis=1)]
        assert not overlap[np.ix_(chosen, chosen)].any()
        assert chosen.sum() == compatible.sum(axis=1).max()


def test_selected_tasks_are_the_first_on_time_set_when_heavier_tasks_go_first():
    for case in solved.cases("task_scheduling", lengths=(5, 10)):
        order = np.argsort(-case["w"])
        sets = solved.subsets(len(order))
        on_time = sets[(~sets | (sets.cumsum(axis=1) <= case["d"][order])).all(axis=1)]
        assert (case["selected"][order] == 1).tolist() == max(on_time.tolist())


def test_a_task_already_taken_is_not_delayed_for_a_lighter_one():
    trace = greedy.task_scheduling(deadline=np.array([[2, 1]]), weight=np.array([[0.9, 0.5]]))
    assert trace.probes["selected"].tolist() == [[True, False]]
