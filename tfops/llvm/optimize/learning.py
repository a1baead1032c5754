"""Fits a policy's network to priced decisions.

Each label is a classification example weighted by the bytes at stake, so the network inlines
where the expected cost is below 0. Unlabelled states pull it towards clang's own choice, or that
of the policy that it refines, which decides wherever labels are few.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfops import agents  # It chooses the Keras that TensorFlow loads.
from tfops.agents import heads, networks, trainer

# isort: split
import tensorflow as tf
from tf_agents import specs

from tfops import export, layers, vocab
from tfops.llvm import decisions
from tfops.llvm.optimize import flips
from tfops.llvm.optimize.experience import Experience
from tfops.llvm.optimize.settings import Learning
from tfops.llvm.optimize.start import Start

_BATCH, _STEPS_AT_ONCE = 256, 120
_PIECEWISE_BINS = 16
_ROWS_TO_VERIFY = 500
# Clang's choice is a soft target, so that enough bytes can outweigh it.
_TRUST_IN_CLANG = 0.9
_CALLEE_SIZE = "unsimplified_common_instructions"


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
        self._names = list(names)
        self._learning = learning
        self._seed = seed
        self._first = None if start else self.runtime.parameters.copy()
        if start:
            self.adopt(start.parameters)
        rate = tf.keras.optimizers.schedules.CosineDecay(learning.learning_rate, learning.steps)
        optimizer = tf.keras.optimizers.AdamW(rate, learning.weight_decay, jit_compile=False)
        variables = networks.network_of(self.policy).trainable_variables
        optimizer.exclude_from_weight_decay([each for each in variables if each.shape.rank == 1])
        self._trainer = trainer.Supervised(
            self.policy, optimizer, _loss, in_graph=True, compiled=True
        )

    def adopt(self, parameters: np.ndarray) -> None:
        """Gives both `policy` and `runtime` these flat parameters."""
        networks.set_parameters(self.policy, parameters)
        self.runtime.set_parameters(parameters)

    def save(self, folder: Path, kind: decisions.Decision, states: np.ndarray) -> None:
        """Saves the policy, and checks it on some of the `states`."""
        rows = states[:: math.ceil(len(states) / _ROWS_TO_VERIFY)]
        saver = agents.PolicySaver(self.policy, description={"decision": kind.name})
        saver.save(folder, data=dict(zip(self._names, rows.T, strict=True)))

    def fit(self, experience: Experience, round_: int) -> np.ndarray:
        """Trains, and returns the new weights. With no labels, it clones.

        With a `start` it goes on from the present weights, and stays near their choices.
        Otherwise it begins again from the first weights, and stays near clang's.
        """
        states = dict(zip(self._names, experience.states.T, strict=True))
        if self._first is None:
            scores = self.runtime.logits(states)
            anchored = np.exp(-np.logaddexp(0, scores[:, 0] - scores[:, 1]))
        else:
            anchored = np.where(states["inlining_default"], _TRUST_IN_CLANG, 1 - _TRUST_IN_CLANG)
            self.adopt(self._first)
        rows, targets, weights = experience.examples(anchored, states[_CALLEE_SIZE], self._learning)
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


def _loss(actor: heads.Actor, examples: trainer.Examples, training: bool) -> tf.Tensor:
    """The examples hold, in place of a reward, the probability that each should be inlined."""
    scores = actor.outputs(examples.observation)
    return tf.nn.sigmoid_cross_entropy_with_logits(examples.reward, scores[:, 1] - scores[:, 0])
