"""Where `es` meets `agents`, which do not import each other.

`es` loads this only for a policy that needs TF-Agents.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tfops import agents, export, runtime, vocab
from tfops.agents import encoders, networks
from tfops.envs import spaces
from tfops.es import EnvironmentEvaluator, policies

# isort: split
import tensorflow as tf


class AgentStart(policies.RuntimeStart):
    """A TF-Agents policy, or the folder of its export, as the start of `es.evolve`."""

    def __init__(self, policy: Any) -> None:
        if isinstance(policy, str | os.PathLike):
            saved, policy = runtime.load(policy), agents.load_policy(policy)
        else:
            saved = export.to_runtime(policy)
        super().__init__(saved)
        self._agent_policy = policy
        self._variables = agents.network_of(policy).trainable_variables

    def adopt(self, weights: np.ndarray) -> None:
        policies.assign(self._variables, weights)

    def export(self, directory: Path) -> None:
        agents.PolicySaver(self._agent_policy).save(directory)


def export_network(evaluator: EnvironmentEvaluator, weights: np.ndarray, directory: Path) -> None:
    """Saves the policy that ES built for an environment, with the evaluator's quantiles."""
    edges: dict[str, np.ndarray] = {}
    for name, each in evaluator.quantiles.items():
        edges.update(zip(spaces.element_names(name, len(each)), each, strict=True))
    policy = agents.make_policy(
        encoders.specs_of_readings(evaluator.spaces.readings),
        evaluator.spaces.actions,
        edges,
        hidden=evaluator.network.hidden,
        activation="tanh",
        encoding="centred",
        mask=evaluator.mask,
    )
    networks.set_parameters(policy, evaluator.network.exported(weights))
    rows = evaluator.sample(64)
    count = len(next(iter(rows.values())))
    decide = evaluator.network.decider(weights[None], np.zeros(count, int), evaluator.encode)
    trained, built = decide(rows, [*range(count)]), agents.network_of(policy)(rows)[0]
    if not np.allclose(built, trained, 1e-3, 1e-4 * abs(weights).sum()):
        raise RuntimeError("The policy to export does not act as the one that was trained.")
    agents.PolicySaver(policy).save(directory)


def mock_policy() -> Any:
    return agents.make_policy(
        {"edge_count": tf.TensorSpec((), tf.int64, "edge_count")},
        2,
        vocab.fit({"edge_count": np.arange(100)}, num_quantiles=10),
        hidden=(4,),
    )
