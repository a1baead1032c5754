"""What a greedy search over each module's decisions gains: a yardstick for trained policies.

    python -m benchmarks.inlining_search CORPUS MINUTES

The search starts from clang's choices. Each pass prices a set of flips in every module, and
keeps those that paid if the module then shrinks. Its result fits these exact sources only.
"""

import collections
import functools
import sys
import time
from collections.abc import Mapping

import numpy as np

from benchmarks import measuring
from tfops.llvm import channel, compiling, linking, sizes
from tfops.llvm.corpus import Corpus, LoadedModuleSpec
from tfops.llvm.optimize import flips, tracing
from tfops.workers import threads


class Search:
    """One module's best decisions so far."""

    def __init__(self, module: LoadedModuleSpec) -> None:
        self.module, self._random = module, np.random.default_rng(0)
        self._forced: dict[tuple[bytes, int], int] = {}
        self.best = tracing.trace(module, channel.default_advisor, None)

    def advisor(self, chosen: list[int]) -> flips.Flipper:
        flipper = flips.Flipper(channel.default_advisor, self.best, chosen)
        flipper.forced = self._forced | flipper.forced
        return flipper

    def improve(self, holders: Mapping[str, int]) -> None:
        def cost(functions: Mapping[str, float], shared: frozenset[str]) -> float:
            own = self.best.functions.shared
            return sum(
                size / (holders.get(f, 0) + (f not in own) if f in shared else 1)
                for f, size in functions.items()
            )

        # Refusals are tried more often, since that is where clang is most often wrong.
        doubt = np.where(self.best.actions, 0.15, 1.0)
        order = np.argsort(self._random.exponential(size=len(doubt)) / doubt).tolist()
        for chosen in flips.plan(self.best, order, 1):
            tried = tracing.trace(self.module, self.advisor(chosen), None)
            wanted = {self.best.calls[at]: not self.best.actions[at] for at in chosen}
            flipped = [at for at, c in enumerate(tried.calls) if wanted.get(c) == tried.actions[at]]
            paid = {
                tried.calls[at][1]
                for at, label in flips.attribute(self.best, tried, flipped).items()
                if cost(label.growth, label.shared) * (1 if tried.actions[at] else -1) < 0
            }
            if kept := [at for at in chosen if self.best.calls[at][1] in paid]:
                advisor = self.advisor(kept)
                result = tracing.trace(self.module, advisor, None)
                before, after = self.best.functions, result.functions
                if cost(after.sizes, after.shared) < cost(before.sizes, before.shared):
                    self.best, self._forced = result, advisor.forced


def main() -> None:
    corpus, deadline = Corpus(sys.argv[1]), time.monotonic() + 60 * float(sys.argv[2])
    searches, passes = list(threads.commands_in_order(Search, corpus)), 0
    while time.monotonic() < deadline:
        holders = collections.Counter(f for each in searches for f in each.best.functions.shared)
        list(
            threads.commands_in_order(functools.partial(Search.improve, holders=holders), searches)
        )
        passes += 1
    build = functools.partial(compiling.compile_module, flags=linking.SECTION_FLAGS)
    (before,) = linking.linked_sizes({s.module.name: build(s.module) for s in searches}).values()
    found = {s.module.name: build(s.module, s.advisor([])) for s in searches}
    (after,) = linking.linked_sizes(found).values()
    gain = sizes.percent_smaller(before.total, after.total)
    row = (passes, f"{before.total:,}", f"{after.total:,}", f"{gain:.2f}%")
    measuring.print_table(("Passes", "-Oz bytes", "After search", "Smaller by"), [row])


if __name__ == "__main__":
    main()
