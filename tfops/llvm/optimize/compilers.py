"""A corpus on a pool of compilers: surveys for training, and linked sizes for validation."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfops import workers
from tfops.llvm import linking
from tfops.llvm.corpus import Corpus
from tfops.llvm.link_command import LinkCommand
from tfops.llvm.optimize.explorer import Survey
from tfops.llvm.optimize.settings import Job
from tfops.llvm.optimize.split import Split

# Between batches the clock is read, so this is also how far a round can overrun.
_BATCH = 64


class Compilers:
    """Hands modules to `Explorer` workers. A policy is runtime bytes, or None for clang's own.

    Attributes:
        validation: The modules that judge a policy. `baseline` drops those that do not compile.
        failures: The latest error of each module that has had one.
    """

    def __init__(
        self, corpus: Corpus, split: Split, pool: workers.Pool, job: Job, link: LinkCommand | None
    ) -> None:
        self.corpus, self.split = corpus, split
        self._pool, self._job, self._command = pool, job, link
        count = min(job.modules_per_round, len(split.validation))
        spread = np.linspace(0, len(split.validation) - 1, count)
        self.validation = [split.validation[round(at)] for at in spread]
        self.failures: dict[str, str] = {}

    def survey(
        self, policy: bytes | None, labels: int, round_: int, go_on: Callable[[], bool]
    ) -> list[Survey]:
        """Surveys training modules in a seeded order, a batch at a time while `go_on()`."""
        seed, surveys = (self._job.seed, round_), list[Survey]()
        order = np.random.default_rng(seed).permutation(self.split.training).tolist()
        chosen = order[: self._job.modules_per_round]
        for found in self._batches("survey", chosen, lambda at: (policy, labels, (*seed, at))):
            surveys += found.values()
            if any(survey.trace.calls for survey in surveys) and not go_on():
                break
        if not any(survey.trace.calls for survey in surveys):
            cause = next(iter(self.failures.values()), "Was it built with -Oz?")
            raise ValueError(f"No module of {self.corpus.path} gave an inlining decision. {cause}")
        return surveys

    def baseline(self) -> int:
        """The linked bytes of the validation modules under clang's own choices."""
        objects = self._objects(None)
        if not objects:
            raise ValueError(f"No validation module compiles. {next(iter(self.failures.values()))}")
        self.validation = sorted(objects)
        return self._link(objects)

    def linked_bytes(self, policy: bytes) -> int | None:
        """The same under `policy`, or None if a module fails, since that would flatter it."""
        objects = self._objects(policy)
        return self._link(objects) if len(objects) == len(self.validation) else None

    def _objects(self, policy: bytes | None) -> dict[int, bytes]:
        objects: dict[int, bytes] = {}
        flags = linking.flags_for(self._command)
        for found in self._batches("compile", self.validation, lambda at: (policy, flags)):
            objects |= found
        return objects

    def _link(self, objects: dict[int, bytes]) -> int:
        specs = self.corpus.module_specs
        named = {specs[at].name: content for at, content in objects.items()}
        options = {spec.name: spec.build for spec in specs}
        linked = linking.linked_sizes(named, self._job.projects, self._command, options)
        return sum(size.total for size in linked.values())

    def _batches(
        self, method: str, positions: list[int], arguments: Callable[[int], tuple[object, ...]]
    ) -> Iterator[dict[int, Any]]:
        """For each batch of modules, what `method` gave for those that did not fail."""
        specs = self.corpus.module_specs
        for start in range(0, len(positions), _BATCH):
            # The largest go first, so that no worker is left alone with one at the end.
            batch = sorted(positions[start : start + _BATCH], key=lambda at: -specs[at].size)
            outcomes = self._pool.map(method, [(self.corpus[at], *arguments(at)) for at in batch])
            values = {}
            for at, outcome in zip(batch, outcomes, strict=True):
                if outcome.error is None:
                    values[at] = outcome.value
                else:
                    self.failures[specs[at].name] = outcome.error
            yield values
