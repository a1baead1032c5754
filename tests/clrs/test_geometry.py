import numpy as np
import pytest
from scipy import spatial

from tests.clrs import solved
from tfops.clrs import geometry


def test_segments_meet_where_their_lines_cross_within_both():
    answers = []
    for case in solved.cases("segments_intersect", count=50):
        a, b, c, d = np.column_stack([case["x"], case["y"]])
        along = np.linalg.solve(np.column_stack([b - a, c - d]), c - a)
        assert case["intersect"] == ((along >= 0) & (along <= 1)).all()
        answers.append(case["intersect"])
    assert 0.4 < np.mean(answers) < 0.6


def test_segments_on_one_line_meet_only_if_they_touch():
    x = np.array([[0.0, 1, 1, 2], [0, 1, 2, 3]])
    assert geometry.segments_intersect(x, x).probes["intersect"].tolist() == [True, False]


@pytest.mark.parametrize("name", ["graham_scan", "jarvis_march"])
def test_hull_agrees_with_qhull(name):
    for case in solved.cases(name):
        hull = spatial.ConvexHull(np.column_stack([case["x"], case["y"]]))
        assert np.flatnonzero(case["in_hull"]).tolist() == sorted(hull.vertices)
