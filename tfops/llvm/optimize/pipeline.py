"""The whole job: record, fit, clone, improve, validate and export."""

import dataclasses
import functools
import zlib
from pathlib import Path
from typing import Any

import gin

from tfops import workers
from tfops.llvm import clang, decisions
from tfops.llvm.corpus import Corpus
from tfops.llvm.link_command import LinkCommand
from tfops.llvm.optimize import methods, split
from tfops.llvm.optimize.compilers import Compilers
from tfops.llvm.optimize.explorer import Explorer
from tfops.llvm.optimize.settings import Job, Learning
from tfops.llvm.optimize.study import POLICY, TRACES, VOCABULARY, Progress, Study
from tfops.outputs import atomic
from tfops.runtime import manifest
from tfops.training import runs
from tfops.vocab.folder import OUTPUT as VOCABULARY_FILES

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


def optimize(corpus: Corpus, out: Path, job: Job, progress: Progress) -> Study:
    """Trains an inlining policy and exports the best to `out/policy`. Called again, it resumes."""
    parts = split.split([spec.name for spec in corpus.module_specs], job.projects, job.validate)
    learning = job.learning or _learning(parts.held_out)
    method = job.method or _flips(refines=learning.start is not None)
    if job.scheduler is None:
        clang.check(clang.find(), decisions.INLINING_WITH_LINKAGE)
    settings = {
        "corpus": _digest([(spec.name, spec.size) for spec in corpus.module_specs]),
        "validation modules": _digest(parts.validation),
        "method": type(method).__name__,
        "projects": job.projects,
        "seed": job.seed,
        **dataclasses.asdict(learning),
        **({} if job.link is None else {"link": job.link}),
    }
    atomic.check_directory(out / POLICY, manifest.POLICY_OUTPUT)
    atomic.check_directory(out / VOCABULARY, VOCABULARY_FILES)
    link = None if job.link is None else LinkCommand.read(job.link)
    factory = functools.partial(Explorer, job.timeout)
    with (
        runs.Run(out, "optimize", settings, [TRACES]) as run,
        workers.open_pool(factory, job.num_workers, job.scheduler) as pool,
    ):
        compilers = Compilers(corpus, parts, pool, job, link)
        study = Study(run, compilers, job, learning, method.labels, progress)
        method.improve(study)
        study.export()
        run.plot("seconds", ["percent_smaller"])
        return study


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
