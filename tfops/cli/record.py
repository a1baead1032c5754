"""`tfops record`: the compiler's decisions on a corpus become traces."""

import collections
import json
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from tfops import data
from tfops.cli import console
from tfops.llvm import advisors, channel, compiling, corpus, decisions, recording
from tfops.outputs import atomic, ownership

TRACES = "traces.tfrecord.gz"


def _recognise(folder: Path) -> list[str]:
    """Traces from before folders had a record. We give gzip neither a name nor a time."""
    with (folder / TRACES).open("rb") as file:
        unnamed = file.read(10) == b"\x1f\x8b\x08\0\0\0\0\0\x02\xff"
    return [TRACES] if unnamed and _OUTPUT.kind not in ownership.read(folder) else []


_OUTPUT = atomic.Output("recording", (TRACES,), _recognise)


@click.command("record")
@click.argument("corpus_dir", metavar="CORPUS", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The traces' folder.")
@click.option("--policy", default="default", help="An exported policy, to decide in clang's place.")
@click.option(
    "--decision",
    type=click.Choice(list(decisions.DECISIONS)),
    help="What to record. [default: the policy's own, or inlining]",
)
@click.option("--workers", "--jobs", "-j", type=click.IntRange(1), help="[default: cores]")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=channel.DEFAULT_TIMEOUT,
    show_default=True,
    help="Seconds for one compile.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    corpus_dir: Path,
    out: Path,
    policy: str,
    decision: str | None,
    workers: int | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Record the compiler's decisions on a corpus as traces, one episode for each module.

    The result compares the objects' code and data with what clang makes alone.
    """
    modules = corpus.Corpus(corpus_dir)
    advisor = None
    kind = decisions.DECISIONS[decision or "inlining"]
    if policy != "default":
        advisor, kind = advisors.load(policy)
        if decision and decisions.DECISIONS[decision].action != kind.action:
            raise ValueError(f"The policy in {policy} decides {kind.name}, not {decision}.")
    totals: collections.Counter[str] = collections.Counter()
    failures: list[str] = []

    def record(module: corpus.LoadedModuleSpec) -> recording.Recording:
        return recording.record_module(module, advisor, kind, timeout=timeout)

    def episodes() -> Iterator[dict[str, np.ndarray]]:
        with console.progress(f"Recording {kind.name}", len(modules)) as update:
            for done, result in enumerate(compiling.each(record, modules, workers), 1):
                if isinstance(result, channel.CompileError):
                    failures.append(str(result))
                    continue
                totals.update(
                    modules=1,
                    decisions=result.steps,
                    baseline_bytes=result.baseline_bytes,
                    policy_bytes=result.policy_bytes,
                )
                update(done, f"{totals['decisions']:,} decisions")
                if result.steps:
                    yield result.episode
        if not totals["decisions"]:
            cause = failures[0] if failures else "Was it built with -Oz?"
            raise ValueError(f"No module of {corpus_dir} gave an {kind.name} decision. {cause}")

    with atomic.new_directory(out, _OUTPUT) as staged:
        data.write_episodes(staged / TRACES, episodes())
    for failure in failures:
        console.notice(f"Skipped: {failure}")
    if as_json:
        print(json.dumps({"out": str(out / TRACES), **totals, "failures": failures}))
        return
    header = ("Modules", "Decisions", "Bytes, clang alone", "Bytes, as recorded", "Failed")
    console.table(header, [[f"{count:,}" for count in (*totals.values(), len(failures))]])
    console.say(f"Wrote {out / TRACES}")
