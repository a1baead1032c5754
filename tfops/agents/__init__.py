"""TF-Agents policies on a FeatureEncoder: build, clone, improve with PPO, and export.

Import this before TensorFlow, so that it can select the legacy Keras that TF-Agents needs.
TensorFlow itself loads on first use, so that PPO can play its first episodes meanwhile.
"""

import importlib
from typing import TYPE_CHECKING

from tfops.agents import legacy_keras  # noqa: F401

# isort: split
from tfops.agents import gin_names  # noqa: F401
from tfops.agents.cloning import clone
from tfops.agents.ppo import train_ppo
from tfops.agents.results import Result

if TYPE_CHECKING:
    from tfops.agents.encoders import make_encoder
    from tfops.agents.environments import AsPyEnvironment
    from tfops.agents.loading import load_policy
    from tfops.agents.networks import make_policy, network_of
    from tfops.agents.policy_saver import PolicySaver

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
_MODULES = {
    "AsPyEnvironment": "environments",
    "PolicySaver": "policy_saver",
    "load_policy": "loading",
    "make_encoder": "encoders",
    "make_policy": "networks",
    "network_of": "networks",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
