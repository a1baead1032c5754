"""A greedy search over switches. It is deterministic, so a resume replays it from stored sizes."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tfops.llvm.tune import switches
from tfops.llvm.tune.switches import Choice

# Changes that are tried at once. It is fixed, so that the result is the same on any workers.
AT_ONCE = 8


class Search:
    """Improves `best`, which starts with no switch, and only ever holds a choice that passed.

    Args:
        baseline: The bytes with no switch.
        offered: Each switch's name and the settings to try, likeliest first.
        measure: Gives the bytes of each choice, or None for one that does not link.
        passes: Runs the user's test on a choice.

    Attributes:
        broken: The settings that spoilt a choice that had passed, and how.
    """

    def __init__(
        self,
        baseline: int,
        offered: Mapping[str, Sequence[str]],
        measure: Callable[[Sequence[Choice]], list[int | None]],
        passes: Callable[[Choice], bool],
    ) -> None:
        self.best: Choice = frozenset()
        self.size, self.broken = baseline, dict[str, str]()
        self._offered, self._measure, self._passes = offered, measure, passes

    def run(self, usual: Sequence[str] = ()) -> Iterator[None]:
        """Yields after each batch of links, and ends when no single change makes it smaller."""
        usual = [each for each in usual if switches.name(each) in self._offered]
        ranks = range(max(map(len, self._offered.values()), default=0))
        changes = [each[rank] for rank in ranks for each in self._offered.values() if each[rank:]]
        # The `usual` settings as one candidate, so that even a short search gains.
        (size,) = self._measure([frozenset(usual)])
        if size is not None and size < self.size and self._passes(frozenset(usual)):
            self.best, self.size = frozenset(usual), size
        yield
        at = unchanged = 0
        while unchanged < len(changes):
            batch = [changes[(at + n) % len(changes)] for n in range(min(AT_ONCE, len(changes)))]
            at += len(batch)
            improved = self._try([change for change in batch if change not in self.broken])
            unchanged = 0 if improved else unchanged + len(batch)
            yield

    def savings(self) -> dict[str, int | None]:
        """The bytes that each switch of `best` saves beside the others, most first.

        One that saves nothing is dropped from `best`. None marks one that the link needs.
        """
        chosen = sorted(self.best)
        without = self._measure([self.best - {each} for each in chosen])
        saved = {s: size and size - self.size for s, size in zip(chosen, without, strict=True)}
        useful = frozenset(each for each in chosen if saved[each] != 0)
        if self._measure([useful]) == [self.size] and self._passes(useful):
            self.best = useful
            saved = {each: saved[each] for each in sorted(useful)}
        return dict(sorted(saved.items(), key=lambda item: -(item[1] or 0)))

    def _try(self, changes: list[str]) -> bool:
        """Tries each change alone, and then the ones that gained together, best first."""
        before = self.size
        alone = self._measure([switches.toggled(self.best, change) for change in changes])
        for size, change in zip(alone, changes, strict=True):
            if size is None and change not in self.best:
                self.broken[change] = "the link fails with it"
        gains = sorted(
            # A switch that makes no difference is better left out.
            (size, change)
            for size, change in zip(alone, changes, strict=True)
            if size is not None and (size < before or (size == before and change in self.best))
        )
        steps = [self.best]
        for _, change in gains:
            steps.append(switches.toggled(steps[-1], change))
        together = [
            (size, len(step), sorted(step))
            for size, step in zip(self._measure(steps[1:]), steps[1:], strict=True)
            if size is not None
        ]
        if together and self._passes(choice := frozenset(min(together)[2])):
            self.best, self.size = choice, min(together)[0]
            return self.size < before
        # One of them breaks the test, so each has to pass as it is added.
        for _, change in gains:
            (size,) = self._measure([choice := switches.toggled(self.best, change)])
            if size is None or (size, len(choice)) >= (self.size, len(self.best)):
                continue
            if self._passes(choice):
                self.best, self.size = choice, size
            elif change in choice:
                self.broken[change] = "it breaks the test"
        return self.size < before
