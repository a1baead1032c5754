import os
import subprocess
import sys
from concurrent import futures

import gin
import numpy as np
import pytest

from benchmarks.loopback_cluster import loopback_cluster
from tests.envs import games
from tests.envs.test_network import edges_of
from tfops.envs import CartPoleEnvironment, actors, collector, rows
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Network


def pool(game, num_workers=0, scheduler=None):
    return collector.open_pool(game, num_workers=num_workers, scheduler=scheduler, timeout=120)


def collect(tasks, min_steps=1, num_workers=0, side_by_side=1):
    with pool(games.Scripted, num_workers) as players:
        return collector.Collector(players, 0, tasks).collect(
            None, 1, 10, min_steps, 1, side_by_side
        )


def test_rounds_go_on_until_there_are_enough_steps():
    assert [len(episode) for episode in collect([2], min_steps=41).episodes] == [2] * 30


def test_failed_and_empty_episodes_are_left_out():
    episodes, failures, _ = collect([0, 2, 2, 2, "fail"], min_steps=100, side_by_side=8)
    assert failures > 0 and {len(episode) for episode in episodes} == {2}


@pytest.mark.parametrize("game", ["Pendulum-v1", games.Pick])
def test_an_episode_is_the_same_to_the_last_bit_in_any_company(game):
    with pool(game) as own:
        players = collector.Collector(own, 0)
        spaces = players.spaces
        encoding = "magnitude" if spaces.mask else "centred"
        network = Network.of(spaces.readings, spaces.actions, mask=spaces.mask, encoding=encoding)
        seen = rows.stack([each.observations for each in players.collect(None, 0, 4, 1).episodes])
        weights = np.random.default_rng(0).normal(0, 0.2, network.size)
        policy = nodes.build(network, edges_of(network, seen), weights).to_bytes()
        played = []
        for own.size in 1, 3, 8:
            episodes = players.collect(policy, 1, 8, 1, side_by_side=8).episodes
            played.append([(each.choices.tolist(), each.total) for each in episodes])
        assert played[0] == played[1] == played[2]

        actor = actors.of(policy, width=8)
        actor.prepare()
        together = actor.scores(spaces, [None] * 4, {name: x[:4] for name, x in seen.items()})
        alone = actor.scores(spaces, [None], {name: x[3:4] for name, x in seen.items()})
        assert together[3].tolist() == alone[0].tolist()


class Whereabouts(games.Drift):
    def step(self, action):
        return super().step(action)[0], os.getpid(), True, False, {}


def test_a_helper_plays_half_and_all_that_another_thread_asks_for():
    def played_here():
        episodes = players.collect(None, 0, 8, 1, side_by_side=8).episodes
        return [each.total == os.getpid() for each in episodes]

    with collector.with_helper(pool(Whereabouts), Whereabouts, 120) as helped:
        players = collector.Collector(helped, 0)
        assert played_here() == [True] * 4 + [False] * 4
        with futures.ThreadPoolExecutor(1) as thread:
            assert thread.submit(played_here).result() == [False] * 8


def test_an_environment_that_exists_only_once_gets_no_helper():
    only = games.Drift()
    with pool(lambda: only) as own:
        assert collector.with_helper(own, lambda: only, 120) is own


def test_a_worker_that_dies_costs_only_its_episode():
    episodes, failures, _ = collect([2, 2, 2, 2, 2, "die"], num_workers=1, side_by_side=10)
    assert failures > 0 and failures + len(episodes) == 10


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (["fail"], "10 episodes failed by their first step. OSError: the disk is full"),
        ([1, *["fail"] * 4], "Under 40% .* 3 rounds in a row.*OSError: the disk is full"),
        ([0], "ended before any decision"),
    ],
)
def test_a_run_that_can_get_no_steps_stops_with_the_cause(tasks, message):
    with pytest.raises(RuntimeError, match=message):
        collect(tasks)


def test_local_and_dask_workers_get_the_gin_bindings_and_play_the_same_episodes(request):
    request.addfinalizer(gin.clear_config)
    gin.parse_config("CartPoleEnvironment.skewed = True")
    played = []
    with loopback_cluster(workers=1) as cluster:
        for where in ((0, None), (2, None), (0, cluster.address)):
            with pool(CartPoleEnvironment, *where) as players:
                episodes = collector.Collector(players, 7).collect(None, 1, 4, 200).episodes
            played.append([episode.observations["cart_position"].tolist() for episode in episodes])
    assert played[0] == played[1] == played[2]
    assert played[0][0][0] == pytest.approx(1000, rel=0.2)


def test_workers_need_no_tensorflow():
    code = "import sys, tfops.envs.collector; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
