"""The shipped gin files train on the real compiler, and their policies decide for it."""

import gin
import pytest

from tests.llvm import policies, programs
from tfops import data
from tfops.llvm import advisors, decisions, recording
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


def test_a_cloned_eviction_policy_repeats_a_simple_teacher(train, tmp_path):
    module, traces = programs.module(programs.CROWDED), str(tmp_path / "traces.tfrecord")
    teacher = advisors.from_policy(policies.evict_first(), decisions.EVICTION)
    taught = recording.record_module(module, teacher, decisions.EVICTION)
    data.write_episodes(traces, [taught.episode] * 10)
    settings = [f"traces = {traces!r}", "export = False"]
    policy = train("eviction_clone", *(f"clone.{setting}" for setting in settings))
    assert decisions.of(policy.description) is decisions.EVICTION
    advisor = advisors.from_policy(policy, decisions.EVICTION)
    learnt = recording.record_module(module, advisor, decisions.EVICTION)
    assert learnt.episode["index_to_evict"].tolist() == taught.episode["index_to_evict"].tolist()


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
