"""Finds the modules of a finished build: in its objects, or through compile_commands.json."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

from tfops.llvm import channel, compilation_database, corpus, embedded
from tfops.outputs import atomic

Source = Callable[[], corpus.LoadedModuleSpec]


@dataclasses.dataclass(frozen=True)
class Unusable:
    """An object that gives no module: its path in the build, and what would put it right."""

    name: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Candidate:
    """What may become a module. `label` is its path in the build, and `name` that in a corpus.

    The first of its `sources` that succeeds gives the module.
    """

    label: str
    name: str
    sources: tuple[Source, ...]

    def load(self) -> corpus.LoadedModuleSpec | Unusable:
        for source in self.sources:
            try:
                return dataclasses.replace(source(), name=self.name)
            except (ValueError, OSError, channel.CompileError) as error:
                reason = str(error)
        return Unusable(self.label, reason)


def candidates(build: atomic.StrPath, extra_flags: Sequence[str] = ()) -> list[Candidate]:
    """A build's objects, archive members and compile commands, in name order.

    `build` is a folder or a compile_commands.json. If lld has left the inputs of ThinLTO's back
    ends in it, they are taken instead. `extra_flags` are added to each compile command. Without
    any, a command is run only if its object holds no bitcode.
    """
    path = Path(build).resolve()
    if not path.exists():
        raise FileNotFoundError(f"There is no build folder {build}.")
    if path.is_file() and path.suffix != ".json":
        raise NotADirectoryError(
            f"The build must be a folder or a {compilation_database.NAME}. Received {build}."
        )
    database = path / compilation_database.NAME if path.is_dir() else path
    root = database.parent
    files = sorted(filter(Path.is_file, path.rglob("*")))
    sources: dict[Path, list[Source]] = {}
    if backends := [file for file in files if file.name.endswith(embedded.IMPORTED)]:
        if extra_flags:
            raise ValueError(f"Extra flags cannot change {backends[0]}: it is already compiled.")
        for file in backends:
            read = functools.partial(embedded.from_backend, file)
            sources[_unused(embedded.object_of(file), sources)] = [read]
        return _named(sources, root)
    objects = [file for file in files if file.suffix in embedded.OBJECT_SUFFIXES]
    sources = {file: [functools.partial(_read, file)] for file in objects}
    compiled: set[str] = set()
    if database.exists():
        claimed: dict[Path, Path] = {}
        for entry in dict.fromkeys(compilation_database.read(database)):
            output = entry.output
            # Entries without -o, or from one command with several sources, can share an output.
            while claimed.setdefault(output, entry.source) != entry.source:
                output = output.with_name(f"{entry.source.stem}-{output.name}")
            again = functools.partial(compilation_database.module, entry, extra_flags)
            compiled.add(entry.output.name)
            built = [] if extra_flags else sources.get(output, [])[:1]
            sources[output] = [*built, again]
    elif extra_flags:
        raise ValueError(f"Extra flags need {database}: embedded bitcode is already compiled.")
    if archives := [file for file in files if file.suffix == ".a"]:
        seen = {hashlib.sha256(file.read_bytes()).digest() for file in objects}
        for archive in archives:
            for member, source in _members(archive, seen, compiled):
                sources[_unused(member, sources)] = [source]
    return _named(sources, root)


def _unused(path: Path, taken: Container[Path]) -> Path:
    return _unused(path.with_stem(f"{path.stem}_"), taken) if path in taken else path


def _read(file: Path) -> corpus.LoadedModuleSpec:
    return embedded.from_object(file.read_bytes(), file.parent)


def _members(archive: Path, seen: set[bytes], compiled: set[str]) -> Iterator[tuple[Path, Source]]:
    """An archive's objects, less those that the build also holds or compiles by themselves."""
    try:
        for path, content in embedded.members(archive):
            digest = hashlib.sha256(content).digest()
            if digest not in seen and path.name not in compiled:
                seen.add(digest)
                yield path, functools.partial(embedded.from_object, content, path.parent)
    except ValueError as error:
        yield archive, functools.partial(_refuse, error)


def _refuse(error: ValueError) -> corpus.LoadedModuleSpec:
    raise error


def _named(sources: dict[Path, list[Source]], root: Path) -> list[Candidate]:
    outside = [path for path in sources if not path.is_relative_to(root)]
    other_root = os.path.commonpath([path.parent for path in outside]) if outside else root
    found: dict[str, Candidate] = {}
    for path in sorted(sources):
        label = path.relative_to(root if path.is_relative_to(root) else other_root)
        name = str(label.with_suffix(""))
        while name in found:
            name += "_"
        found[name] = Candidate(str(label), name, tuple(sources[path]))
    return list(found.values())
