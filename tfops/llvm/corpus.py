"""A corpus in MLGO's format: each module's bitcode before optimization, and its command line."""

import dataclasses
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from copy import copy as shallow_copy
from pathlib import Path, PurePosixPath
from typing import TypeVar, overload

from tfops.llvm import builds, replay
from tfops.outputs import atomic

__all__ = ["Corpus", "LoadedModuleSpec", "write"]

DESCRIPTION = "corpus_description.json"
_SUFFIXES = (".bc", ".cmd", ".thinlto.bc")
_Container = TypeVar("_Container", list, dict)


@dataclasses.dataclass(frozen=True)
class ModuleSpec:
    """A module that is still on disk. `size` is the bytes of its bitcode."""

    name: str
    size: int = 0
    command_line: tuple[str, ...] = ()
    has_thinlto: bool = False

    @property
    def build(self) -> builds.Build:
        return builds.Build(self.command_line)


@dataclasses.dataclass(frozen=True)
class LoadedModuleSpec:
    """All that a worker on another machine needs to compile a module.

    >>> LoadedModuleSpec("a", b"BC", orig_options=("-cc1", "-Oz", "-flto=thin")).build.lto
    'thin'

    Args:
        name: Its path in the corpus, with no suffix.
        loaded_ir: Its bitcode, before optimization.
        thinlto_index: Its index, if it is from a ThinLTO back end.
        orig_options: How the build compiled it. The default is `-cc1 -Oz`.
    """

    name: str
    loaded_ir: bytes = dataclasses.field(repr=False)
    thinlto_index: bytes | None = dataclasses.field(default=None, repr=False)
    orig_options: tuple[str, ...] = dataclasses.field(default=(), repr=False)

    @property
    def build(self) -> builds.Build:
        """What its options ask for."""
        index = ["-fthinlto-index="] if self.thinlto_index else []
        return builds.Build([*(self.orig_options or ["-Oz"]), *index])


class Corpus(Sequence[LoadedModuleSpec]):
    """The modules of a corpus folder, in its order. Bitcode is read when a module is asked for.

    >>> _ = write("corpus", [LoadedModuleSpec("src/a", b"BC", None, ("-cc1", "-Oz"))])
    >>> [module.name for module in Corpus("corpus")]
    ['src/a']

    Args:
        data_path: The folder that holds corpus_description.json.
    """

    def __init__(self, data_path: atomic.StrPath) -> None:
        self.path = Path(data_path)
        names, has_thinlto, override = _read_description(self.path / DESCRIPTION)
        self.module_specs = tuple(self._spec(name, has_thinlto, override) for name in names)
        replay.lost_profiles(sorted({w for spec in self.module_specs for w in spec.command_line}))

    def __len__(self) -> int:
        return len(self.module_specs)

    @overload
    def __getitem__(self, index: int) -> LoadedModuleSpec: ...
    @overload
    def __getitem__(self, index: slice) -> list[LoadedModuleSpec]: ...
    def __getitem__(self, index: int | slice) -> LoadedModuleSpec | list[LoadedModuleSpec]:
        if isinstance(index, slice):
            return [self.load_module_spec(spec) for spec in self.module_specs[index]]
        return self.load_module_spec(self.module_specs[index])

    def subset(self, positions: Iterable[int]) -> "Corpus":
        """The modules at these positions, which are still read only when they are asked for."""
        part = shallow_copy(self)
        part.module_specs = tuple(self.module_specs[position] for position in positions)
        return part

    def load_module_spec(self, spec: ModuleSpec) -> LoadedModuleSpec:
        """Reads one of `module_specs` into memory."""
        index = self._file(spec.name, ".thinlto.bc").read_bytes() if spec.has_thinlto else None
        bitcode = self._file(spec.name, ".bc").read_bytes()
        return LoadedModuleSpec(spec.name, bitcode, index, spec.command_line)

    def _spec(self, name: str, has_thinlto: bool, override: tuple[str, ...]) -> ModuleSpec:
        if has_thinlto:
            self._file(name, ".thinlto.bc")
        options = override or split_command(self._file(name, ".cmd").read_bytes())
        if not override and options[:1] != ("-cc1",):
            raise ValueError(
                f"{self._file(name, '.cmd')} must hold a NUL-separated command line that starts "
                f"with -cc1. Received {' '.join(options)[:40]!r}."
            )
        return ModuleSpec(name, self._file(name, ".bc").stat().st_size, options, has_thinlto)

    def _file(self, name: str, suffix: str) -> Path:
        path = self.path / f"{name}{suffix}"
        if not path.is_file():
            raise FileNotFoundError(f"The corpus lists {name!r}, but {path} is missing.")
        return path


def split_command(content: bytes) -> tuple[str, ...]:
    """The arguments in a `.cmd` file or an `.llvmcmd` section."""
    return tuple(os.fsdecode(content).rstrip("\0").split("\0"))


def read_json(path: Path, kind: type[_Container]) -> _Container:
    """The list or the dict in a JSON file."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(content, kind):
        wanted = "list" if kind is list else "object"
        raise ValueError(f"{path} must hold a JSON {wanted}. Received {content!r:.60}.")
    return content


def _read_description(path: Path) -> tuple[list[str], bool, tuple[str, ...]]:
    if not path.is_file():
        raise FileNotFoundError(
            f"{path.parent} is not a corpus: it has no {DESCRIPTION}. `tfops corpus` makes one."
        )
    description = read_json(path, dict)
    names = description.get("modules")
    override = description.get("global_command_override")
    override = [] if override is None else override
    for key, value in (("modules", names), ("global_command_override", override)):
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise ValueError(f"`{key}` in {path} must be a list of text. Received {value!r:.60}.")
    if not names:
        raise ValueError(f"{path} lists no modules.")
    if "<UNSPECIFIED>" in override:
        raise ValueError(f"Fill in `global_command_override` in {path}: it is <UNSPECIFIED>.")
    for name in names:
        _check_name(name)
    return list(dict.fromkeys(names)), bool(description.get("has_thinlto")), tuple(override)


def _check_name(name: str) -> None:
    path = PurePosixPath(name)
    if not path.parts or path.is_absolute() or ".." in path.parts:
        raise ValueError(f"A module's name must be a path inside the corpus. Received {name!r}.")


def _listed(folder: Path) -> list[str]:
    names = _read_description(folder / DESCRIPTION)[0]
    return [DESCRIPTION, *(name + suffix for name in names for suffix in _SUFFIXES)]


OUTPUT = atomic.Output("corpus", (DESCRIPTION,), _listed)


def write(directory: atomic.StrPath, modules: Iterable[LoadedModuleSpec]) -> list[str]:
    """Writes a corpus in place of any that `directory` holds, and returns the modules' names.

    Modules may share folders with other files, such as the build's own, which stay.

    >>> write("corpus", [LoadedModuleSpec("src/a", b"BC", None, ("-cc1", "-Oz"))])
    ['src/a']

    Args:
        directory: The corpus folder.
        modules: What it will hold. Either all have a ThinLTO index, or none.
    """
    with atomic.new_directory(directory, OUTPUT) as staged:
        indexed = {module.name: _write_module(staged, module) for module in modules}
        if not indexed:
            raise ValueError("A corpus needs at least one module.")
        if len(set(indexed.values())) > 1:
            raise ValueError("Either every module of a corpus has a ThinLTO index, or none does.")
        description = {"has_thinlto": any(indexed.values()), "modules": list(indexed)}
        (staged / DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")
    return list(indexed)


def copy(source: Corpus, directory: atomic.StrPath) -> None:
    """Copies a corpus file for file, so that its description keeps all that it says."""
    if not (Path(directory).exists() and source.path.samefile(directory)):
        with atomic.new_directory(directory, OUTPUT) as staged:
            for name in _listed(source.path):
                if (source.path / name).is_file():
                    (staged / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source.path / name, staged / name)


def _write_module(folder: Path, module: LoadedModuleSpec) -> bool:
    _check_name(module.name)
    (folder / module.name).parent.mkdir(parents=True, exist_ok=True)
    command = os.fsencode("".join(f"{option}\0" for option in module.orig_options))
    contents = (module.loaded_ir, command, module.thinlto_index)
    for suffix, content in zip(_SUFFIXES, contents, strict=True):
        if content is not None:
            (folder / f"{module.name}{suffix}").write_bytes(content)
    return module.thinlto_index is not None
