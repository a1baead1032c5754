"""Fits a policy's network to priced decisions.

Each label is a classification example weighted by the bytes at stake, so the network inlines
where the expected cost is below 0. Unlabelled states pull it towards clang's own choice, or that
of the policy that it refines, which decides wherever labels are few.
"""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import gin
import numpy as np

from tfops import vocab
from tfops.llvm import decisions
from tfops.llvm.optimize import flips
from tfops.llvm.optimize.experience import Experience
from tfops.llvm.optimize.start import Start

if TYPE_CHECKING:
    from tf_agents.policies import TFPolicy

    from tfops.agents.trainer import Supervised

_BATCH, _STEPS_AT_ONCE = 256, 120
_PIECEWISE_BINS = 16
# Clang's choice is a soft target, so that enough bytes can outweigh it.
_TRUST_IN_CLANG = 0.9
# Clang counts 5 for each instruction that inlining would copy, which is about its bytes.
_CALLEE_SIZE, _ONE_INSTRUCTION = "unsimplified_common_instructions", 5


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


class Learner:
    """A TF-Agents policy over `names`, the order of the columns in an `Experience`."""

    def __init__(
        self,
        names: Sequence[str],
        fitted: vocab.Vocabulary,
        learning: Learning,
        seed: int,
        start: Start | None = None,
    ) -> None:
        # Imported here, so that a mistake in the arguments is reported before TensorFlow starts.
        from tfops import agents

        # isort: split
        import tensorflow as tf
        from tf_agents import specs

        from tfops import export, layers

        ops = None
        if start:
            ops = {name: layers.PiecewiseLinear(start.edges[name]) for name in names}
        elif learning.encoding == "piecewise":
            ops = {name: layers.PiecewiseLinear(_thinned(fitted[name].edges)) for name in names}
        self.policy = agents.make_policy(
            {name: tf.TensorSpec((), tf.int64) for name in names},
            specs.BoundedTensorSpec((), tf.int64, 0, 1, decisions.INLINING.action),
            fitted,
            hidden=start.hidden if start else learning.hidden,
            encoding=learning.encoding,
            ops=ops,
            seed=seed,
        )
        self.runtime = export.to_runtime(self.policy)
        self._names, self._learning, self._seed = list(names), learning, seed
        self._first = None if start else self.runtime.parameters.copy()
        if start:
            self.adopt(start.parameters)
        self._trainer = _trainer(self.policy, learning)

    def adopt(self, parameters: np.ndarray) -> None:
        """Gives both `policy` and `runtime` these flat parameters."""
        from tfops.agents import networks

        networks.set_parameters(self.policy, parameters)
        self.runtime.set_parameters(parameters)

    def fit(self, experience: Experience, round_: int) -> np.ndarray:
        """Trains, and returns the new weights. With no labels, it clones.

        With a `start` it goes on from the present weights, and stays near their choices.
        Otherwise it begins again from the first weights, and stays near clang's.
        """
        from tfops.agents import networks

        states = dict(zip(self._names, experience.states.T, strict=True))
        if self._first is None:
            scores = self.runtime.logits(states)
            anchored = np.exp(-np.logaddexp(0, scores[:, 0] - scores[:, 1]))
        else:
            anchored = np.where(states["inlining_default"], _TRUST_IN_CLANG, 1 - _TRUST_IN_CLANG)
            self.adopt(self._first)
        rows, targets, weights = _examples(
            experience, anchored, states[_CALLEE_SIZE], self._learning
        )
        random = np.random.default_rng([self._seed, round_])
        wide = [at for at, name in enumerate(self._names) if name in flips.MODULE_WIDE]
        drawn = random.choice(len(rows), self._learning.steps * _BATCH, p=weights / weights.sum())
        self._trainer.restart_optimizer()
        for start in range(0, len(drawn), _STEPS_AT_ONCE * _BATCH):
            part = drawn[start : start + _STEPS_AT_ONCE * _BATCH]
            jittered = rows[part]
            noise = (
                random.normal(size=(len(part), 1)) + random.normal(size=(len(part), len(wide))) / 4
            )
            jittered[:, wide] = np.rint(jittered[:, wide] * np.exp(self._learning.jitter * noise))
            observed = {"features": dict(zip(self._names, jittered.T.copy(), strict=True))}
            examples = self._trainer.examples(
                observed, np.zeros(len(part), np.int64), targets[part]
            )
            self._trainer.train_on(examples, np.arange(len(part)).reshape(-1, _BATCH))
        self.adopt(networks.get_parameters(self.policy))
        return self.runtime.parameters.copy()


def _thinned(edges: np.ndarray) -> np.ndarray:
    """Few bins, for speed, that still reach the first and last edge, where big callees lie."""
    return np.unique(np.quantile(edges, np.linspace(0, 1, _PIECEWISE_BINS + 1)))


def _examples(
    experience: Experience, anchored: np.ndarray, callee_sizes: np.ndarray, learning: Learning
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of features, the probability that each should be inlined, and each one's weight."""
    age = experience.rounds.max(initial=0) - experience.rounds
    stakes = np.minimum(np.abs(experience.costs), learning.most_bytes) * learning.ageing**age
    anchors = _risks(callee_sizes, anchored > 0.5, learning.most_bytes)
    anchors *= (learning.anchor * stakes.sum() if stakes.any() else 1.0) / anchors.sum()
    return (
        np.concatenate([experience.observations, experience.states]),
        np.concatenate([experience.costs < 0, anchored]).astype(np.float32),
        np.concatenate([stakes, anchors]),
    )


def _risks(callee_sizes: np.ndarray, inlined: np.ndarray, most_bytes: float) -> np.ndarray:
    """How much each unlabelled choice weighs, by the size of the callee.

    Labels seldom cover large callees, where a wrong guess costs most. Refusals weigh less,
    since labels that overrule them are where much of the gain lies.
    """
    sizes = callee_sizes.clip(_ONE_INSTRUCTION, most_bytes).astype(np.float64)
    return np.where(inlined, sizes, np.sqrt(_ONE_INSTRUCTION * sizes))


def _trainer(policy: "TFPolicy", learning: Learning) -> "Supervised":
    """Its examples hold, in place of a reward, the probability that each should be inlined."""
    import tensorflow as tf

    from tfops.agents import heads, networks, trainer

    def loss(actor: heads.Actor, examples: trainer.Examples, training: bool) -> tf.Tensor:
        scores = actor.outputs(examples.observation)
        margins = scores[:, 1] - scores[:, 0]
        return tf.nn.sigmoid_cross_entropy_with_logits(examples.reward, margins)

    rate = tf.keras.optimizers.schedules.CosineDecay(learning.learning_rate, learning.steps)
    optimizer = tf.keras.optimizers.AdamW(rate, learning.weight_decay, jit_compile=False)
    variables = networks.network_of(policy).trainable_variables
    optimizer.exclude_from_weight_decay([each for each in variables if each.shape.rank == 1])
    return trainer.Supervised(policy, optimizer, loss, in_graph=True, compiled=True)
