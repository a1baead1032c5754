import concurrent.futures
import os
import signal
import socket

import psutil
import pytest

from benchmarks.loopback_cluster import loopback_cluster
from tests.es import workers
from tfops import es


def test_both_dask_workers_are_used_and_nothing_listens_beyond_loopback(cluster, tmp_path):
    with es.DaskPool(workers.Probe, cluster.address) as pool:
        found = pool.map("meet", [(tmp_path, "a", ["b"]), (tmp_path, "b", ["a"])])
        nannies = {psutil.Process(outcome.value).parent().ppid() for outcome in found}
        assert nannies == set(cluster.worker_pids)
        started = [psutil.Process(pid) for pid in (cluster.scheduler_pid, *cluster.worker_pids)]
        started += [child for process in started for child in process.children(recursive=True)]
        sockets = [each for process in started for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_call_outlives_its_dask_worker(cluster, tmp_path):
    def first_time_kill_dask_worker():
        if not (tmp_path / "pid").exists():
            (tmp_path / "pid").write_text(str(os.getpid()))
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        return "again"

    import distributed

    with es.DaskPool(workers.Probe, cluster.address) as pool:
        assert pool.map("run", [(first_time_kill_dask_worker,)]) == [es.Outcome("again")]
        workers.wait_for(lambda: workers.ended(workers.pids_in(tmp_path / "pid")))
        with distributed.Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        # The nanny's new Dask worker joined after the pool began.
        found = pool.map("meet", [(tmp_path, "a", ["b"]), (tmp_path, "b", ["a"])])
        assert [outcome.error for outcome in found] == [None, None]


def test_a_cluster_with_no_workers_or_a_lost_scheduler_is_an_error():
    with loopback_cluster(workers=0) as empty, es.DaskPool(workers.Probe, empty.address) as pool:
        pool.patience = 0.1
        with pytest.raises(RuntimeError, match="has had no workers"):
            pool.map("count", [()])
        pool.patience = 120
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(pool.map, "count", [()])
            os.kill(empty.scheduler_pid, signal.SIGKILL)
            with pytest.raises(ConnectionError, match=empty.address):
                waiting.result(100)


def test_an_address_with_no_scheduler_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answers at {address}"):
            es.DaskPool(workers.Probe, address, patience=0.2)
