"""`tfops corpus`: a finished build becomes a corpus."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

import click

from tfops.cli import console
from tfops.llvm import corpus, extraction, replay
from tfops.workers import threads

_NAMES_IN_A_MESSAGE = 3


@click.command("corpus")
@click.argument("build_dir", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The corpus folder.")
@click.option(
    "--flag",
    "flags",
    multiple=True,
    help="Add a flag to each command of compile_commands.json, as in --flag=-Oz.",
)
@click.option("--workers", "--jobs", "-j", type=click.IntRange(1), help="[default: cores]")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    build_dir: Path, out: Path, flags: tuple[str, ...], workers: int | None, as_json: bool
) -> None:
    """Turn a finished build into a corpus of modules, in MLGO's format.

    BUILD_DIR holds objects or archives built with `-Xclang -fembed-bitcode=all`, or a
    compile_commands.json, whose commands are run again, or what a ThinLTO link with
    `-Wl,--save-temps=import,--thinlto-emit-index-files` left. If it is already a corpus,
    it is checked and copied.
    """
    skipped: list[extraction.Unusable] = []
    found = extraction.candidates(build_dir, flags)
    if found:
        corpus.write(out, _usable(found, workers, skipped))
    elif (build_dir / corpus.DESCRIPTION).exists():
        corpus.copy(corpus.Corpus(build_dir), out)
    else:
        raise ValueError(
            f"{build_dir} has no objects and no compile commands. Build with "
            "-Xclang -fembed-bitcode=all, or have the build write compile_commands.json."
        )
    specs = corpus.Corpus(out).module_specs
    for unusable in skipped:
        console.notice(f"Skipped {unusable.name}: {unusable.reason}")
    if found and specs[0].has_thinlto:
        console.notice("The modules are those of ThinLTO's back ends, not of the first compile.")
    # A ThinLTO back end runs at -O2, and takes the wish for size from each function.
    if others := [spec.name for spec in specs if not spec.has_thinlto and spec.build.level != "z"]:
        console.notice(
            f"{len(others)} of {len(specs)} modules, such as {others[0]}, were not built with "
            "-Oz, the level at which tfops-cc applies a policy."
        )
    for path in sorted({path for spec in specs for path in replay.profiles(spec.command_line)}):
        console.notice(f"The corpus does not hold the profile {path}. Keep it where it is.")
    size = sum(spec.size for spec in specs)
    if as_json:
        result = {"out": str(out), "modules": len(specs), "bitcode_bytes": size}
        print(json.dumps({**result, "skipped": [dataclasses.asdict(each) for each in skipped]}))
        return
    console.table(
        ("Modules", "Skipped", "Bitcode bytes"), [(len(specs), len(skipped), f"{size:,}")]
    )
    console.say(f"Wrote {out}")


def _usable(
    found: list[extraction.Candidate], workers: int | None, skipped: list[extraction.Unusable]
) -> Iterator[corpus.LoadedModuleSpec]:
    with console.progress("Reading the build", len(found)) as update:
        results = threads.commands_in_order(extraction.Candidate.load, found, workers)
        for done, result in enumerate(results, 1):
            update(done, result.name)
            if isinstance(result, extraction.Unusable):
                skipped.append(result)
            else:
                yield result
    if len(skipped) == len(found):
        reasons = (f"{each.name}: {each.reason}" for each in skipped[:_NAMES_IN_A_MESSAGE])
        raise ValueError(f"None of the {len(found)} objects can be used. {'; '.join(reasons)}")
