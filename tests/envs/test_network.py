"""The description of a network, and its NumPy forms."""

from types import SimpleNamespace

import numpy as np
import pytest

from tfops.encodings.magnitude import Magnitude
from tfops.envs.actions import Actions
from tfops.envs.actors import Start
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Network
from tfops.envs.spaces import Reading
from tfops.es.control.population import Population

FLOAT, INT = np.dtype("f4"), np.dtype("i8")
READINGS = {
    "free": Reading((3,), INT, range(2)),
    "jobs": Reading((3, 2), FLOAT),
    "load": Reading((), FLOAT),
    "room": Reading((), INT, range(70)),
    "size": Reading((1, 3), FLOAT),
    "sort": Reading((3,), INT, range(4, 7)),
}


def observations(count=50):
    random = np.random.default_rng(0)
    rows = {
        name: random.choice(each.categories, (count, *each.shape))
        if each.categories
        else random.lognormal(size=(count, *each.shape)).astype("f4")
        for name, each in READINGS.items()
    }
    rows["free"][:, 1] = 1
    return rows


def edges_of(network, rows):
    return {n: np.quantile(x, np.linspace(0, 1, 9)) for n, x in network.entries(rows).items()}


def test_features_with_an_element_or_a_row_for_each_action_are_candidates():
    def candidates(**settings):
        return Network.of(READINGS, Actions(3), **settings).candidates

    assert candidates(mask="free") == ("jobs", "size", "sort")
    assert candidates(mask="free", pooled=["size"]) == ("size",)
    assert candidates() == candidates(mask="free", shared=False) == ()
    with pytest.raises(ValueError, match="needs one discrete action, and a feature with an"):
        Network.of(READINGS, Actions(5), shared=True)


def test_a_scorers_edges_come_from_the_allowed_candidates_column_by_column():
    network = Network.of({n: READINGS[n] for n in ("free", "jobs")}, Actions(3), mask="free")
    rows = {"free": np.array([[1, 0, 1]]), "jobs": np.array([[[1, 2], [0, 0], [5, 6]]])}
    entries = {name: values.tolist() for name, values in network.entries(rows).items()}
    assert entries == {"jobs[:,0]": [1, 5], "jobs[:,1]": [2, 6]}


def test_a_scorer_reads_its_candidate_the_rest_and_the_mean_of_the_allowed():
    readings = {n: READINGS[n] for n in ("free", "load", "size")}
    network = Network.of(readings, Actions(3), [1], activation="relu", encoding="raw", mask="free")
    # relu(size + 10 load + 100 - mean size), doubled.
    policy = nodes.build(network, {}, np.array([1, 10, 100, -1, 0, 2, 0]))
    assert policy({"free": [1, 0, 1], "load": 2, "size": [[1, 50, 5]]}).tolist() == [236, 334, 244]


@pytest.mark.parametrize("shared", [True, False])
def test_a_population_plays_each_episode_with_its_own_weights(shared):
    network = Network.of(READINGS, Actions(3), [5, 4], mask="free", shared=shared)
    rows, members = observations(4), [1, 0, 1, 0]
    edges = edges_of(network, rows)
    weights = np.random.default_rng(1).normal(size=(2, network.size)).astype("f4")
    population = Population(nodes.build(network, edges, weights[0]).to_bytes(), weights)
    population.prepare()
    seats = [SimpleNamespace(start=Start(0, member=member)) for member in members]
    each = np.array([nodes.build(network, edges, one)(rows) for one in weights])
    scores = population.scores(None, seats, rows)
    np.testing.assert_allclose(scores, each[members, range(4)], atol=1e-4)
    live = nodes.build(network, edges, weights[0] * network.live_weights)
    assert not network.live_weights.all() and live(rows).tolist() == each[0].tolist()


def test_absorbed_weights_act_alike_on_readings_in_other_units():
    readings = {n: READINGS[n] for n in ("free", "load", "size")}
    network = Network.of(readings, Actions(3), [4], encoding="raw", mask="free")
    weights, rows = np.random.default_rng(1).normal(size=network.size), observations()
    after = network.absorbed(weights, np.array([2.0, 1]), np.array([3.0, -1]))
    moved = rows | {"size": (rows["size"] - 3) / 2, "load": rows["load"] + 1}
    before = nodes.build(network, {}, weights)(rows)
    np.testing.assert_allclose(nodes.build(network, {}, after)(moved), before, atol=1e-4)


def test_equal_ratios_are_equal_steps_in_the_magnitudes_logarithm():
    rank, log, z = Magnitude(np.array([1.0, 100, 10_000]))(np.array([3.0, 30, 300, 3000])).T
    # The edges' logarithms have a standard deviation of sqrt(2/3) × 2 decades.
    np.testing.assert_allclose(np.diff(log), 1 / (2 * (2 / 3) ** 0.5), atol=1e-3)
    np.testing.assert_allclose(z, (np.array([3, 30, 300, 3000]) - 3367) / 4690.4, atol=1e-4)
    assert (np.diff(rank) > 0).all()


@pytest.mark.parametrize("edges", [[0, 0], [5, 5], [-1e300, 0, 1e300], [0, 1e-320, 1], [-9, -1]])
def test_magnitudes_are_finite_for_any_value(edges):
    values = np.array([-np.inf, -1e308, -1, 0, 1e-320, 7, np.inf, np.nan])
    assert (abs(Magnitude(np.array(edges, float))(values)) < 100).all()
