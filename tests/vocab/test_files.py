import socket

import numpy as np
import pytest

from tests.vocab.ranks import rank_error
from tfops import data, vocab
from tfops.workers import jobs


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Three traces, and the columns in them."""
    folder, random = tmp_path_factory.mktemp("shards"), np.random.default_rng(0)
    columns = {"n": random.zipf(2, 150_000), "x": random.normal(size=150_000).astype(np.float32)}
    for index in range(3):
        episode = {name: np.split(column, 3)[index] for name, column in columns.items()}
        data.write_episodes(folder / f"{index}.tfrecord", [episode])
    return folder, columns


@pytest.fixture(scope="module")
def on_processes(shards):
    return vocab.fit_files(shards[0], workers=2)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as running:
        yield running.scheduler_address


def test_processes_give_exact_counts_and_the_stated_error(shards, on_processes):
    columns = shards[1]
    assert on_processes["n"] == vocab.fit(columns)["n"]
    assert rank_error(columns["x"], on_processes["x"].edges) <= 0.001


def test_a_cluster_gives_what_processes_give(shards, on_processes, cluster, monkeypatch):
    monkeypatch.chdir(shards[0])
    rows = []
    assert vocab.fit_files("*.tfrecord", dask=cluster, progress=rows.append) == on_processes
    assert rows == [50_000, 100_000, 150_000]


def test_shards_share_one_set_of_columns_and_notices(tmp_path, cluster):
    (tmp_path / "a.csv").write_text("x,y,city\n1,5,Oslo\n2,6,Lima\n")
    (tmp_path / "b.csv").write_text("x,y,city\n3,,Rome\n4,,Pune\n")
    notices = []
    spread = vocab.fit_files(tmp_path, dask=cluster, notice=notices.append)
    assert (list(spread), spread["y"].count, spread["y"].missing) == (["x", "y"], 2, 2)
    assert len(notices) == 1 and "'city'" in notices[0]

    (tmp_path / "b.csv").write_text("x,city\n3,Rome\n")
    with pytest.raises(ValueError, match="b.csv has no column 'y'"):
        vocab.fit_files(tmp_path, dask=cluster, notice=notices.append)


def test_a_column_with_no_finite_value_is_skipped_unless_it_was_chosen(tmp_path):
    path = tmp_path / "t.tfrecord"
    data.write_episodes(path, [{"x": np.ones(2), "void": np.full(2, np.nan)}])
    with pytest.warns(UserWarning, match="Skipped column 'void'"):
        assert list(vocab.fit_files(path)) == ["x"]
    with pytest.raises(ValueError, match="'void' needs at least one finite value"):
        vocab.fit_files(path, columns=["x", "void"])
    with pytest.raises(ValueError, match="Received none in .*t.tfrecord"):
        vocab.fit_files(path, exclude=["x"])


def test_an_address_with_no_scheduler_is_named(shards, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(jobs, "_CONNECT_SECONDS", 0.3)
    # Bound but not listening, so the port is ours and refuses connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answers at {address}"):
            vocab.fit_files(shards[0], dask=address)
