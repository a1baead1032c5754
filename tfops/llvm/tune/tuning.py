"""The whole job: check the link, search within the time, and write the response file."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tfops import arguments, training, workers
from tfops.llvm import link_command, sizes
from tfops.llvm.link_command import LinkCommand
from tfops.llvm.tune import search, switches, trials
from tfops.llvm.tune.switches import Choice
from tfops.outputs import atomic

DEFAULT_MINUTES = 10.0
RESPONSE_FILE, RESULT = "link.rsp", "result.json"
_SCRATCH = ".links-of-tfops-tune"
_OUTPUT = atomic.Output.with_report("tuning", (RESULT, RESPONSE_FILE), "tuned_bytes")


@dataclasses.dataclass(frozen=True)
class Result:
    """What `tune` found. Bytes are the output's code and data.

    Attributes:
        baseline_bytes: With the command as it was given.
        tuned_bytes: With the response file added.
        switches: The bytes that each chosen switch saves, beside the others.
        rejected: The switches that the linker refused or that broke the test, and why.
        test_seconds: How long the test took before and after, or None if there was no test.
        links: How many candidates were linked, over all resumes.
        finished: Whether the search ended before its time or rounds did.
    """

    baseline_bytes: int
    tuned_bytes: int
    switches: dict[str, int | None]
    rejected: dict[str, str]
    test_seconds: tuple[float, float] | None
    links: int
    finished: bool

    @property
    def percent_smaller(self) -> float:
        return sizes.percent_smaller(self.baseline_bytes, self.tuned_bytes)

    def as_json(self) -> dict[str, object]:
        tested = self.test_seconds is not None
        return {**vars(self), "percent_smaller": self.percent_smaller, "tested": tested}


def tune(
    command: Sequence[str],
    out: atomic.StrPath,
    *,
    test: str | None = None,
    minutes: float = DEFAULT_MINUTES,
    rounds: int | None = None,
    num_workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[float, str], object] = lambda seconds, activity: None,
) -> Result:
    """Finds LLVM switches that make an LTO link smaller, and writes them to `out/link.rsp`.

    Called again, it resumes. The arguments are those of `tfops tune`, and `progress` is called
    with the seconds so far and a line on the state of the search.
    """
    arguments.require_positive("minutes", minutes)
    arguments.require_count("rounds", rounds or 0, least=0)
    budget = training.Budget(rounds, minutes)
    if test is not None and not test.strip():
        raise ValueError(f"`test` must be a shell command. Received {test!r}.")
    # A build that uses an earlier result is tuned as it was before that.
    ours = Path(out, RESPONSE_FILE).resolve()
    command = [word for word in command if word[:1] != "@" or Path(word[1:]).resolve() != ours]
    settings = {"command": command, "test": test}
    atomic.check_directory(out, _OUTPUT)
    link_command.jobs_of(command)  # A command that cannot run leaves no folder.
    with (
        training.Run(out, "tune", settings, upgrade=_current_settings) as run,
        atomic.naming(out),
        _scratch(run.directory.resolve() / _SCRATCH) as scratch,
    ):
        progress(run.seconds, "linking as the command stands")
        link = LinkCommand.read(command, scratch)
        trials.put_back(link.output)
        ledger = _Ledger(run, trials.Linker(link, scratch), test)
        factory = functools.partial(trials.Linker, link, scratch, ledger.linker.timeout)
        with workers.open_pool(factory, num_workers, scheduler) as pool:
            result = _search(ledger, pool, budget, progress)
        with atomic.new_directory(out, _OUTPUT) as staged:
            (staged / RESPONSE_FILE).write_text(_response_file(link, list(result.switches)))
            (staged / RESULT).write_text(json.dumps(result.as_json(), indent=2) + "\n")
        return result


def _current_settings(saved: training.Checkpoint) -> dict[str, Any]:
    """A run's settings, less the digest of the switches that release 813eaf9 kept among them.

    A resume searches again from the start, with today's switches and the stored sizes. So a
    switch that is no longer offered cannot reach the result.
    """
    return {name: value for name, value in saved.settings.items() if name != "switches"}


class _Ledger:
    """Every size and verdict so far, by the choice's options. It starts with the plain link's."""

    def __init__(self, run: training.Run, linker: trials.Linker, test: str | None) -> None:
        self.run, self.linker, link = run, linker, linker.command
        self.test = None if test is None else trials.Test(test, link.output)
        state = run.checkpoint.state if run.checkpoint else {"sizes": {}, "tests": {}}
        self.sizes: dict[str, int | str] = state["sizes"]
        self.tests: dict[str, tuple[str | None, float]] = state["tests"]
        start = time.monotonic()
        with linker.linked(["-debug-pass=Arguments"]) as (output, printed):
            self.seconds_per_link = time.monotonic() - start
            linker.timeout = trials.limit(self.seconds_per_link)
            if "Pass Arguments:" not in printed:
                raise ValueError(
                    "The link has no LTO bitcode among its inputs, so its switches change "
                    "nothing. Compile and link with -flto or -flto=thin."
                )
            self.baseline = sizes.section_bytes(output).total
            self.machine = sizes.machine(output)
            files = (link.folder / word for word in link.words[1:] if word[:1] != "-")
            contents = (_digest(file.read_bytes()) for file in files if file.is_file())
            self._inputs = _digest(f"{self.baseline} {list(contents)}".encode())
            if state.get("inputs", self._inputs) != self._inputs:
                raise ValueError(
                    f"The link's inputs have changed since the run in {run.directory} began. "
                    "Delete that folder, or choose another."
                )
            if self.test:
                self.tests[""] = failure, _ = self.test.run(output)
                if failure:
                    raise ValueError(f"The test fails even with no switch, with {failure}")
        self.sizes[""] = self.baseline
        self.save()

    def measure(self, pool: workers.Pool, choices: Sequence[Choice]) -> list[int | None]:
        keys = list(map(switches.key, choices))
        new = [key for key in dict.fromkeys(keys) if key not in self.sizes]
        start = time.monotonic()
        outcomes = pool.imap("size", [(key.split(),) for key in new])
        for key, outcome in zip(new, outcomes, strict=True):
            if outcome.error is not None:
                raise RuntimeError(f"A worker could not link. {outcome.error}")
            self.sizes[key] = outcome.value
            self.save()
        if len(new) > search.AT_ONCE // 2:
            self.seconds_per_link = (time.monotonic() - start) / len(new)
        return [size if isinstance(size := self.sizes[key], int) else None for key in keys]

    def passes(self, choice: Choice) -> bool:
        if self.test is None:
            return True
        if (key := switches.key(choice)) not in self.tests:
            with self.linker.linked(key.split()) as (output, _):
                self.tests[key] = self.test.run(output)
            self.save()
        return self.tests[key][0] is None

    def save(self) -> None:
        self.run.save({"inputs": self._inputs, "sizes": self.sizes, "tests": self.tests})


def _search(
    ledger: _Ledger,
    pool: workers.Pool,
    budget: training.Budget,
    progress: Callable[[float, str], object],
) -> Result:
    run = ledger.run
    measure = functools.partial(ledger.measure, pool)
    offered, rejected = switches.offered(
        ledger.machine, ledger.linker.known(), ledger.linker.command.words
    )
    found = search.Search(ledger.baseline, offered, measure, ledger.passes)
    finished = False
    for step, _ in enumerate(found.run(switches.usual(ledger.machine))):
        gain = sizes.percent_smaller(ledger.baseline, found.size)
        progress(run.seconds, f"{gain:.2f}% smaller after {len(ledger.sizes)} links")
        if step > run.step or not run.curve:
            run.step = step
            run.log(seconds=run.seconds, links=len(ledger.sizes), percent_smaller=gain)
            ledger.save()
        # Steps up to the stored one cost no links. The next needs time, and so does the report.
        needed = (search.AT_ONCE + len(found.best)) * ledger.seconds_per_link
        if step == run.step and (budget.spent(run) or budget.seconds_left(run) < needed):
            break
    else:
        finished = True
    progress(run.seconds, "measuring what each switch saves")
    saved = found.savings()
    rejected |= found.broken
    times = None
    if ledger.test:
        times = ledger.tests[""][1], ledger.tests[switches.key(found.best)][1]
    return Result(ledger.baseline, found.size, saved, rejected, times, len(ledger.sizes), finished)


def _response_file(link: LinkCommand, options: Sequence[str]) -> str:
    spelt = (link.spell([option]) for option in options)
    lines = (",".join(["-Wl", *words]) if link.by_driver else " ".join(words) for words in spelt)
    return "".join(f"{line}\n" for line in lines)


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Inside the run, where a cluster's workers see it and a resume clears what a kill left."""
    folder.mkdir(exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
