"""The shipped gin files train on the real compiler, and their policies decide for it."""

import gin
import numpy as np
import pytest

from tests.llvm import programs
from tfops import data
from tfops.llvm import advisors, decisions, eviction, recording
from tfops.training import ginconfig

pytestmark = pytest.mark.clang


@pytest.fixture
def train(tmp_path):
    from tfops import export
    from tfops.agents import gin_names

    def run(gin_file, *bindings):
        ginconfig.parse([gin_file], bindings)
        return export.to_runtime(gin_names.train(tmp_path / "run", None).policy)

    yield run
    gin.clear_config()


def test_a_cloned_eviction_policy_shares_a_scorer_and_follows_the_teachers_rule(train, tmp_path):
    module, traces = programs.module(programs.CROWDED), str(tmp_path / "traces.tfrecord")
    taught = recording.record_module(module, eviction.weight_advisor, decisions.EVICTION).episode
    data.write_episodes(traces, [taught] * 20)
    settings = [f"traces = {traces!r}", "export = False"]
    policy = train("eviction_clone", *(f"clone.{setting}" for setting in settings))
    assert decisions.of(policy.description) is decisions.EVICTION
    assert len(policy.description["network"]["selection"]) == 33
    # Among equals the teacher goes by position, which a shared scorer does not see.
    rows = np.arange(len(taught["mask"]))
    ours, theirs = policy(taught).ravel(), taught["index_to_evict"].ravel()
    weights = np.nan_to_num(taught["use_def_density"].reshape(len(rows), -1), nan=np.inf)
    assert (weights[rows, ours] == weights[rows, theirs]).mean() > 0.75
    advisor = advisors.from_policy(policy, decisions.EVICTION)
    assert recording.record_module(module, advisor, decisions.EVICTION).steps > 0


@pytest.mark.parametrize("decision", [decisions.INLINING, decisions.EVICTION], ids=lambda d: d.name)
def test_ppo_gives_a_policy_that_the_compiler_can_use(train, tmp_path, decision):
    source = programs.CALLS + programs.CROWDED
    folder = programs.write_corpus(tmp_path / "corpus", both=source, quiet=programs.NO_CALLS)
    settings = "iterations=1 min_steps=3 episodes_per_round=2 validation_episodes=2 export=False"
    bindings = [f"train_ppo.{setting}" for setting in [*settings.split(), "hidden=[4]"]]
    policy = train(f"{decision.name}_ppo", f"CORPUS = {str(folder)!r}", *bindings)
    assert decisions.of(policy.description) is decision
    advisor = advisors.from_policy(policy, decision)
    assert recording.record_module(programs.module(source), advisor, decision).steps >= 3
