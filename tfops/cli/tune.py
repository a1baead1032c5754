"""`tfops tune`: the linker's LLVM switches that make one LTO link smallest."""

import json
from pathlib import Path
from typing import Any

import click

from tfops.cli import console
from tfops.llvm.tune import tuning


@click.command("tune", context_settings={"allow_interspersed_args": False})
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The run's folder.")
@click.option(
    "--test",
    metavar="COMMAND",
    help="A shell command that a candidate must pass. The candidate is at {} if the command has "
    "that, and otherwise stands in for the link's output while the test runs.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    default=tuning.DEFAULT_MINUTES,
    show_default=True,
    help="The most time to spend, over all resumes.",
)
@click.option("--rounds", type=click.IntRange(min=0), help="Stop here. Such a run repeats exactly.")
@click.option("--workers", "-j", "num_workers", type=click.IntRange(min=0), help="[default: cores]")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask cluster that sees the same files.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.argument("link", metavar="-- LINK_COMMAND...", nargs=-1, required=True)
def command(link: tuple[str, ...], out: Path, as_json: bool, **options: Any) -> None:
    """Search the linker's LLVM switches for those that make one LTO link smallest.

    The result is OUT/link.rsp. Add it to the link command as @OUT/link.rsp; the build then
    needs no tfops. Run the same command again to resume.
    """
    with console.progress("Tuning", 60 * options["minutes"], announce=False) as update:
        result = tuning.tune(link, out, progress=update, **options)
    for switch, reason in result.rejected.items():
        console.notice(f"Left out {switch}: {reason}.")
    say = console.notice if as_json else console.say
    file = out / tuning.RESPONSE_FILE
    if as_json:
        print(json.dumps({**result.as_json(), "response_file": str(file)}, indent=2))
    elif result.switches:
        rows = [(s, "needed" if n is None else f"{n:,}") for s, n in result.switches.items()]
        console.table(("Switch", "Bytes that it saves beside the others"), rows)
    say(
        f"Code and data: {result.baseline_bytes:,} bytes before and {result.tuned_bytes:,} after, "
        f"{result.percent_smaller:.2f}% smaller, in {result.links:,} links."
    )
    if not result.finished:
        say("The search was cut short. Run it again with more --minutes or --rounds to go on.")
    if result.test_seconds:
        before, after = result.test_seconds
        say(f"The test passed. It took {after:.2f} s, against {before:.2f} s before.")
    else:
        say("The result was not run, since there was no --test. Test it before you ship it.")
    say("Smaller code may run slower, so measure what matters to you.")
    say(f"Wrote {file} and {out / tuning.RESULT}. Add @{file} to the link command.")
