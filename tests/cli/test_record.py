import json

import numpy as np
import pytest
from click.testing import CliRunner

from tests.llvm import policies, programs
from tfops import data
from tfops.cli.main import main

pytestmark = pytest.mark.clang


@pytest.fixture
def record(tmp_path):
    sources = {"calls": programs.CALLS, "quiet": programs.NO_CALLS, "crowded": programs.CROWDED}
    folder = programs.write_corpus(tmp_path / "corpus", **sources)
    command = ["record", str(folder), "--out", str(tmp_path / "traces")]
    return lambda *options: CliRunner().invoke(main, [*command, *options])


def episodes(tmp_path):
    return list(data.episodes(tmp_path / "traces/traces.tfrecord.gz"))


def test_the_default_is_recorded_with_no_reward(record, tmp_path):
    result = json.loads(record("--json").stdout)
    assert (result["modules"], result["decisions"]) == (3, 3)
    (episode,) = episodes(tmp_path)
    assert len(episode) == 38 + 3
    assert (
        episode["inlining_decision"].tolist() == episode["inlining_default"].tolist() == [1, 0, 0]
    )
    assert episode["reward"].tolist() == [0, 0, 0]


def test_a_policy_is_recorded_with_its_reward_at_every_step(record, tmp_path):
    never = policies.saved(policies.inline_if_above("callee_users", 99), tmp_path / "policy")
    result = json.loads(record("--policy", never, "--json").stdout)
    (episode,) = episodes(tmp_path)
    assert episode["inlining_decision"].tolist() == [0, 0, 0]
    assert result["policy_bytes"] > result["baseline_bytes"]
    assert episode["reward"].tolist() == [episode["reward"][0]] * 3 and episode["reward"][0] < 0
    assert (
        "decides inlining, not eviction" in record("--policy", never, "--decision=eviction").stderr
    )


def test_eviction_traces_hold_vectors_and_obey_the_mask(record, tmp_path):
    assert record("--decision", "eviction").exit_code == 0
    episode = episodes(tmp_path)[-1]
    steps = len(episode["reward"])
    assert (episode["mask"].shape, episode["progress"].shape) == ((steps, 33), (steps,))
    assert episode["mask"][np.arange(steps), episode["index_to_evict"]].all()


def test_a_broken_module_is_named_and_the_rest_are_kept(record, tmp_path):
    (tmp_path / "corpus/quiet.bc").write_bytes(b"BC\xc0\xde cut")
    result = record()
    assert result.exit_code == 0 and "Skipped: Clang failed on quiet" in result.stderr
    assert len(episodes(tmp_path)) == 1


def test_a_run_with_no_decisions_keeps_the_earlier_traces(record, tmp_path):
    record()
    programs.write_corpus(tmp_path / "corpus", quiet=programs.NO_CALLS)
    result = record()
    assert result.exit_code == 1 and "Was it built with -Oz?" in result.stderr
    assert len(episodes(tmp_path)) == 1
