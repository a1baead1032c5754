"""What has been learnt about a corpus so far: priced decisions, and plain ones to stay near."""

import collections
import dataclasses
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from tfops.llvm import linking
from tfops.llvm.optimize.explorer import Survey
from tfops.llvm.optimize.settings import Learning

_LABELS = ("observations", "costs", "rounds", "keys")
# Old labels go first. This bounds the checkpoint at about 100 MB.
_MOST_LABELS = 300_000
# An equal number from each module, so that small C files count beside template-heavy C++.
_STATES_PER_MODULE = 200
# A small corpus gives more from each module, up to this many in all.
_STATES_IN_ALL = 30_000
# Clang counts 5 for each instruction that inlining would copy, which is about its bytes.
_ONE_INSTRUCTION = 5


@dataclasses.dataclass(frozen=True)
class Experience:
    """Arrays with a row for each label, oldest first, and `states`, which have no label.

    Attributes:
        costs: The bytes that inlining adds to the linked program. Below 0, it pays.
        rounds: When each label was measured.
        keys: Equal for two labels of the same decision.
    """

    observations: np.ndarray
    costs: np.ndarray
    rounds: np.ndarray
    keys: np.ndarray
    states: np.ndarray

    @classmethod
    def of(cls, surveys: Sequence[Survey], round_: int, projects: bool) -> "Experience":
        """Prices one round's labels as the linker would."""
        holders = collections.Counter(
            (linking.project_of(survey.name, projects), function)
            for survey in surveys
            for function in survey.trace.functions.shared
        )
        observations, costs, keys, states = [], [], [], []
        random = np.random.default_rng(round_)
        each = max(_STATES_PER_MODULE, _STATES_IN_ALL // len(surveys))
        for survey in (survey for survey in surveys if survey.trace.calls):
            project = linking.project_of(survey.name, projects)
            own = survey.trace.functions.shared
            for label in survey.labels:
                # Each of the n modules that hold a shared function pays 1/n of it.
                share = {f: holders[project, f] + (f not in own) for f in label.shared}
                costs.append(sum(size / share.get(f, 1) for f, size in label.growth.items()))
                observations.append(label.observation)
                keys.append(zlib.crc32(survey.name.encode()) << 32 | label.key)
            states.append(random.permutation(survey.trace.observations)[:each])
        return cls(
            np.array(observations, np.int64).reshape(len(costs), states[0].shape[1]),
            np.array(costs, np.float32),
            np.full(len(costs), round_, np.int32),
            np.array(keys, np.uint64),
            np.concatenate(states),
        )

    def then(self, newer: "Experience") -> "Experience":
        """Both, with a decision's newer label in place of its older one."""
        kept = ~np.isin(self.keys, newer.keys)
        joined = {
            name: np.concatenate([getattr(self, name)[kept], getattr(newer, name)])[-_MOST_LABELS:]
            for name in _LABELS
        }
        return Experience(**joined, states=newer.states)

    def examples(
        self, anchored: np.ndarray, callee_sizes: np.ndarray, learning: Learning
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows of features, the probability that each should be inlined, and each one's weight.

        `anchored` is that probability for each state. A state weighs by the size of its callee,
        since labels seldom cover large ones, where a wrong guess costs most. Refusals weigh less,
        since labels that overrule them are where much of the gain lies.
        """
        age = self.rounds.max(initial=0) - self.rounds
        stakes = np.minimum(np.abs(self.costs), learning.most_bytes) * learning.ageing**age
        sizes = callee_sizes.clip(_ONE_INSTRUCTION, learning.most_bytes).astype(np.float64)
        anchors = np.where(anchored > 0.5, sizes, np.sqrt(_ONE_INSTRUCTION * sizes))
        anchors *= (learning.anchor * stakes.sum() if stakes.any() else 1.0) / anchors.sum()
        return (
            np.concatenate([self.observations, self.states]),
            np.concatenate([self.costs < 0, anchored]).astype(np.float32),
            np.concatenate([stakes, anchors]),
        )

    def unlabelled(self) -> "Experience":
        """The states alone."""
        return Experience(**{name: getattr(self, name)[:0] for name in _LABELS}, states=self.states)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Experience":
        return cls(**{name: arrays[name] for name in _LABELS}, states=arrays["states"])
