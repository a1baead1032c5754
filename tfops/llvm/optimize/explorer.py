"""The worker that surveys a module under a policy, and prices some of its decisions."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tfops import runtime
from tfops.llvm import advisors, channel, compiling
from tfops.llvm.corpus import LoadedModuleSpec
from tfops.llvm.optimize import flips, tracing

_MOST_COMPILES = 6
# A compile must price one decision for each this many bytes of code, to be worth its time.
_BYTES_PER_FLIP = 5000
# Decisions that the policy is sure of still get some attention, in case it is wrong.
_LEAST_DOUBT = 0.01
# Without a policy: clang's wish to inline is seldom wrong, and its refusal often is.
_DOUBT_IN_CLANG = (0.33, 0.05)
_CANDIDATES_PER_DOUBT = 3


@dataclasses.dataclass(frozen=True)
class Survey:
    """A module under a policy, with labels for some of its decisions."""

    name: str
    trace: tracing.Trace
    labels: list[flips.Label]


class Explorer:
    """Runs in a worker pool. A policy is `runtime.Policy.to_bytes()`, or None for clang's own."""

    def __init__(self, timeout: float = channel.DEFAULT_TIMEOUT) -> None:
        self._timeout = timeout
        self._load = functools.lru_cache(maxsize=1)(runtime.from_bytes)

    def compile(
        self, module: LoadedModuleSpec, policy: bytes | None, flags: Sequence[str]
    ) -> bytes:
        """What the linker gets of the module."""
        advisor = advisors.from_policy(self._load(policy)) if policy else None
        return compiling.for_link(module, advisor, flags=flags, timeout=self._timeout)

    def survey(
        self, module: LoadedModuleSpec, policy: bytes | None, labels: int, seed: Sequence[int]
    ) -> Survey:
        """Traces the module, then flips about `labels` decisions, the doubtful ones first."""
        loaded = self._load(policy) if policy else None
        advisor = advisors.from_policy(loaded) if loaded else channel.default_advisor
        base = tracing.trace(module, advisor, self._timeout)
        found: list[flips.Label] = []
        if not labels or not base.calls:
            return Survey(module.name, base, found)
        doubt = _doubt(base, loaded)
        order = np.argsort(np.random.default_rng(seed).exponential(size=len(doubt)) / doubt)
        candidates = order[: 1 + int(doubt.sum() * _CANDIDATES_PER_DOUBT)].tolist()
        fewest = sum(base.functions.sizes.values()) / _BYTES_PER_FLIP
        for chosen in flips.plan(base, candidates, _MOST_COMPILES):
            if len(found) >= labels or len(chosen) < fewest:
                break
            flipper = flips.Flipper(advisor, base, chosen)
            other = tracing.trace(module, flipper, self._timeout)
            found += flips.attribute(base, other, flipper.flipped).values()
        return Survey(module.name, base, found)


def _doubt(trace: tracing.Trace, policy: runtime.Policy | None) -> np.ndarray:
    """The probability that the policy gives to the action that it did not take."""
    if policy is None:
        return np.take(_DOUBT_IN_CLANG, trace.actions.astype(int))
    scores = policy.logits(dict(zip(trace.names, trace.observations.T, strict=True)))
    margin = np.abs(scores[:, 1] - scores[:, 0])
    return np.maximum(np.exp(-np.logaddexp(0, margin)), _LEAST_DOUBT)
