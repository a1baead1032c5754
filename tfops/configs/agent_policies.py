"""Where `es` meets `agents`, which do not import each other.

`es` offers both of these under released names, which `tfops.aliases` leads here.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tfops import agents, export, runtime, vocab
from tfops.es import policies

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


def mock_policy() -> Any:
    return agents.make_policy(
        {"edge_count": tf.TensorSpec((), tf.int64, "edge_count")},
        2,
        vocab.fit({"edge_count": np.arange(100)}, num_quantiles=10),
        hidden=(4,),
    )
