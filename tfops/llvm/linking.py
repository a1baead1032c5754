"""The bytes that the linker keeps of a corpus's objects, by the user's link or by one like it."""

import collections
import dataclasses
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from tfops.llvm import builds, channel, clang, compiling, decisions, embedded, jobs, sizes
from tfops.llvm.link_command import INPUTS, LinkCommand

# Without these, the linker can drop or keep only whole objects.
SECTION_FLAGS = ("-ffunction-sections", "-fdata-sections")
_ANY_LINK = ("--gc-sections", "--eh-frame-hdr", "--strip-all", "--unresolved-symbols=ignore-all")
# Keeps what a shared library would, but takes objects of any relocation model, with symbols
# that several programs of one build define.
_AS_A_LIBRARY = ("--entry=0", "--allow-multiple-definition", "--noinhibit-exec")
WHOLE_CORPUS = ""


def project_of(module: str, projects: bool) -> str:
    """The top folder of a module's name if those are separate `projects`."""
    return module.rpartition("/")[0].partition("/")[0] if projects else WHOLE_CORPUS


def flags_for(link: LinkCommand | None) -> tuple[str, ...]:
    """What to add to each compile. The user's own link takes their objects as they are."""
    return () if link else SECTION_FLAGS


def linked_sizes(
    objects: Mapping[str, bytes],
    projects: bool = False,
    *,
    link: LinkCommand | None = None,
    options: Mapping[str, builds.Build] | None = None,
    advisor: compiling.Advisor | None = None,
) -> dict[str, sizes.Size]:
    """Links each project's objects, which are given by module name.

    Args:
        link: The user's command. Without it, the link is a usual one with `--gc-sections`.
        options: How each module was compiled, which tells a usual LTO link what to make.
        advisor: Decides in ThinLTO's back ends.
    """
    members = collections.defaultdict[str, dict[str, Path]](dict)
    with tempfile.TemporaryDirectory(prefix="tfops-") as folder:
        scratch, found = Path(folder), {}
        for number, name in enumerate(sorted(objects)):
            (file := scratch / f"{number}.o").write_bytes(objects[name])
            members[project_of(name, projects)][name] = file
        for project, files in members.items():
            if link:
                attempts: Iterable[LinkCommand] = [_with_objects(link, files, scratch, projects)]
            else:
                build = (options or {}).get(next(iter(files))) or builds.Build(["-fPIC"])
                attempts = _usual_links(list(files.values()), build, scratch)
            found[project] = _first_that_links(attempts, scratch / "linked", advisor)
        return found


def _usual_links(files: list[Path], build: builds.Build, scratch: Path) -> Iterator[LinkCommand]:
    """GNU ld for this machine's own objects, and lld for LTO and for other targets."""

    def link(*words: str) -> LinkCommand:
        return LinkCommand((*words, *_ANY_LINK, "@inputs"), scratch, scratch, False)

    (scratch / "inputs").write_text("\n".join(file.name for file in files))
    if all(_machine(file) == _machine(Path("/proc/self/exe")) for file in files):
        if not (linker := shutil.which("ld.bfd")):
            raise FileNotFoundError("Linked sizes need GNU ld: apt-get install binutils.")
        yield link(linker, "--gc-keep-exported", *_AS_A_LIBRARY)
        return
    lld = [clang.tool("ld.lld")]
    lld += [f"-plugin-opt=mcpu={cpu}" for cpu in [build.values.get("-target-cpu")] if cpu]
    if build.shared:
        yield link(*lld, "-shared", *_AS_A_LIBRARY)
        return
    lld += ["-pie"] * ("-pic-level" in build.values)
    # LTO drops all that a program does not call, so one `main` makes it a program.
    yield link(*lld, "--entry=main", "--fatal-warnings")
    listing = ["env", f"--chdir={scratch}", clang.tool("llvm-nm"), "-gUWj", "--quiet", "@inputs"]
    names = (line for line in jobs.run(listing)[1].split("\n") if line[-1:] not in ("", ":"))
    (scratch / "kept").write_text("".join(f"-u {name}\n" for name in names))
    yield link(*lld, "@kept", *_AS_A_LIBRARY)


def _machine(file: Path) -> bytes:
    with file.open("rb") as stream:
        header = stream.read(20)
    return header[:6] + header[18:]


def _first_that_links(
    attempts: Iterable[LinkCommand], output: Path, advisor: compiling.Advisor | None
) -> sizes.Size:
    for attempt in attempts:
        command, decision = attempt.to(output), None
        if advisor:
            # The channel serves one module at a time.
            decision = decisions.INLINING_IN_BACKENDS
            command += ["--thinlto-jobs=1", *decision.flags()]
        with channel.Channel(command, decision, add_flags=False, timeout=None) as linker:
            if advisor:
                linker.answer(advisor)
            try:
                linker.finish()
                return sizes.section_bytes(output)
            except channel.CompileError:
                printed = linker.diagnostics
    raise RuntimeError(f"The objects did not link: {jobs.first_error(printed)}")


def _with_objects(
    link: LinkCommand, files: Mapping[str, Path], scratch: Path, projects: bool
) -> LinkCommand:
    """Puts our objects where the command names theirs, or as its inputs if it names none."""
    by_stem = collections.defaultdict(list)
    for name in files:
        by_stem[PurePath(name).name].append(name)

    def ours(path: PurePath) -> Path | None:
        """The module whose name has the longest ending in common with the path, if one has."""
        # MLGO's corpora keep an object's suffix in its name.
        names = [*by_stem[path.stem], *by_stem[path.name]]
        common = {name: _common_ending(PurePath(name).parent, path.parent) for name in names}
        best = [name for name in names if common[name] == max(common.values())]
        if best[1:]:
            raise ValueError(f"The link's {path} could be the module {best[0]} or {best[1]}.")
        return files[best[0]] if best else None

    def replaced(word: str) -> str:
        path = link.folder / word
        if word[:1] == "-" or not path.is_file() or not path.suffix:
            return word
        if path.suffix != ".a":
            return str(ours(path) or word) if path.suffix in embedded.OBJECT_SUFFIXES else word
        held = list(embedded.members(path))
        folder = embedded.members_folder(path)
        parts = [ours(folder / name) for name, _ in held]
        if not any(parts):
            return word
        work = Path(tempfile.mkdtemp(dir=scratch))
        for number, ((_, content), part) in enumerate(zip(held, parts, strict=True)):
            (work / f"{number}.o").write_bytes(part.read_bytes() if part else content)
        names = [f"{number}.o" for number in range(len(held))]
        subprocess.run([clang.tool("llvm-ar"), "qcs", path.name, *names], cwd=work, check=True)
        return str(work / path.name)

    words = [replaced(word) for word in _with_libraries(link)]
    if not any(word.startswith(str(scratch)) for word in words):
        at = words.index(INPUTS)
        words[at:at] = map(str, files.values())
    elif projects:
        raise ValueError("With separate projects, the link command must name none of the objects.")
    return dataclasses.replace(link, words=tuple(words))


def _with_libraries(link: LinkCommand) -> list[str]:
    """Spells out `-lNAME` where it means an archive in one of the `-L` folders."""
    folders = [word[2:] for word in link.words if word.startswith("-L") and word[2:]]

    def spelt(word: str) -> str:
        files = (Path(f, f"lib{word[2:]}{suffix}") for f in folders for suffix in (".so", ".a"))
        found = next((file for file in files if (link.folder / file).is_file()), None)
        return str(found) if found and found.suffix == ".a" and _is_the_builds(found) else word

    return [spelt(word) if word.startswith("-l") else word for word in link.words]


def _is_the_builds(path: Path) -> bool:
    return not path.resolve().is_relative_to("/usr")


def _common_ending(first: PurePath, second: PurePath) -> int:
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return next((at for at, (a, b) in enumerate([*pairs, (0, 1)]) if a != b))
