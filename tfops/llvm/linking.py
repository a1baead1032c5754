"""What the linker keeps of a set of objects: one copy of shared code, and none that is unused."""

import collections
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tfops.llvm import sizes

# Without these, the linker can drop or keep only whole objects.
SECTION_FLAGS = ("-ffunction-sections", "-fdata-sections")
# Keeps what a shared library would, but takes objects of any relocation model, with symbols
# that are undefined or that several programs of one build define.
_LINK_FLAGS = (
    *("--gc-sections", "--gc-keep-exported", "--eh-frame-hdr", "--entry=0", "--strip-all"),
    *("--unresolved-symbols=ignore-all", "--allow-multiple-definition", "--noinhibit-exec"),
)
WHOLE_CORPUS = ""


def project_of(module: str, projects: bool) -> str:
    """The top folder of a module's name if those are separate `projects`."""
    return module.rpartition("/")[0].partition("/")[0] if projects else WHOLE_CORPUS


def linked_sizes(objects: Mapping[str, bytes], projects: bool = False) -> dict[str, sizes.Size]:
    """Links each project's objects, given by module name, with `--gc-sections`."""
    linker = shutil.which("ld.bfd")
    if not linker:
        raise FileNotFoundError("Linked sizes need GNU ld. Install it: apt-get install binutils.")
    members = collections.defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="tfops-") as scratch:
        for number, name in enumerate(sorted(objects)):
            Path(scratch, f"{number}.o").write_bytes(objects[name])
            members[project_of(name, projects)].append(f"{number}.o")
        return {project: _link(linker, Path(scratch), files) for project, files in members.items()}


def _link(linker: str, folder: Path, files: list[str]) -> sizes.Size:
    (folder / "inputs").write_text("\n".join(files))
    command = [linker, *_LINK_FLAGS, "@inputs", "-o", "linked"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if run.returncode:
        raise RuntimeError(f"The objects did not link: {run.stderr.strip()[-500:]}")
    return sizes.section_bytes(folder / "linked")
