import os
import signal
import subprocess
import sys
import threading

import pytest

from tests.es import workers
from tfops import es
from tfops.quiet import silenced_stderr

UNGUARDED_SCRIPT = """
import gin
from tfops import es
from tfops.es import testing

print("once")

@gin.configurable
class Scaler:
    def __init__(self, by=1):
        self.by = by

    def compile(self, policy, modules):
        return self.by * modules[0]

gin.parse_config('''
import tfops.es.testing
Scaler.by = 3
ESWorker.delta = 2.01
far/ESWorker.delta = 50.01
''')
for factory in Scaler, gin.get_configurable("far/ESWorker"):
    with es.LocalPool(factory, 1) as pool:
        print(pool.map("compile", [(b"w", [7])])[0])
"""


def test_a_plain_script_can_define_and_configure_its_worker(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    run = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert run.stdout.splitlines() == ["once", repr(es.Outcome(21)), repr(es.Outcome(50.0))]
    assert run.stderr == ""


def test_a_slow_call_holds_up_only_its_own_worker(tmp_path):
    jobs = [(tmp_path, "slow", ["c"]), *((tmp_path, name, []) for name in "abc")]
    with es.LocalPool(workers.Probe, 2) as pool:
        slow, *quick = (outcome.value for outcome in pool.map("meet", jobs))
    assert len(set(quick)) == 1 and slow not in quick


def test_a_worker_killed_between_calls_costs_no_call():
    with es.LocalPool(workers.Probe, 1) as pool:
        pid = pool.map("run", [(os.getpid,)])[0].value
        os.kill(pid, signal.SIGKILL)
        workers.wait_for(lambda: workers.ended([pid]))
        assert pool.map("count", [(), ()]) == [es.Outcome(1), es.Outcome(2)]


def test_an_interrupt_ends_the_calls_in_progress(tmp_path):
    def jobs():
        yield tmp_path / "pids", "hang"
        workers.pids_in(tmp_path / "pids")
        raise KeyboardInterrupt

    with es.LocalPool(workers.Probe, 1) as pool:
        with pytest.raises(KeyboardInterrupt):
            pool.map("start_child", jobs())
        workers.wait_for(lambda: workers.ended(workers.pids_in(tmp_path / "pids")))


def test_a_worker_is_told_to_close(tmp_path):
    class Tidy:
        def close(self):
            (tmp_path / "closed").touch()

    with es.LocalPool(Tidy, 1) as pool:
        pool.map("__repr__", [()])
        assert not (tmp_path / "closed").exists()
    assert (tmp_path / "closed").exists()


def test_a_worker_that_cannot_start_says_why():
    with es.LocalPool(lambda: open("/no/such/corpus"), 1) as pool:  # noqa: SIM115
        [outcome] = pool.map("read", [()])
    assert "could not start" in outcome.error and "/no/such/corpus" in outcome.error


def test_wrong_arguments_are_refused_at_once():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent to another process"):
        es.LocalPool(lambda: lock)
    with pytest.raises(ValueError, match="needs a worker class"):
        es.LocalPool(workers.Probe())
    with pytest.raises(ValueError, match="`num_workers` .* Received 0"):
        es.LocalPool(workers.Probe, 0)
    with pytest.raises(ValueError, match="`timeout` .* Received -1"):
        es.LocalPool(workers.Probe, timeout=-1)


def test_a_worker_that_starts_while_errors_are_silenced_is_heard_later(capfd):
    with es.LocalPool(lambda: os, 1) as pool:
        with silenced_stderr():
            pool.map("getpid", [()])
        pool.map("write", [(2, b"it may hang")])
    assert "it may hang" in capfd.readouterr().err
