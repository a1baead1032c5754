"""The bytes that the linker keeps of a corpus's objects, by the user's link or by one like it."""

import collections
import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tfops.llvm import builds, channel, clang, decisions, jobs, sizes, substitution
from tfops.llvm.advisor_types import Advisor
from tfops.llvm.link_command import LinkCommand

# Without these, the linker can drop or keep only whole objects.
SECTION_FLAGS = ("-ffunction-sections", "-fdata-sections")
_ANY_LINK = ("--gc-sections", "--eh-frame-hdr", "--strip-all", "--unresolved-symbols=ignore-all")
# Keeps what a shared library would, but takes objects of any relocation model, with symbols
# that several programs of one build define.
_AS_A_LIBRARY = ("--entry=0", "--allow-multiple-definition", "--noinhibit-exec")


def project_of(module: str, projects: bool) -> str:
    """The top folder of a module's name if those are separate `projects`."""
    return module.rpartition("/")[0].partition("/")[0] if projects else ""


def flags_for(link: LinkCommand | None) -> tuple[str, ...]:
    """What to add to each compile. The user's own link takes their objects as they are."""
    return () if link else SECTION_FLAGS


def linked_sizes(
    objects: Mapping[str, bytes],
    projects: bool = False,
    link: LinkCommand | None = None,
    options: Mapping[str, builds.Build] | None = None,
    advisor: Advisor | None = None,
) -> dict[str, sizes.Size]:
    """Links each project's objects, which are given by module name.

    Args:
        link: The user's command. Without it, the link is a usual one with `--gc-sections`.
        options: How each module of the corpus was compiled, which a usual link follows.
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
                attempts = iter([substitution.with_objects(link, files, options or files, scratch)])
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
    if cpu := build.values.get("-target-cpu"):
        lld.append(f"-plugin-opt=mcpu={cpu}")
    if build.shared:
        yield link(*lld, "-shared", *_AS_A_LIBRARY)
        return
    if "-pic-level" in build.values:
        lld.append("-pie")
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
    attempts: Iterable[LinkCommand], output: Path, advisor: Advisor | None
) -> sizes.Size:
    decision = decisions.INLINING_IN_BACKENDS if advisor else None
    # The channel serves one module at a time.
    jobs_limit = ["--thinlto-jobs=1"] if advisor else []
    for attempt in attempts:
        linker = channel.Channel([*attempt.to(output), *jobs_limit], decision, timeout=None)
        with contextlib.suppress(channel.CompileError):
            linker.run(advisor)
            return sizes.section_bytes(output)
    raise RuntimeError(f"The objects did not link: {jobs.first_error(linker.diagnostics)}")
