"""The settings that decide the result of a PPO run, and their defaults."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfops.agents import encoders, networks
from tfops.envs.actions import Actions
from tfops.envs.spaces import Spaces
from tfops.formats import arguments


@dataclasses.dataclass(frozen=True)
class Settings:
    """`train_ppo` describes the fields. The defaults suit one choice among a few named features."""

    mask: str | None = None
    num_quantiles: int = 1000
    encoding: str = "quantile"
    hidden: tuple[int, ...] = (64, 32)
    episodes_per_round: int = 8
    side_by_side: int = 1
    min_steps: int = 2048
    max_episode_steps: int = 100_000
    epochs: int = 10
    batch_size: int = 256
    learning_rate: float = 1e-3
    discount: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    entropy: float = 0.0
    validation_episodes: int = 20
    validate_every: int | None = 2
    seed: int = 0
    activation: str = "relu"
    refit: bool = False
    anneal_steps: float | None = None
    pooled: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", arguments.widths(self.hidden))
        arguments.require_counts(0, **self.pick("min_steps", "seed"))
        arguments.require_counts(1, **self.pick("episodes_per_round", "side_by_side", "epochs"))
        arguments.require_counts(1, **self.pick("max_episode_steps", "batch_size"))
        arguments.require_count("validation_episodes", self.validation_episodes)
        if self.validate_every is not None:
            arguments.require_count("validate_every", self.validate_every)
        arguments.require_positive("learning_rate", self.learning_rate)
        if self.anneal_steps is not None:
            arguments.require_between("anneal_steps", self.anneal_steps, 1)
        arguments.require_positive("clip", self.clip)
        arguments.require_between("discount", self.discount, 0, 1)
        arguments.require_between("gae_lambda", self.gae_lambda, 0, 1)
        arguments.require_between("entropy", self.entropy, 0)
        arguments.require_choice("activation", self.activation, networks.ACTIVATIONS)
        encoders.check_encoding(self.encoding)

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


# What the checkpoints of release 0.1 do not name, and the values that their runs had.
UNNAMED = {"activation": "relu", "refit": False, "pooled": True, "anneal_steps": None}
# Tuned on CartPole, Acrobot, Pendulum and Hopper; docs/control.md has the method.
CONTROL: dict[str, Any] = {
    "encoding": "centred",
    "hidden": (64, 64),
    "activation": "tanh",
    "refit": True,
    "side_by_side": 8,
    "anneal_steps": 50_000,
    "validation_episodes": 32,
    "validate_every": None,
}


def is_control(spaces: Spaces) -> bool:
    """Whether an environment has Gymnasium's spaces, or an action that is not one choice."""
    return bool(spaces.readings) or not isinstance(spaces.actions, Actions)


def resolve(given: Mapping[str, Any], control: bool, fixed_edges: bool) -> Settings:
    """The given settings over the defaults. Piecewise bins change in number, so they stay put."""
    piecewise = given.get("encoding") == "piecewise"
    reason = "the edges of a `vocab`, of an `initial_policy` and of piecewise bins stay as they are"
    fixed = {"refit": False} if fixed_edges or piecewise else {}
    arguments.warn_ignored(reason, refit=fixed and given.get("refit"))
    return Settings(**{**(CONTROL if control else {}), **given, **fixed})
