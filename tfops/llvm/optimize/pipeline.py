"""The whole job: record, fit, clone, improve, validate and export."""

import dataclasses
import functools
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gin

from tfops import workers
from tfops.arguments import require_count, require_positive
from tfops.llvm import channel, clang, decisions
from tfops.llvm.corpus import Corpus
from tfops.llvm.link_command import LinkCommand
from tfops.llvm.optimize import methods, split
from tfops.llvm.optimize.compilers import Compilers
from tfops.llvm.optimize.explorer import Explorer
from tfops.llvm.optimize.learning import Learning
from tfops.llvm.optimize.study import TRACES, VOCABULARY, Budget, Progress, Standing, Study
from tfops.outputs import atomic
from tfops.runtime import manifest
from tfops.training import runs
from tfops.vocab.folder import OUTPUT as VOCABULARY_FILES

DEFAULT_MINUTES = 10.0
_ROWS_TO_VERIFY = 500
# When the corpus itself is the goal, the network may learn its modules by heart.
_OWN_PROJECT: dict[str, Any] = {
    "start": "shipped",
    "weight_decay": 0.0,
    "jitter": 0.05,
    "anchor": 5.0,
    "steps": 2000,
}
# One project has few modules, so each has to give more labels.
_LABELS_TO_REFINE = 400


@dataclasses.dataclass(frozen=True)
class Result:
    """`held_out` says whether the validation modules were kept out of training."""

    standing: Standing
    held_out: bool
    validation_modules: int
    failures: dict[str, str]
    policy: Path
    plot: Path


@gin.configurable(module="tfops.llvm", denylist=["corpus", "out", "progress"])
def optimize(
    corpus: atomic.StrPath,
    out: atomic.StrPath,
    *,
    method: methods.Method | None = None,
    learning: Learning | None = None,
    minutes: float | None = None,
    rounds: int | None = None,
    projects: bool = False,
    validate: Sequence[str] = (),
    link: str | None = None,
    modules_per_round: int = 256,
    seed: int = 0,
    num_workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = channel.DEFAULT_TIMEOUT,
    progress: Progress = lambda standing, activity: None,
) -> Result:
    """Trains an inlining policy and exports the best to `out/policy`. Called again, it resumes.

    Args:
        method: By default `Flips()`.
        learning: By default `Learning()`, which refines the shipped policy if nothing is held out.
        minutes: The time for the run, over all resumes. It is 10 unless `rounds` is given.
        rounds: Where to stop. Without `minutes`, a run repeats exactly.
        projects: Whether each top folder of the corpus is a project, linked on its own.
        validate: Folders or patterns of module names, to keep out of training.
        link: The build's link command, which then gives the sizes. It runs in this folder.
        modules_per_round: The most that a round trains on, and the most that validate.
        scheduler: The address of a Dask scheduler, whose workers need the same clang.
        timeout: Seconds for one compile.
    """
    if minutes is None and rounds is None:
        minutes = DEFAULT_MINUTES
    require_positive("minutes", DEFAULT_MINUTES if minutes is None else minutes)
    require_count("rounds", rounds or 0, least=0)
    require_count("modules_per_round", modules_per_round)
    require_count("seed", seed, least=0)
    if method is not None and (isinstance(method, type) or not hasattr(method, "improve")):
        raise ValueError(f"`method` must be @Flips(), @Evolution() or @PPO(). Received {method!r}.")
    modules = Corpus(corpus)
    names = [spec.name for spec in modules.module_specs]
    parts = split.split(names, projects, [validate] if isinstance(validate, str) else validate)
    learning = learning or _learning(parts.held_out)
    method = method or _flips(refines=learning.start is not None)
    if scheduler is None:
        clang.check(clang.find())
    settings = {
        "corpus": _digest([(spec.name, spec.size) for spec in modules.module_specs]),
        "validation modules": _digest(parts.validation),
        "method": type(method).__name__,
        "projects": projects,
        "seed": seed,
        **dataclasses.asdict(learning),
        **({} if link is None else {"link": link}),
    }
    atomic.check_directory(Path(out, "policy"), manifest.POLICY_OUTPUT)
    atomic.check_directory(Path(out, VOCABULARY), VOCABULARY_FILES)
    command = None if link is None else LinkCommand.read(link)
    factory = functools.partial(Explorer, timeout)
    with (
        runs.Run(out, "optimize", settings, [TRACES]) as run,
        workers.open_pool(factory, num_workers, scheduler) as pool,
    ):
        compilers = Compilers(
            modules, parts, pool, projects=projects, most=modules_per_round, seed=seed, link=command
        )
        budget = Budget(rounds, minutes, None, num_workers, scheduler, timeout)
        study = Study(
            run, compilers, budget, learning, labels=method.labels, seed=seed, progress=progress
        )
        method.improve(study)
        _export(study, run.directory / "policy")
        return Result(
            study.standing,
            parts.held_out,
            len(compilers.validation),
            compilers.failures,
            run.directory / "policy",
            run.plot("seconds", ["percent_smaller"]),
        )


def _learning(held_out: bool) -> Learning:
    bound = gin.get_bindings(Learning)
    new_network = {"encoding", "hidden"} & bound.keys() or bound.get("start", "") is None
    if held_out or new_network:
        return Learning()
    return Learning(**{k: v for k, v in _OWN_PROJECT.items() if k not in bound})


def _flips(refines: bool) -> methods.Flips:
    if refines and "labels" not in gin.get_bindings(methods.Flips):
        return methods.Flips(labels=_LABELS_TO_REFINE)
    return methods.Flips()


def _digest(value: object) -> str:
    return f"{zlib.crc32(repr(value).encode()):08x}"


def _export(study: Study, folder: Path) -> None:
    from tfops import agents

    if study.standing.policy_bytes is None:
        cause = next(reversed(study.compilers.failures.values()), "")
        raise RuntimeError(f"No policy compiled every validation module, so none is saved. {cause}")
    study.report("exporting")
    study.learner.adopt(study.best)
    states = study.experience.states
    rows = states[:: -(-len(states) // _ROWS_TO_VERIFY)]
    in_backends = study.compilers.corpus.module_specs[0].has_thinlto
    kind = decisions.INLINING_IN_BACKENDS if in_backends else decisions.INLINING_WITH_LINKAGE
    saver = agents.PolicySaver(study.learner.policy, description={"decision": kind.name})
    saver.save(folder, data=dict(zip(study.names, rows.T, strict=True)))
    study.report("done")
