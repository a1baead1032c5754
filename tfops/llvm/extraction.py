"""Finds the modules of a finished build: in its objects, or through compile_commands.json."""

import dataclasses
import functools
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from tfops.formats import atomic
from tfops.llvm import channel, compilation_database, corpus

__all__ = ["Candidate", "Unusable", "candidates"]

_OBJECT_SUFFIXES = (".o", ".obj", ".os")
_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_HOW = "build with -Xclang -fembed-bitcode=all"


@dataclasses.dataclass(frozen=True)
class Unusable:
    """An object that gives no module, and why."""

    name: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Candidate:
    """What may become a module. `sources` give its object; the first that is usable wins."""

    label: str
    name: str
    sources: tuple[Callable[[], bytes], ...]

    def load(self) -> corpus.LoadedModuleSpec | Unusable:
        for source in self.sources:
            try:
                return _module(self.name, source())
            except (ValueError, OSError, channel.CompileError) as error:
                reason = str(error)
        return Unusable(self.label, reason)


def candidates(build: atomic.StrPath, extra_flags: Sequence[str] = ()) -> list[Candidate]:
    """The objects under `build` and the entries of its compile_commands.json, in name order.

    `build` may be that file itself. An entry is compiled again, with `extra_flags`, unless there
    are none and its object already holds bitcode.
    """
    path = Path(build).resolve()
    if not path.exists():
        raise FileNotFoundError(f"There is no build folder {build}.")
    if path.is_file() and path.suffix != ".json":
        raise NotADirectoryError(
            f"The build must be a folder or a {compilation_database.NAME}. Received {build}."
        )
    root, database = (
        (path, path / compilation_database.NAME) if path.is_dir() else (path.parent, path)
    )
    sources: dict[Path, list[Callable[[], bytes]]] = {}
    if path.is_dir():
        sources = {file: [file.read_bytes] for file in _objects(root)}
    if database.exists():
        entries = list(dict.fromkeys(compilation_database.read(database)))
        claimed: dict[Path, Path] = {}
        for entry in entries:
            output = entry.output
            # Entries without -o, or from one command with several sources, can share an output.
            while claimed.setdefault(output, entry.source) != entry.source:
                output = output.with_name(f"{entry.source.stem}-{output.name}")
            again = functools.partial(compilation_database.compile_with_bitcode, entry, extra_flags)
            sources[output] = [*([] if extra_flags else sources.get(output, [])[:1]), again]
    elif extra_flags:
        raise ValueError(f"Extra flags need {database}: embedded bitcode is already compiled.")
    return _named(sources, root)


def _objects(root: Path) -> list[Path]:
    files = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return [file for file in files if file.suffix in _OBJECT_SUFFIXES and file.is_file()]


def _named(sources: dict[Path, list[Callable[[], bytes]]], root: Path) -> list[Candidate]:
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


def _module(name: str, content: bytes) -> corpus.LoadedModuleSpec:
    if content.startswith(_BITCODE_MAGIC):
        raise ValueError(f"it is LTO bitcode, which is already optimized: without -flto, {_HOW}")
    try:
        elf = ELFFile(io.BytesIO(content))
        sections = [elf.get_section_by_name(section) for section in (".llvmbc", ".llvmcmd")]
        bitcode, command = (section.data() if section else b"" for section in sections)
    except (ELFError, OverflowError) as error:
        raise ValueError(f"it is not a whole ELF object ({error})") from error
    if not bitcode.startswith(_BITCODE_MAGIC):
        raise ValueError(f"it has no embedded bitcode: if it is C or C++, {_HOW}")
    options = corpus.split_command(command)
    if options[0] != "-cc1":
        raise ValueError(f"it has bitcode but no command line: {_HOW}")
    if options.count("-cc1") > 1:
        raise ValueError("it holds several modules, joined by a partial link")
    if "-disable-llvm-passes" in options and "-main-file-name" not in options:
        raise ValueError(f"its bitcode is already optimized, for want of -Xclang: {_HOW}")
    return corpus.LoadedModuleSpec(name, bitcode, None, options)
