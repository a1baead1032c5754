"""What a check of an export found."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class Problem:
    """One fault. `feature` and `value` are the input behind it, where one is."""

    runtime: str
    message: str
    feature: str | None = None
    value: object = None

    def __str__(self) -> str:
        return f"{self.runtime}: {self.message}"


@dataclasses.dataclass(frozen=True)
class Result:
    """How one runtime did.

    Attributes:
        status: "ok", "failed", or "skipped" if it cannot run this kind of model.
        largest_difference: The largest relative difference from the reference, over the
            encoded columns, the logits and the outputs. None if it did not run.
        near_ties: The rows where it chose another action, whose logit was equal within
            the tolerance. They are not faults.
    """

    status: str
    largest_difference: float | None = None
    near_ties: int = 0
    note: str = ""


@dataclasses.dataclass(frozen=True)
class Report:
    """The outcome of `verify`. Print it for a table.

    >>> from tfops import export
    >>> report = export.Report("model", 120, {}, ())  # As `save` and `verify` return one.
    >>> report.ok, report.verdict()
    (True, 'model passed: its runtimes agree on 120 inputs.')

    Attributes:
        directory: The export's folder.
        rows: The number of inputs that each runtime was given.
        runtimes: Each runtime's result, by name.
        problems: The faults that were found, each with a runtime and a message.
        llvm_modes: For a policy that makes one of LLVM's decisions, why each of the modes
            "development", "release" and "interactive" cannot load it, or "" if it can.
    """

    HEADER = ("Runtime", "Result", "Largest difference", "Near-ties", "Note")

    directory: str
    rows: int
    runtimes: dict[str, Result]
    problems: tuple[Problem, ...]
    llvm_modes: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether no fault was found."""
        return not self.problems

    @property
    def skipped(self) -> dict[str, str]:
        """Why each skipped runtime was skipped."""
        return {name: r.note for name, r in self.runtimes.items() if r.status == "skipped"}

    def table(self) -> list[tuple[str, ...]]:
        """One row of text for each runtime, under `HEADER`."""
        rows: list[tuple[str, ...]] = []
        for name, result in self.runtimes.items():
            difference = result.largest_difference
            ties = result.near_ties
            if difference is None:
                rows.append((name, result.status, "", "", result.note))
            else:
                rows.append((name, result.status, f"{difference:.1e}", str(ties), result.note))
        return rows

    def remarks(self) -> list[str]:
        """The lines under the table: LLVM's modes, and then the problems."""
        modes = []
        for mode, obstacle in self.llvm_modes.items():
            verdict = f"cannot load this policy: {obstacle}" if obstacle else "can load it"
            modes.append(f"LLVM's {mode} mode {verdict}.")
        return [*modes, *map(str, self.problems)]

    def verdict(self) -> str:
        """The outcome in one sentence."""
        if not self.ok:
            found = "1 problem" if len(self.problems) == 1 else f"{len(self.problems)} problems"
            return f"{self.directory} failed its check, with {found}."
        return f"{self.directory} passed: its runtimes agree on {self.rows:,} inputs."

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values."""
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        rows = [self.HEADER, *self.table()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *self.remarks(), self.verdict()])


class VerificationError(RuntimeError):
    """An export failed its check, and was not written.

    >>> import tensorflow as tf
    >>> from tfops import export
    >>> noise = tf.keras.layers.Lambda(lambda x: x + tf.random.uniform(tf.shape(x)))
    >>> try:
    ...     export.save(noise, "model", inputs=tf.TensorSpec([None, 1]))
    ... except export.VerificationError as error:
    ...     print(error.report.runtimes["SavedModel"].status)
    failed

    Args:
        report: The check's findings, which the attribute of that name keeps.
    """

    def __init__(self, report: Report) -> None:
        problems = " ".join(map(str, report.problems[:3]))
        super().__init__(f"{report.verdict()} Nothing was written. {problems}")
        self.report = report

    def __reduce__(self) -> tuple[type["VerificationError"], tuple[Report]]:
        return type(self), (self.report,)


def first_line(error: BaseException) -> str:
    """The line of an error that states its cause. TensorFlow's errors run to pages."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if "error: " in line]
    if lines and lines[0].endswith(":"):  # A heading, such as "in user code:".
        causes.append(lines[-1])
    return (causes or lines or [type(error).__name__])[0].rpartition("error: ")[2][:300]
