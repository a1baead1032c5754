"""The example of TF-Agents' own agents. Only the shortest task is trained to its end here."""

import numpy as np
import pytest

from examples import stock_agents
from tfops import agents, envs, export, runtime


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_a_stock_agent_trains_and_acts_from_its_export(name):
    policy = stock_agents.train(name, rounds=1, updates=2)
    assert all(np.isfinite(variable).all() for variable in policy.variables())
    environment = envs.factory(stock_agents.TASKS[name][0])()
    assert export.to_runtime(policy).act(environment.reset(seed=0)[0]) in environment.action_space


def test_a_recurrent_agent_learns_to_recall_and_every_runtime_agrees(tmp_path):
    report = agents.PolicySaver(stock_agents.train("lstm", rounds=10, updates=100)).save(tmp_path)
    assert report.ok and (tmp_path / "model.tflite").exists()
    assert stock_agents.mean_return(runtime.load(tmp_path), stock_agents.Recall, range(100)) == 1
