"""Puts our objects into a user's link command, in the places of the build's own."""

import collections
import dataclasses
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath

from tfops.llvm import clang, embedded
from tfops.llvm.link_command import INPUTS, LinkCommand


def with_objects(
    link: LinkCommand, files: Mapping[str, Path], names: Iterable[str], scratch: Path
) -> LinkCommand:
    """The command with `files`, by module name. It gets them as inputs if it names no module.

    `names` are all the corpus's modules. One that has no file keeps the build's object.
    """
    modules = _Modules(names)

    def replaced(word: str) -> list[str]:
        path = link.folder / word
        if word[:1] != "-" and path.is_file():
            if path.suffix in embedded.OBJECT_SUFFIXES:
                return [str(files.get(modules.at(path), word))]
            if path.suffix == ".a":
                members = list(embedded.members(path))
                ours = [files.get(modules.of_member(member)) for member, _ in members]
                if any(ours):
                    return _repacked(path.name, [each for _, each in members], ours, scratch)
        return [word]

    words = [each for word in link.words for each in replaced(_archive_for(word, link))]
    if not modules.found:
        at = words.index(INPUTS)
        words[at:at] = map(str, files.values())
    elif modules.found.isdisjoint(files):
        raise ValueError(f"The link command leaves out the measured modules, such as {min(files)}.")
    return dataclasses.replace(link, words=tuple(words))


def _repacked(name: str, theirs: list[bytes], ours: list[Path | None], scratch: Path) -> list[str]:
    """The inputs that stand for an archive."""
    work = Path(tempfile.mkdtemp(dir=scratch))
    loose = []
    packed = []
    for number, (original, file) in enumerate(zip(theirs, ours, strict=True)):
        content = file.read_bytes() if file else original
        # The link did take a member that reached a back end, even if its calls are now inlined.
        if content[:4] != original[:4]:
            loose.append(str(file))
        else:
            (work / f"{number}.o").write_bytes(content)
            packed.append(f"{number}.o")
    subprocess.run([clang.tool("llvm-ar"), "qcs", name, *packed], cwd=work, check=True)
    return [*loose, str(work / name)]


class _Modules:
    """Tells which module a file of the build is, or "" if none. `found` has those told so far."""

    def __init__(self, names: Iterable[str]) -> None:
        self.found: set[str] = set()
        self._by_stem = collections.defaultdict(list)
        for name in names:
            self._by_stem[PurePath(name).name].append(name)

    def at(self, path: Path) -> str:
        """The longest name that the path ends with. MLGO's names keep the object's suffix."""
        spellings = (f"/{path.resolve()}", f"/{path.resolve().with_suffix('')}")
        ends = (n for n in self._like(path) if any(s.endswith(f"/{n}") for s in spellings))
        name = max(ends, key=len, default="")
        self.found.update(filter(None, [name]))
        return name

    def of_member(self, member: Path) -> str:
        """An archive does not keep folders, so the object that it came from has just its stem."""
        if name := self.at(member):
            return name
        names = self._like(member)
        if names[1:]:
            raise ValueError(
                f"The archive member {member.name} could be the module {names[0]} or {names[1]}. "
                "Name the objects themselves in the link command."
            )
        self.found.update(names)
        return "".join(names)

    def _like(self, path: Path) -> list[str]:
        return [*self._by_stem[path.stem], *self._by_stem[path.name]]


def _archive_for(word: str, link: LinkCommand) -> str:
    """The path that `-lNAME` stands for, if that is an archive and not one of the system's."""
    if not word.startswith("-l"):
        return word
    folders = (link.folder / each[2:] for each in link.words if each.startswith("-L"))
    files = (folder / f"lib{word[2:]}{suffix}" for folder in folders for suffix in (".so", ".a"))
    found = next(filter(Path.is_file, files), Path())
    is_the_users = found.suffix == ".a" and not found.resolve().is_relative_to("/usr/lib")
    return str(found) if is_the_users else word
