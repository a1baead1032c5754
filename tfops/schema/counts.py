"""Counts the values of new rows that are unseen, missing or beyond the training range."""

import collections
import math
import threading
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tfops.schema import texts
from tfops.schema.rule import TAGS, TEXT, WORD, Rule, Seen

# A share is unusual if it is this far above training's, and chance does not explain that.
_MARGIN = 0.05
_DEVIATIONS = 3
_PHRASES = {"unseen": "unseen", "missing": "missing", "beyond": "beyond the training range"}


class Unusual(NamedTuple):
    """A column in which many values were "unseen", "missing" or "beyond", as `what` says."""

    column: str
    what: str
    count: int  # type: ignore[assignment]
    share: float
    training_share: float

    def __str__(self) -> str:
        return (
            f"{self.column}: {self.share:.1%} of the values ({self.count:,}) were "
            f"{_PHRASES[self.what]}, against {self.training_share:.1%} in training."
        )


class Counts:
    """Adds up batches that a schema has been applied to. Several threads may add at once."""

    def __init__(self, schema: Mapping[str, Rule]) -> None:
        self._rules = dict(schema)
        self._known = {name: {"", *rule.words} for name, rule in schema.items() if rule.words}
        self._counts = {name: collections.Counter[str]() for name in schema}
        self._lock = threading.Lock()

    def add(self, batch: Mapping[str, np.ndarray]) -> None:
        found = {name: self._count(name, batch[name]) for name in self._rules if name in batch}
        with self._lock:
            for name, counts in found.items():
                self._counts[name].update(counts)

    def _count(self, name: str, values: np.ndarray) -> dict[str, int]:
        rule = self._rules[name]
        if rule.kind in (TEXT, TAGS):
            unseen = np.sum(values[:, 0] == texts.UNSEEN_TAG) if rule.kind == TAGS else 0
            return {"cells": len(values), "missing": np.sum(values[:, 0] == 0), "unseen": unseen}
        counts = {"cells": values.size}
        if rule.kind == WORD:
            words = collections.Counter(values.ravel().tolist())
            unknown = words.keys() - self._known.get(name, words)
            return counts | {"missing": words[""], "unseen": sum(words[word] for word in unknown)}
        present = values.compressed() if isinstance(values, np.ma.MaskedArray) else values
        if values.dtype.kind == "M":
            present = present[~np.isnat(present)].view(np.int64)
        counts["missing"] = values.size - int(np.count_nonzero(present == present))
        if rule.seen:
            low = -math.inf if rule.seen.low is None else rule.seen.low
            high = math.inf if rule.seen.high is None else rule.seen.high
            with np.errstate(over="ignore"):
                counts["beyond"] = int(np.count_nonzero((present < low) | (present > high)))
        return counts

    def unusual(self) -> list[Unusual]:
        """What was far commoner than in training, the largest share first."""
        found = []
        for name, counts in self._counts.items():
            # Where training's counts were not stored, only unseen words can be told.
            seen = self._rules[name].seen
            trained = seen or Seen(1, 0)
            total = max(trained.count + trained.missing, 1)
            cells = counts["cells"]
            before = {"unseen": trained.rare / total}
            if seen:
                before |= {"missing": seen.missing / total, "beyond": 0.0}
            for what, training_share in before.items():
                count, expected = int(counts[what]), training_share * cells
                chance = _DEVIATIONS * math.sqrt(expected * (1 - training_share))
                if count > expected + max(_MARGIN * cells, chance):
                    found.append(Unusual(name, what, count, count / cells, training_share))
        return sorted(found, key=lambda each: -each.share)
