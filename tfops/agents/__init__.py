"""TF-Agents policies on a FeatureEncoder: build, clone, improve with PPO, and export.

Import this before TensorFlow, so that it can select the legacy Keras that TF-Agents needs.
"""

from tfops.agents import legacy_keras  # noqa: F401

# isort: split
from tfops.agents import gin_names  # noqa: F401
from tfops.agents.cloning import clone
from tfops.agents.encoders import make_encoder
from tfops.agents.environments import AsPyEnvironment
from tfops.agents.loading import load_policy
from tfops.agents.networks import make_policy, network_of
from tfops.agents.policy_saver import PolicySaver
from tfops.agents.ppo import train_ppo
from tfops.agents.results import Result

__all__ = [
    "AsPyEnvironment",
    "PolicySaver",
    "Result",
    "clone",
    "load_policy",
    "make_encoder",
    "make_policy",
    "network_of",
    "train_ppo",
]
