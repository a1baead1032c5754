import os
import time

import pytest

from tfops import workers


def test_a_dead_process_is_an_error_that_does_not_wait_for_the_others():
    jobs = [workers.Job("a.csv", os._exit, (1,)), workers.Job("b.csv", time.sleep, (3600,))]
    with pytest.raises(RuntimeError, match="did not finish a.csv. The worker died"):
        list(workers.in_order(jobs, workers=2))


def test_an_error_in_a_process_does_not_wait_for_the_others():
    jobs = [workers.Job("a.csv", int, ("word",)), workers.Job("b.csv", time.sleep, (3600,))]
    with pytest.raises(ValueError, match="word"):
        list(workers.in_order(jobs, workers=2))


def test_no_workers_means_this_process():
    closed = []

    class Worker:
        pid = staticmethod(os.getpid)

        def close(self):
            closed.append(True)

    with workers.open_pool(Worker, 0) as pool:
        here, wrong = pool.imap("pid", [(), (1,)])
        pool.close()
    assert here.value == os.getpid() and wrong.error.startswith("TypeError") and closed == [True]


def test_local_workers_beside_a_cluster_are_said_to_be_ignored(cluster):
    with pytest.warns(UserWarning, match="`num_workers` is ignored"):
        workers.open_pool(dict, 3, cluster.address).close()
