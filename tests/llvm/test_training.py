"""The shipped gin files train on the real compiler, and their policies decide for it."""

import gin
import numpy as np
import pytest

from tests.llvm import programs
from tfops import data, ginconfig
from tfops.llvm import advisors, channel, recording

pytestmark = pytest.mark.clang


@pytest.fixture
def train(tmp_path):
    from tfops import agents, export  # noqa: F401
    from tfops.cli import train as command

    def run(gin_file, *bindings):
        ginconfig.parse([gin_file], bindings)
        return export.to_runtime(command.train(tmp_path / "run", None).policy)

    yield run
    gin.clear_config()


def test_a_cloned_eviction_policy_mostly_follows_its_teacher(train, tmp_path):
    module, traces = programs.module(programs.CROWDED), str(tmp_path / "traces.tfrecord")
    taught = recording.record_module(module, None, channel.EVICTION)
    data.write_episodes(traces, [taught.episode] * 10)
    policy = train(
        "eviction_clone", f"clone.traces = {traces!r}", "clone.export = False", "clone.epochs = 30"
    )
    assert advisors.decision_of(policy) is channel.EVICTION
    advisor = advisors.from_policy(policy, channel.EVICTION)
    learnt = recording.record_module(module, advisor, channel.EVICTION)
    assert learnt.steps > 0
    actions = taught.episode["index_to_evict"]
    commonest = (actions == np.bincount(actions).argmax()).mean()
    assert (policy(taught.episode) == actions).mean() > commonest + 0.1


@pytest.mark.parametrize("decision", [channel.INLINING, channel.EVICTION], ids=lambda d: d.name)
def test_ppo_gives_a_policy_that_the_compiler_can_use(train, tmp_path, decision):
    source = programs.CALLS + programs.CROWDED
    folder = programs.write_corpus(tmp_path / "corpus", both=source, quiet=programs.NO_CALLS)
    settings = "iterations=1 min_steps=3 episodes_per_round=2 validation_episodes=2 export=False"
    bindings = [f"train_ppo.{setting}" for setting in [*settings.split(), "hidden=[4]"]]
    policy = train(f"{decision.name}_ppo", f"CORPUS = {str(folder)!r}", *bindings)
    assert advisors.decision_of(policy) is decision
    advisor = advisors.from_policy(policy, decision)
    assert recording.record_module(programs.module(source), advisor, decision).steps >= 3
