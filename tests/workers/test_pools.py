"""What must hold for local workers and on a Dask cluster alike."""

import functools
import os
import subprocess
import sys
import threading

import gin
import pytest

from tests.es import workers
from tfops import es
from tfops.es import testing

SCRIPT = """
import sys
from tests.es import workers
from tfops import es
address, file = sys.argv[1:]
pool = es.DaskPool(workers.Probe, address) if address else es.LocalPool(workers.Probe, 1)
pool.map("start_child", [(file, "hang in native code")])
"""


@pytest.fixture(params=["local", "dask"])
def address(request):
    return request.getfixturevalue("cluster").address if request.param == "dask" else ""


@pytest.fixture
def new_pool(address):
    if address:
        return functools.partial(es.DaskPool, address=address)
    return functools.partial(es.LocalPool, num_workers=2)


def test_workers_keep_state_and_get_the_bindings(new_pool):
    gin.parse_config("ESWorker.delta = 2.0")
    with new_pool(testing.ESWorker) as pool:
        sizes = [pool.map("compile", [(b"w", [1])])[0].value for _ in range(5)]
        assert pool.map("compile", []) == []
    # One of two workers must have had three of the five calls.
    assert {2 - 0.01, 4 - 0.01, 6 - 0.01} <= set(sizes)


def test_a_failed_call_fails_alone(new_pool):
    jobs = [(abs, -1), (int, "x"), (sys.exit, 3), (lambda: threading.Lock(),), (abs, -5)]
    with new_pool(workers.Probe) as pool:
        outcomes = pool.map("run", jobs)
        assert "no attribute 'missing'" in pool.map("missing", [()])[0].error
        assert pool.map("loaded", [("tensorflow",)]) == [es.Outcome(False)]
    assert [outcome.value for outcome in outcomes] == [1, None, None, None, 5]
    kinds = [outcome.error and outcome.error.split(":")[0] for outcome in outcomes]
    assert kinds == [None, "ValueError", "SystemExit", "TypeError", None]


@pytest.mark.parametrize(
    ("fault", "own_session", "timeout", "error"),
    [("die", False, None, "died"), ("hang", True, 2, "time limit of 2 s")],
)
def test_a_lost_worker_takes_its_children_and_is_replaced(
    new_pool, tmp_path, fault, own_session, timeout, error
):
    with new_pool(workers.Probe, timeout=timeout) as pool:
        [outcome] = pool.map("start_child", [(tmp_path / "pids", fault, own_session)])
        assert error in outcome.error
        workers.wait_for(lambda: workers.ended(workers.pids_in(tmp_path / "pids")))
        assert pool.map("run", [(abs, -1)] * 2) == [es.Outcome(1)] * 2


def test_closing_ends_workers_and_their_children(new_pool, tmp_path):
    with new_pool(workers.Probe) as pool:
        pool.map("start_child", [(tmp_path / "pids", "return")])
        pids = workers.pids_in(tmp_path / "pids")
        assert not any(workers.ended([pid]) for pid in pids)
    workers.wait_for(lambda: workers.ended(pids))


def test_workers_end_when_the_trainer_is_killed(address, tmp_path, pytestconfig):
    command = [sys.executable, "-c", SCRIPT, address, tmp_path / "pids"]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.DEVNULL) as trainer:
        try:
            pids = workers.pids_in(tmp_path / "pids")
        finally:
            trainer.kill()
    assert os.getpid() not in pids
    workers.wait_for(lambda: workers.ended(pids))


def test_imap_keeps_the_order_and_runs_only_a_little_ahead(new_pool):
    jobs = iter([(abs, -i) for i in range(9)])
    with new_pool(workers.Probe) as pool:
        outcomes = pool.imap("run", jobs)
        assert next(outcomes).value == 0
        assert next(jobs) == (abs, -4)
        assert [outcome.value for outcome in outcomes] == [1, 2, 3, 5, 6, 7, 8]
