import json

import pytest

from benchmarks import clrs_digests
from tfops.clrs import samplers, specs, tasks

DM_CLRS = json.loads(clrs_digests.PATH.read_text())


def test_the_thirty_tasks_are_listed_in_the_order_of_dm_clrs():
    assert list(DM_CLRS) == specs.CLRS_30_ALGS
    assert sorted(DM_CLRS) == sorted(tasks.TASKS)
    assert len(DM_CLRS) == 30


@pytest.mark.parametrize("name", specs.CLRS_30_ALGS)
def test_every_probe_has_the_digest_that_dm_clrs_gives(name):
    ours = [clrs_digests.digest(samplers, name, length) for length in clrs_digests.LENGTHS]
    assert ours == DM_CLRS[name]


def test_a_spec_equals_its_plain_strings():
    assert specs.SPECS["bfs"]["s"] == ("input", "node", "mask_one")
    assert {"pointer": 1}[specs.Type.POINTER] == 1
