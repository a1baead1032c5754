"""Runs every form of an export on the same inputs, and reports where they differ."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops import runtime
from tfops.checks import blame, numpy_runner, probes
from tfops.checks.answers import Answers, Rows, Runner, in_episodes, row_count
from tfops.checks.comparison import COARSE_TOLERANCES, TOLERANCE, Comparison, Judge
from tfops.checks.report import Problem, Report, Result, first_line
from tfops.codegen import forms, program
from tfops.codegen.c.running import NoCompiler
from tfops.data import blocks
from tfops.export import ahead_of_time, folding, lite, llvm_rules, model_adapter, tensorflow_runners
from tfops.export.model_adapter import ModelAdapter
from tfops.export.tensorflow_runners import SavedModel
from tfops.export.type_names import Model
from tfops.outputs import atomic
from tfops.runtime import manifest, storage

_MEMORY = "in memory"
_SAVED = "SavedModel"
_XLA = "XLA"
_LITE = "TFLite"
_NUMPY = "NumPy"
_ONE_ROW, _PREDICT, _FIXED = "NumPy, one row", "predict", "Fixed point"
_AOT, _LLVM = "AOT", "LLVM rules"
# In the report, and in each run. The C comes late, which gives its compiler the most time.
_ORDER = [_MEMORY, _SAVED, _XLA, _LITE, _NUMPY, _ONE_ROW, _PREDICT, _FIXED]
_ORDER += [forms.ONNX, forms.C, forms.SMALL_C, _AOT, _LLVM]
_FILES = {_SAVED: ("saved_model.pb", "variables/", "assets/"), _LITE: (lite.FILE_NAME,)}
_FILES |= {_NUMPY: (storage.FILE_NAME,), forms.SMALL_C: forms.FILES[forms.C], **forms.FILES}


def verify(
    directory: atomic.StrPath,
    data: probes.Data = None,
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
    data: probes.Data,
    adapter: ModelAdapter | None,
    *,
    run_c: bool,
    tolerance: float,
    aot: bool = False,
    seed: int = 0,
) -> Report:
    """`verify`, for a model that already has its adapter."""
    if not tolerance >= 0:
        raise ValueError(f"`tolerance` must be 0 or more. Received {tolerance}.")
    if aot:
        ahead_of_time.find_compiler()
    with contextlib.ExitStack() as stack:
        state = _Check(folder, tolerance, stack)
        state.open_without_tensorflow(run_c=run_c)
        if state.open_with_tensorflow(adapter, aot=aot):
            folding.free_graphs(folder)
            for rows in state.batches(data, seed):
                state.compare(rows)
    return state.report()


class _Check:
    """The runtimes of one export, which are open until `stack` closes, and the findings so far."""

    def __init__(self, folder: Path, tolerance: float, stack: contextlib.ExitStack) -> None:
        self._folder = folder
        self._manifest = manifest.read(folder)
        self._stack = stack
        self._background = stack.enter_context(concurrent.futures.ThreadPoolExecutor(1))
        self._tolerance = self._output_tolerance = tolerance
        self._saved: SavedModel | None = None
        self._encodings: list[numpy_runner.Encoding] = []
        self._runners: dict[str, Runner] = {}
        self._results: dict[str, Result] = {}
        self._problems: list[Problem] = []
        self._rows = 0
        for name, why in self._manifest.skipped.items():
            self._skip(name, why)

    def open_without_tensorflow(self, *, run_c: bool) -> None:
        """Opens the NumPy and ONNX forms, and starts to compile the C."""
        folder = self._folder
        contents = self._manifest
        traced = None
        if _NUMPY not in contents.skipped:
            with self._faults_of(_NUMPY, "does not load"):
                policy = runtime.load(folder)
                self._open_numpy(policy)
                # If this fails, the NumPy form's own row or the manifest tells why.
                with contextlib.suppress(Exception):
                    traced = program.trace(policy, contents)
        for form in (each for each in forms.FILES if each not in contents.skipped):
            if forms.FILES[form][0] not in contents.sizes:
                note = "An earlier release wrote this export. `tfops convert` adds the form."
                self._skip(form, note)
            elif cut_off := self._cut_off(forms.FILES[form]):
                self._fail(form, [Problem(form, cut_off)])
            elif form == forms.C and not run_c:
                self._skip(form, "The C was not run. If you trust it, pass `run_c` (--run-c).")
            elif traced is None:
                self._skip(form, "NumPy failed.")
            else:
                failure = "does not compile" if form == forms.C else "does not load"
                with self._faults_of(form, failure):
                    self._runners |= forms.runners(form, folder, traced, contents.name, self._stack)

    def _open_numpy(self, policy: runtime.Policy) -> None:
        # An earlier release's export gets its schema when the runtime's file is upgraded.
        schema = self._manifest.schema or policy.description.get("schema")
        self._manifest = dataclasses.replace(self._manifest, schema=schema)
        self._encodings = numpy_runner.encodings(policy)
        self._runners[_NUMPY] = run = numpy_runner.runner(policy, self._encodings)
        if bound := numpy_runner.one_at_a_time(policy, self._encodings):
            self._runners[_ONE_ROW] = bound
        if schema:
            self._runners[_PREDICT] = numpy_runner.through_schema(run, self._manifest.rules())
        if fixed := numpy_runner.in_fixed_point(policy):
            self._runners[_FIXED] = fixed

    def open_with_tensorflow(self, adapter: ModelAdapter | None, *, aot: bool) -> bool:
        """Tells whether the SavedModel opened, without which there is nothing to make rows for."""
        folder = self._folder
        contents = self._manifest
        runners = self._runners
        widths = {len(encoding.columns) for encoding in self._encodings}
        with self._faults_of(_SAVED, "does not load"):
            self._saved = SavedModel(folder, contents, widths)
        saved = self._saved
        if not saved:
            return False
        coarse = (COARSE_TOLERANCES.get(dtype, 0) for dtype in saved.dtypes)
        self._output_tolerance = max([self._tolerance, *coarse])
        runners[_SAVED] = saved.plain
        if any(spec.dtype == object for spec in saved.inputs.values()):
            self._skip(_XLA, "XLA cannot compile text inputs.")  # Trying it may abort the process.
        else:
            runners[_XLA] = saved.compiled
        if adapter:
            runners[_MEMORY] = tensorflow_runners.in_memory(adapter)
        if _LITE not in contents.skipped:
            with self._faults_of(_LITE, "does not load"):
                runners[_LITE] = lite.runner(folder, contents, saved.inputs, saved.block, widths)
        if contents.kind == "policy" and _LITE not in contents.skipped:
            self._results[_LLVM] = Result("ok")
            with self._faults_of(_LLVM, f"cannot be checked without {lite.FILE_NAME}"):
                broken = llvm_rules.violations(folder, contents)
                self._fail(_LLVM, [Problem(_LLVM, message) for message in broken])
        if aot:
            with self._faults_of(_AOT, "does not compile"):
                runners[_AOT] = ahead_of_time.runner(folder, contents, saved, self._stack)
        if contents.state:
            first = {n: np.array(x, saved.inputs[n].dtype) for n, x in contents.state.items()}
            runners |= {name: in_episodes(run, first) for name, run in runners.items()}
        return True

    def batches(self, data: probes.Data, seed: int) -> Iterator[Rows]:
        """The generated inputs, and then the user's."""
        saved = self._saved
        contents = self._manifest
        assert saved
        most = probes.rows_at_once(saved.inputs, self._encodings)
        given = probes.batches(data, saved.inputs, saved.read, contents)
        # Bad data is refused before the slow part, and is no fault of the export.
        first = list(itertools.islice(given, 1))

        def accepts(rows: Rows) -> bool:
            return all(map(saved.accepts, probes.evenly(rows, most)))

        fake = saved.fake_rows(contents.edges.keys() - contents.keys.keys(), seed)
        rows = probes.generate(fake, contents, self._encodings, accepts, saved.truncated, seed)
        yield from probes.evenly(rows, most)
        # Each batch has a fixed cost in every runtime, so small ones are joined.
        yield from blocks.batches(itertools.chain(first, given), most)

    def compare(self, rows: Rows) -> None:
        """Runs one batch everywhere. A runtime that fails is dropped from later batches."""
        # Blame runs the NumPy runtime again, even after it has been dropped.
        runners = dict(self._runners)
        answers = self._run(rows)
        if _SAVED not in answers:
            return
        self._rows += row_count(rows)
        judge = self._judge(answers)
        reference = _reference(answers, judge)
        for name in answers:
            if name in (_ONE_ROW, _PREDICT) and _NUMPY not in self._runners:
                self._skip(name, "NumPy failed.")  # It would repeat that file's faults.
                continue
            with self._faults_of(name, "does not match"):
                found = judge(answers[reference], answers[name])
                before = self._results.get(name, Result("ok"))
                largest = max(found.largest, before.largest_difference or 0.0)
                note = "the reference" if name == reference else ""
                self._results[name] = Result(
                    "ok", largest, found.near_ties + before.near_ties, note
                )
                if found.wrong_rows.any():
                    retry = self._retry({n: runners[n] for n in answers}, reference, name)
                    where = "the model in memory" if reference == _MEMORY else reference
                    self._fail(name, blame.explain(name, where, rows, found, retry))

    def _run(self, rows: Rows) -> dict[str, Answers]:
        """The answers of the runtimes that run. XLA compiles on another thread meanwhile."""
        answers = {}
        compiled = _XLA in self._runners and self._background.submit(self._runners[_XLA], rows)
        for name in sorted(self._runners.keys() - {_XLA}, key=_ORDER.index):
            with self._faults_of(name, "does not run"):
                answers[name] = self._runners[name](rows)
        if compiled:
            with self._faults_of(_XLA, "does not run"):
                answers[_XLA] = compiled.result()
        return answers

    def report(self) -> Report:
        """Everything found."""
        for name in self._runners.keys() - self._results.keys():
            self._skip(name, "There is no SavedModel to compare with.")
        usable = [name for name, result in self._results.items() if result.status == "ok"]
        modes = {}
        if self._saved and self._manifest.kind == "policy":
            modes = llvm_rules.modes(self._manifest, self._saved, usable)
        if _LLVM in usable:
            able = ", ".join(mode for mode, why in modes.items() if not why) or "none"
            note = f"The modes that can load it: {able}." if modes else "It is not for LLVM."
            self._results[_LLVM] = Result("ok", note=note)
        results = {name: self._results[name] for name in _ORDER if name in self._results}
        problems = sorted(self._problems, key=lambda problem: _ORDER.index(problem.runtime))
        return Report(str(self._folder), self._rows, results, tuple(problems), modes)

    def _judge(self, answers: Mapping[str, Answers]) -> Judge:
        columns = answers[_NUMPY].intermediates if _NUMPY in answers else []
        tolerances = self._tolerance, self._output_tolerance
        return Judge(self._encodings, columns, answers[_SAVED], *tolerances)

    def _retry(self, runners: Mapping[str, Runner], reference: str, suspect: str) -> blame.Retry:
        def retry(expected: Rows, received: Rows) -> Comparison:
            needed = {reference, _SAVED, _NUMPY} & runners.keys()
            answers = {name: runners[name](expected) for name in needed}
            return self._judge(answers)(answers[reference], runners[suspect](received))

        return retry

    def _skip(self, name: str, note: str) -> None:
        self._runners.pop(name, None)
        self._results[name] = Result("skipped", note=note)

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
            self._skip(name, str(error))
        except Exception as error:
            if name == _XLA and isinstance(error, tf.errors.OpError):
                op = re.search(r"(?:_JIT: |with op )(\w+)", str(error))
                self._skip(name, f"XLA cannot compile {op[1] if op else 'one of its ops'}.")
                return
            files = _FILES.get(name, ())
            message = f"{files[0] if files else 'it'} {failure}: {first_line(error)}"
            self._fail(name, [Problem(name, self._cut_off(files) or message)])

    def _cut_off(self, prefixes: tuple[str, ...]) -> str | None:
        """Names a file that is shorter than it was written. Loaders seldom do."""
        for file, size in self._manifest.sizes.items():
            path = self._folder / file
            if file.startswith(prefixes) and not path.is_file():
                return f"{file} is missing."
            if file.startswith(prefixes) and path.stat().st_size < size:
                return f"{file} is cut off: it holds {path.stat().st_size:,} of {size:,} bytes."
        return None


def _reference(answers: Mapping[str, Answers], judge: Judge) -> str:
    """The model in memory. Without it the SavedModel, unless both other files outvote it."""

    def agree(one: str, other: str) -> bool:
        with contextlib.suppress(ValueError):
            return not judge(answers[one], answers[other]).wrong_rows.any()
        return False

    if _MEMORY in answers:
        return _MEMORY
    outvoted = {_LITE, _NUMPY} <= answers.keys() and not agree(_SAVED, _NUMPY)
    return _NUMPY if outvoted and agree(_NUMPY, _LITE) else _SAVED
