import copy

import numpy as np
import pytest

from tfops import vocab


def test_it_is_a_mapping_in_name_order_that_cannot_change():
    edges = np.array([1.0, 2.0])
    made = vocab.Vocabulary({"b": edges, "a": [3]})
    edges[0] = 0
    assert (list(made), "c" in made, made.get("c")) == (["a", "b"], False, None)
    assert made["b"].edges.tolist() == [1, 2]
    with pytest.raises(TypeError):
        made["c"] = made["a"]
    with pytest.raises(AttributeError):
        made["a"].count = 1
    with pytest.raises(ValueError, match="read-only"):
        copy.deepcopy(made)["a"].edges[0] = 1


def test_a_misspelt_feature_gets_the_nearest_name():
    with pytest.raises(KeyError, match="no feature 'edge_cuont'. The nearest is 'edge_count'"):
        vocab.Vocabulary({"edge_count": [1], "height": [1]})["edge_cuont"]


@pytest.mark.parametrize("edges", [[], [[1]], [2, 1], [np.nan], [1, np.inf], ["1"], 3])
def test_bad_edges_name_their_feature(edges):
    with pytest.raises(ValueError, match="Feature 'x': `edges` must be"):
        vocab.Vocabulary({"x": edges})
