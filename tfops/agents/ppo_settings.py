"""The arguments of `train_ppo`, whose docstring describes them, and their defaults."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfops import arguments
from tfops.agents import results
from tfops.envs import making, naming
from tfops.envs.policies import columns
from tfops.envs.policies import network as descriptions
from tfops.outputs import atomic

if TYPE_CHECKING:
    from tfops.agents.networks import Ops, OwnNetwork

# What None stands for. These suit one choice among a few named features.
PLAIN: dict[str, object] = {
    "num_quantiles": 1000,
    "refit": False,
    "encoding": "quantile",
    "hidden": (64, 32),
    "activation": "relu",
    "side_by_side": 1,
    "epochs": 10,
    "validate_every": 2,
}
# For Gymnasium's spaces. Tuned on CartPole, Acrobot, Pendulum and Hopper.
CONTROL: dict[str, object] = {
    "refit": True,
    "encoding": "centred",
    "hidden": (64, 64),
    "activation": "tanh",
    "side_by_side": 8,
    "anneal_steps": 50_000,
    "validate_every": None,
}
# For a shared scorer, which runs once for each candidate. Tuned on the examples' two tasks.
CANDIDATES: dict[str, object] = {
    "encoding": "magnitude",
    "hidden": (32, 32),
    "activation": "relu",
    "epochs": 4,
}
# These describe the policy, so `initial_policy` overrides them and a teacher's clone takes them.
OF_THE_POLICY = (
    *("vocab", "ops", "num_quantiles", "encoding", "hidden", "activation", "pooled", "network"),
)


def _unguarded(default: object = None) -> Any:
    """A field that a resume may change, or that a fingerprint of the starting policy guards."""
    return dataclasses.field(default=default, metadata={"unguarded": True})


@dataclasses.dataclass(frozen=True)
class Settings:
    environment_fn: making.Source = dataclasses.field(metadata={"unguarded": True})
    out: atomic.StrPath = dataclasses.field(metadata={"unguarded": True})
    _: dataclasses.KW_ONLY
    iterations: int | None = _unguarded()
    environment_steps: int | None = _unguarded()
    target_return: float | None = _unguarded()
    minutes: float | None = _unguarded()
    initial_policy: atomic.StrPath | None = _unguarded()
    teacher: Callable[..., object] | str | None = None
    mask: str | bool | None = None
    action_name: str | None = _unguarded()
    vocab: columns.Edges | atomic.StrPath | None = _unguarded()
    num_quantiles: int | None = None
    pooled: bool | Sequence[str] | None = None
    refit: bool | None = None
    encoding: str | None = None
    ops: "Ops | None" = _unguarded()
    network: "str | OwnNetwork | None" = None
    hidden: Sequence[int] | None = None
    activation: str | None = None
    episodes_per_round: int = 8
    side_by_side: int | None = None
    min_steps: int = 2048
    max_episode_steps: int = 100_000
    epochs: int | None = None
    batch_size: int = 256
    learning_rate: float = 1e-3
    anneal_steps: float | None = None
    discount: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    entropy: float = 0.0
    validation_episodes: int | None = None
    validate_every: int | None = None
    tasks: Sequence[object] | None = None
    validation_tasks: Sequence[object] | None = None
    num_workers: int | None = _unguarded()
    scheduler: str | None = _unguarded()
    timeout: float | None = _unguarded(600.0)
    seed: int = 0
    export: bool = _unguarded(True)
    progress: results.Progress | None = _unguarded()
    start_tensorflow: Callable[[], None] | None = _unguarded()

    def __post_init__(self) -> None:
        if self.hidden is not None:
            object.__setattr__(self, "hidden", arguments.widths(self.hidden))
        counts = "episodes_per_round", "side_by_side", "epochs", "max_episode_steps", "batch_size"
        arguments.require_counts(1, **self.given(*counts, "validation_episodes", "validate_every"))
        arguments.require_counts(0, **self.given("iterations", "min_steps", "seed", "num_workers"))
        arguments.require_positive("learning_rate", self.learning_rate)
        arguments.require_positive("clip", self.clip)
        arguments.require_between("discount", self.discount, 0, 1)
        arguments.require_between("gae_lambda", self.gae_lambda, 0, 1)
        arguments.require_between("entropy", self.entropy, 0)
        if self.target_return is not None:
            arguments.require_between("target_return", self.target_return)
        if self.anneal_steps is not None:
            arguments.require_between("anneal_steps", self.anneal_steps, 1)
        if self.activation is not None:
            arguments.require_choice("activation", self.activation, descriptions.ACTIVATIONS)
        if self.encoding is not None:
            arguments.require_choice("encoding", self.encoding, columns.ENCODINGS)
        descriptions.is_shared(self.network)
        if self.teacher is not None and self.initial_policy is not None:
            raise ValueError("A run starts from `teacher` or from `initial_policy`. Received both.")

    @property
    def start(self) -> Path | None:
        """The export that the run starts from, if there is one."""
        if self.teacher is not None:
            return Path(self.out, results.CLONE, results.POLICY)
        return None if self.initial_policy is None else Path(self.initial_policy)

    @property
    def is_command(self) -> bool:
        """Whether `tfops train` runs this, and so the process is no script's."""
        return self.start_tensorflow is not None

    @property
    def width(self) -> int:
        return self.side_by_side or 1

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the named settings that are not None."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def over(self, defaults: Mapping[str, Any]) -> "Settings":
        """These settings, with `defaults` in place of None."""
        unset = [name for name in self._guarded() if getattr(self, name) is None]
        return dataclasses.replace(self, **{n: defaults[n] for n in unset if n in defaults})

    def _guarded(self) -> list[str]:
        return [each.name for each in dataclasses.fields(self) if not each.metadata]

    def stored(self) -> dict[str, object]:
        """What a resume must leave as it was, in JSON's types."""
        named = {name: getattr(self, name) for name in self._guarded()}
        for name in ("tasks", "validation_tasks"):
            if (tasks := named.pop(name)) is not None:
                named[name] = len(tasks)
        return {name: naming.spell(x) if callable(x) else x for name, x in named.items()}

    def warn_of_ignored(self) -> None:
        def beside(cause: str, names: Sequence[str], reason: str) -> None:
            if getattr(self, cause) is not None:
                arguments.warn_ignored(reason, **dict.fromkeys(self.given(*names), True))

        beside(
            "initial_policy", OF_THE_POLICY, "`initial_policy` brings its own encoder and network"
        )
        if self.initial_policy is None:
            beside("vocab", ["num_quantiles"], "`vocab` has its edges already")
        beside("validation_tasks", ["validation_episodes"], "each validation task is played once")
