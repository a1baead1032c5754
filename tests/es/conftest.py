import gin
import pytest


@pytest.fixture(autouse=True)
def no_gin_bindings():
    gin.clear_config()
    yield
    gin.clear_config()


@pytest.fixture(scope="session")
def cluster():
    from benchmarks.loopback_cluster import loopback_cluster

    with loopback_cluster(workers=2) as started:
        yield started
