"""What the options and gin bindings of `tfops optimize` set."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import gin

from tfops.arguments import require_count, require_positive
from tfops.llvm import channel

if TYPE_CHECKING:
    from tfops.llvm.optimize.methods import Method

_DEFAULT_MINUTES = 10.0


@gin.configurable(module="tfops.llvm")
@dataclasses.dataclass(frozen=True)
class Learning:
    """How the network is built and fitted.

    Attributes:
        start: "shipped" or an export's folder, to refine that policy with its own encoding and
            widths. With None, a new network starts as a clone of clang.
        encoding: "piecewise", "quantile", "zscore" or "raw".
        hidden: Widths of the hidden layers. Wider ones slow every build down.
        steps: Of AdamW in each round, from the same first weights or from those being refined.
        weight_decay: Lower values fit the corpus at hand, and higher ones carry over to others.
        most_bytes: No label weighs more than this. A low cap hides the rare, costly mistakes.
        anchor: The weight of unlabelled choices, beside 1 for all labels.
        ageing: A label's weight is multiplied by this each round, since the policy has moved on.
        jitter: The spread of a random factor on the module's size, which would otherwise
            identify the module.
    """

    encoding: str = "piecewise"
    hidden: Sequence[int] = (64, 32)
    steps: int = 6000
    learning_rate: float = 3e-3
    weight_decay: float = 3.0
    most_bytes: float = 2000.0
    anchor: float = 0.1
    ageing: float = 0.9
    jitter: float = 0.5
    start: str | None = None


@gin.configurable("optimize", module="tfops.llvm")
@dataclasses.dataclass
class Job:
    """The settings of a run. The manual's page on inlining explains those that are options.

    Attributes:
        method: By default `Flips()`.
        learning: By default `Learning()`, which refines the shipped policy if nothing is held out.
        minutes: The time for the run, over all resumes. It is 10 unless `rounds` is given.
        modules_per_round: The most that a round trains on, and the most that validate.
        timeout: Seconds for one compile.
    """

    method: "Method | None" = None
    learning: Learning | None = None
    minutes: float | None = None
    rounds: int | None = None
    projects: bool = False
    validate: Sequence[str] = ()
    link: str | None = None
    modules_per_round: int = 256
    seed: int = 0
    num_workers: int | None = None
    scheduler: str | None = None
    timeout: float = channel.DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        if self.minutes is not None:
            require_positive("minutes", self.minutes)
        elif self.rounds is None:
            self.minutes = _DEFAULT_MINUTES
        require_count("rounds", self.rounds or 0, least=0)
        require_count("modules_per_round", self.modules_per_round)
        require_count("seed", self.seed, least=0)
        if isinstance(self.validate, str):
            self.validate = [self.validate]
        method = self.method
        if method is not None and (isinstance(method, type) or not hasattr(method, "improve")):
            raise ValueError(
                f"`method` must be @Flips(), @Evolution() or @PPO(). Received {method!r}."
            )
