import numpy as np
import pytest

from tests.llvm import policies
from tfops import encodings as columns
from tfops.llvm.optimize import start

LAYERS = [(np.ones((2, 3)), np.zeros(3)), (np.ones((3, 2)), np.zeros(2))]


def load(tmp_path, definitions, names):
    policies.network(definitions, LAYERS).save(tmp_path / "policy")
    return start.load(str(tmp_path / "policy"), tmp_path, names, resumed=False)


def test_a_policy_gives_its_edges_and_widths(tmp_path):
    found = load(tmp_path, {"x": columns.Piecewise(np.array([0.0, 2, 9]))}, ["x"])
    assert (found.edges["x"].tolist(), found.hidden) == ([0, 2, 9], (3,))


@pytest.mark.parametrize(
    "names, message", [(["x", "z"], r"features \['y', 'z'\]"), (["x", "y"], "piecewise encoding")]
)
def test_a_policy_that_cannot_be_refined_says_why_and_is_not_kept(tmp_path, names, message):
    with pytest.raises(ValueError, match=f"{message}.*Learning.start = None"):
        load(tmp_path, {"x": columns.Raw(), "y": columns.Raw()}, names)
    assert not (tmp_path / "start").exists()
