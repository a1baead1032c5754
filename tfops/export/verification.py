"""Runs every form of an export on the same inputs, and reports where they differ."""

import contextlib
import dataclasses
import itertools
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops import runtime
from tfops.codegen import forms, program
from tfops.codegen.c.running import NoCompiler
from tfops.codegen.runners import SMALL_C
from tfops.export import limits, lite, llvm_rules, model_adapter
from tfops.export.checks import (
    ahead_of_time,
    blame,
    episodes,
    generated_runners,
    lite_runner,
    numpy_runner,
    probes,
    tensorflow_runners,
)
from tfops.export.checks.answers import Answers, Rows, Runner, row_count
from tfops.export.checks.comparison import Comparison, Judge
from tfops.export.checks.report import Problem, Report, Result, first_line
from tfops.export.type_names import Data, Model
from tfops.outputs import atomic
from tfops.runtime import manifest, storage

TOLERANCE = 1e-5

_MEMORY, _SAVED, _XLA, _LITE, _NUMPY = "in memory", "SavedModel", "XLA", "TFLite", "NumPy"
_ONE_ROW, _FIXED, _AOT, _LLVM = "NumPy, one row", "Fixed point", "AOT", "LLVM rules"
_PREDICT, _IN_C = "predict", (forms.C, SMALL_C)
_FILES = {_SAVED: ("saved_model.pb", "variables/", "assets/"), _LITE: (lite.FILE_NAME,)}
_FILES |= {_NUMPY: (storage.FILE_NAME,), SMALL_C: forms.FILES[forms.C], **forms.FILES}
# A few roundings of a network that computes in 16 bits.
_COARSE_TOLERANCES = {tf.float16: 1e-2, tf.bfloat16: 1e-1}


def verify(
    directory: atomic.StrPath,
    data: Data = None,
    *,
    model: Model = None,
    run_c: bool = False,
    aot: bool = False,
    tolerance: float = TOLERANCE,
    seed: int = 0,
) -> Report:
    """Checks that the SavedModel, XLA, TFLite, NumPy, ONNX and C forms of an export agree.

    A fault is reported, not raised: see `Report.ok`. A policy is also held to LLVM's rules.

    The reference is the model in memory. Without it, it is the SavedModel, unless TFLite and NumPy
    agree with each other and not with it. On each row:

    - A tfops layer's column may differ by the tolerance times its size, where a size below 0.01
      counts as 0.01. This passes over a runtime whose converter merged the columns into a larger
      tensor, and over an export with no NumPy form, which tells where the columns are.
    - An output or a score may differ by the tolerance times the largest of its size, 1, and the
      largest number that went into or came out of a sum. Where 10,000 and -9,999 are added, the
      rounding error is that of 10,000. In float16 this tolerance is at least 0.01, and in bfloat16
      0.1. A row whose sums exceed 1e18 or hold NaN is passed over, since kernels overflow at
      different points.
    - An integer or a word must be equal, unless two scores are within twice that allowance.

    An index gets only valid values, and only a feature with edges gets the infinities and NaN.
    With no NumPy form, at most 100,000 edges are tried. A policy with state runs episodes of 12
    steps. In `data`, its last batch axis is time, unless a feature `step_type` marks the episodes.

    >>> import tensorflow as tf
    >>> from tfops import export
    >>> model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Rescaling(2)])
    >>> export.save(model, "model", verify=False)
    >>> _ = open("model/policy.tfops", "r+b").truncate(100)
    >>> print(*export.verify("model").problems)
    NumPy: policy.tfops is cut off: it holds 100 of ... bytes.

    Args:
        directory: A folder written by `save` or `agents.PolicySaver`, or a run's folder.
        data: More inputs to check: a dict of arrays, an iterable or dataset of them, or
            the paths of data files.
        model: The model or policy in memory, to compare with as well.
        run_c: Also compile the export's C with $CC or cc, and run it. C can do anything, so ask
            for this only if you trust the folder.
        aot: Also compile the policy ahead of time and run it from C++.
        tolerance: The largest relative difference allowed. Buckets must be identical.
        seed: Seeds the generated inputs.
    """
    folder = manifest.locate(Path(directory))
    with atomic.reading(folder):
        pinned = manifest.read(folder).pinned
        adapter = None if model is None else model_adapter.describe(model, pinned=pinned)
        return check(folder, data, adapter, run_c=run_c, aot=aot, tolerance=tolerance, seed=seed)


def check(
    folder: Path,
    data: Data,
    adapter: model_adapter.ModelAdapter | None,
    *,
    run_c: bool = False,
    aot: bool = False,
    tolerance: float = TOLERANCE,
    seed: int = 0,
) -> Report:
    """`verify`, for a model that already has its adapter."""
    if not tolerance >= 0:
        raise ValueError(f"`tolerance` must be 0 or more. Received {tolerance}.")
    if aot:
        ahead_of_time.find_compiler()
    state = _Check(folder, manifest.read(folder), tolerance)
    with tempfile.TemporaryDirectory(prefix="tfops-") as scratch, contextlib.ExitStack() as stack:
        state.open_generated(stack, run_c=run_c)
        saved = state.open_runtimes(adapter, Path(scratch) if aot else None)
        if saved:
            limits.free_graphs(folder)
            given = (
                iter(())
                if data is None
                else probes.batches(data, saved.specs, saved.read, state.manifest)
            )
            # Bad data is refused before the slow part, and is no fault of the export.
            given = itertools.chain(list(itertools.islice(given, 1)), given)
            given = probes.regrouped(given, state.rows_at_once)
            for rows in itertools.chain(state.probes(saved, seed), given):
                state.compare(rows)
    return state.report(saved)


class _Check:
    """The runtimes of one export, and what has been found in them so far."""

    def __init__(self, folder: Path, contents: manifest.Manifest, tolerance: float) -> None:
        self._folder, self.manifest = folder, contents
        self._tolerances = tolerance, tolerance
        self._runners: dict[str, Runner] = {}
        self._results = {
            name: Result("skipped", note=why) for name, why in contents.skipped.items()
        }
        self._problems: list[Problem] = []
        self._encodings: list[numpy_runner.Encoding] = []
        self._rows = 0
        self.rows_at_once = 1

    def open_generated(self, stack: contextlib.ExitStack, *, run_c: bool) -> None:
        """Opens the ONNX form, and starts to compile the C until `stack` closes."""
        contents, wanted = self.manifest, []
        for form in (each for each in forms.FILES if each not in contents.skipped):
            if forms.FILES[form][0] not in contents.sizes:
                note = "An earlier release wrote this export. `tfops convert` adds the form."
                self._results[form] = Result("skipped", note=note)
            elif cut_off := self._cut_off(forms.FILES[form]):
                self._fail(form, [Problem(form, cut_off)])
            elif form == forms.C and not run_c:
                note = "The C was not run. If you trust it, pass `run_c` (--run-c)."
                self._results[form] = Result("skipped", note=note)
            else:
                wanted.append(form)
        if not wanted:
            return
        try:
            traced = program.trace(runtime.load(self._folder), contents)
        except Exception:  # The NumPy form's own row tells why.
            self._results |= dict.fromkeys(wanted, Result("skipped", note="NumPy failed."))
            return
        if forms.C in wanted:
            with self._faults_of(forms.C, "does not compile"):
                self._runners |= generated_runners.in_c(self._folder, traced, contents.name, stack)
        if forms.ONNX in wanted:
            with self._faults_of(forms.ONNX, "does not load"):
                self._runners[forms.ONNX] = generated_runners.in_onnx(self._folder, traced)

    def open_runtimes(
        self, adapter: model_adapter.ModelAdapter | None, scratch: Path | None
    ) -> tensorflow_runners.SavedModel | None:
        """Returns the SavedModel, without which there is nothing to make inputs for."""
        folder, contents, saved = self._folder, self.manifest, None
        if _NUMPY not in contents.skipped:
            with self._faults_of(_NUMPY, "does not load"):
                policy = runtime.load(folder)
                # An earlier release's export gets its schema when the runtime's file is upgraded.
                schema = contents.schema or policy.description.get("schema")
                self.manifest = contents = dataclasses.replace(contents, schema=schema)
                self._encodings = numpy_runner.encodings(policy)
                self._runners[_NUMPY] = numpy_runner.runner(policy, self._encodings)
                if bound := numpy_runner.one_at_a_time(policy, self._encodings):
                    self._runners[_ONE_ROW] = bound
                if contents.schema:
                    run = self._runners[_NUMPY]
                    self._runners[_PREDICT] = numpy_runner.through_schema(run, contents.rules())
                if fixed := numpy_runner.fixed_point(policy):
                    self._runners[_FIXED] = fixed
        widths = {len(encoding.columns) for encoding in self._encodings}
        with self._faults_of(_SAVED, "does not load"):
            saved = tensorflow_runners.SavedModel(folder, contents, widths)
        if not saved:
            return None
        tolerance = self._tolerances[0]
        self._tolerances = tolerance, max(tolerance, _COARSE_TOLERANCES.get(saved.precision, 0))
        self._runners[_SAVED] = saved.plain()
        if any(spec.dtype == tf.string for spec in saved.specs.values()):
            # Trying it may abort the process.
            self._results[_XLA] = Result("skipped", note="XLA cannot compile text inputs.")
        else:
            self._runners[_XLA] = saved.compiled()
        width = sum(spec.shape.num_elements() for spec in saved.specs.values()) + sum(widths)
        self.rows_at_once = probes.rows_at_once(width)
        if adapter:
            self._runners[_MEMORY] = tensorflow_runners.in_memory(adapter)
        if _LITE not in contents.skipped:
            with self._faults_of(_LITE, "does not load"):
                self._runners[_LITE] = lite_runner.runner(folder, contents, saved, widths)
        if contents.kind == "policy" and _LITE not in contents.skipped:
            self._results[_LLVM] = Result("ok")
            with self._faults_of(_LLVM, f"cannot be checked without {lite.FILE_NAME}"):
                self._fail(
                    _LLVM, [Problem(_LLVM, m) for m in llvm_rules.violations(folder, contents)]
                )
        if scratch:
            with self._faults_of(_AOT, "does not compile"):
                self._runners[_AOT] = ahead_of_time.runner(
                    folder, contents, saved.specs, saved.flat, scratch
                )
        if contents.state:
            first = {
                n: np.array(x, saved.specs[n].dtype.as_numpy_dtype)
                for n, x in contents.state.items()
            }
            self._runners = {n: episodes.carrying(run, first) for n, run in self._runners.items()}
        return saved

    def probes(self, saved: tensorflow_runners.SavedModel, seed: int) -> Iterator[Rows]:
        """The generated inputs, in batches."""

        def accepts(rows: Rows) -> bool:
            return all(map(saved.accepts, probes.evenly(rows, self.rows_at_once)))

        rows = probes.generate(saved, self.manifest, self._encodings, accepts, seed)
        return probes.evenly(rows, self.rows_at_once)

    def compare(self, rows: Rows) -> None:
        """Runs one batch everywhere. A runtime that fails is dropped from later batches."""
        answers = {}
        # The C runs last, which gives its compiler the most time.
        for name, run in sorted(self._runners.items(), key=lambda pair: pair[0] in _IN_C):
            with self._faults_of(name, "does not run"):
                answers[name] = run(rows)
        if _SAVED not in answers:
            return
        self._rows += row_count(rows)
        judge = self._judge(answers)
        reference = _reference(answers, judge)
        # Blame runs the NumPy runtime again, even after it has been dropped.
        runners = dict(self._runners)
        for name in answers:
            if name in (_ONE_ROW, _PREDICT) and _NUMPY not in self._runners:
                self._runners.pop(name)  # It reads the same file, and would repeat its faults.
                self._results[name] = Result("skipped", note="NumPy failed.")
                continue
            with self._faults_of(name, "does not match"):
                found = judge(answers[reference], answers[name])
                before = self._results.get(name, Result("ok"))
                self._results[name] = Result(
                    "ok",
                    max(found.largest, before.largest_difference or 0.0),
                    found.near_ties + before.near_ties,
                    "the reference" if name == reference else "",
                )
                if found.wrong_rows.any():
                    retry = self._retry(runners, reference, name)
                    where = "the model in memory" if reference == _MEMORY else reference
                    self._fail(name, blame.explain(name, where, rows, found, retry))

    def report(self, saved: tensorflow_runners.SavedModel | None) -> Report:
        """Everything found, with runtimes in the order of deployment."""
        for name in self._runners.keys() - self._results.keys():
            self._results[name] = Result("skipped", note="There is no SavedModel to compare with.")
        modes = {}
        if saved and self.manifest.kind == "policy":
            unusable = [name for name, result in self._results.items() if result.status != "ok"]
            modes = llvm_rules.modes(self.manifest, saved, unusable)
        if self._results.get(_LLVM, Result("failed")).status == "ok":
            able = ", ".join(mode for mode, why in modes.items() if not why) or "none"
            note = f"The modes that can load it: {able}." if modes else "It is not for LLVM."
            self._results[_LLVM] = Result("ok", note=note)
        order = [_MEMORY, _SAVED, _XLA, _LITE, _NUMPY, _ONE_ROW, _PREDICT, _FIXED]
        order += [forms.ONNX, *_IN_C, _AOT, _LLVM]
        results = {name: self._results[name] for name in order if name in self._results}
        problems = sorted(self._problems, key=lambda problem: order.index(problem.runtime))
        return Report(str(self._folder), self._rows, results, tuple(problems), modes)

    def _judge(self, answers: Mapping[str, Answers]) -> Judge:
        columns = answers[_NUMPY].intermediates if _NUMPY in answers else []
        return Judge(self._encodings, columns, answers[_SAVED], *self._tolerances)

    def _retry(self, runners: Mapping[str, Runner], reference: str, suspect: str) -> blame.Retry:
        def retry(expected: Rows, received: Rows) -> Comparison:
            needed = {reference, _SAVED, _NUMPY} & runners.keys()
            answers = {name: runners[name](expected) for name in needed}
            return self._judge(answers)(answers[reference], runners[suspect](received))

        return retry

    def _fail(self, name: str, problems: list[Problem]) -> None:
        if problems:
            self._problems += problems
            self._runners.pop(name, None)
            before = self._results.get(name, Result("failed"))
            self._results[name] = dataclasses.replace(before, status="failed")

    @contextlib.contextmanager
    def _faults_of(self, name: str, failure: str) -> Iterator[None]:
        """Reports an error as a fault of one runtime. Loaders raise errors of every type."""
        try:
            yield
        except NoCompiler as error:
            self._runners.pop(name, None)
            self._results[name] = Result("skipped", note=str(error))
        except Exception as error:
            if name == _XLA and isinstance(error, tf.errors.OpError):
                del self._runners[name]
                self._results[name] = Result("skipped", note=_why_not_compiled(error))
                return
            files = _FILES.get(name, ())
            message = f"{files[0] if files else 'it'} {failure}: {first_line(error)}"
            self._fail(name, [Problem(name, self._cut_off(files) or message)])

    def _cut_off(self, prefixes: tuple[str, ...]) -> str | None:
        """Names a file that is shorter than it was written. Loaders seldom do."""
        for file, size in self.manifest.sizes.items():
            path = self._folder / file
            if file.startswith(prefixes) and not path.is_file():
                return f"{file} is missing."
            if file.startswith(prefixes) and path.stat().st_size < size:
                return f"{file} is cut off: it holds {path.stat().st_size:,} of {size:,} bytes."
        return None


def _why_not_compiled(error: Exception) -> str:
    op = re.search(r"_JIT: (\w+)|with op (\w+)", str(error))
    return f"XLA cannot compile {(op[1] or op[2]) if op else 'one of its ops'}."


def _reference(answers: Mapping[str, Answers], judge: Callable[..., Comparison]) -> str:
    """The model in memory. Without it the SavedModel, unless both other files outvote it."""

    def agree(one: str, other: str) -> bool:
        with contextlib.suppress(ValueError):
            return not judge(answers[one], answers[other]).wrong_rows.any()
        return False

    if _MEMORY in answers:
        return _MEMORY
    outvoted = {_LITE, _NUMPY} <= answers.keys() and not agree(_SAVED, _NUMPY)
    return _NUMPY if outvoted and agree(_NUMPY, _LITE) else _SAVED
