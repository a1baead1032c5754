"""A corpus in MLGO's format: each module's bitcode before optimization, and its command line.

for module in Corpus("corpus"):
    print(module.name, len(compiling.compile_module(module)))
"""

import dataclasses
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import overload

from tfops.formats import atomic
from tfops.llvm import channel, clang, linkage

__all__ = ["Corpus", "LoadedModuleSpec", "ModuleSpec", "compile_command", "write"]

DESCRIPTION = "corpus_description.json"
_SUFFIXES = (".bc", ".cmd", ".thinlto.bc")

# Flags that would embed the bitcode again, stop short of an object, write beside the original
# build or read its files. Profiles that the front end applied are already in the bitcode.
_DROPPED = {"-disable-llvm-passes", "-emit-llvm", "-emit-llvm-bc", "-emit-llvm-uselists", "-S"}
_DROPPED |= {"-emit-obj", "-c", "-sys-header-deps", "-MP", "-fembed-bitcode", "-Werror"}
_DROPPED_WITH_VALUE = {"-o", "-x", "-MT", "-dependency-file", "-header-include-file"}
_DROPPED_WITH_VALUE |= {"-split-dwarf-file", "-split-dwarf-output", "-serialize-diagnostic-file"}
_DROPPED_WITH_VALUE |= {"-opt-record-file", "-stack-usage-file", "-diagnostic-log-file"}
_DROPPED_PREFIXES = (
    "-fembed-bitcode=",
    "-fthinlto-index=",
    "-fprofile-sample-use=",
    "-fprofile-remapping-file=",
    "-ftime-trace",
    "-stats-file=",
    "-coverage-notes-file=",
)
_CHANNEL_FLAGS = {*channel.INLINING.options, *channel.EVICTION.options, *linkage.OPTIONS}


@dataclasses.dataclass(frozen=True)
class ModuleSpec:
    """A module that is still on disk. `size` is the bytes of its bitcode."""

    name: str
    size: int = 0
    command_line: tuple[str, ...] = ()
    has_thinlto: bool = False


@dataclasses.dataclass(frozen=True)
class LoadedModuleSpec:
    """All that a worker on another machine needs to compile a module."""

    name: str
    loaded_ir: bytes = dataclasses.field(repr=False)
    thinlto_index: bytes | None = dataclasses.field(default=None, repr=False)
    orig_options: tuple[str, ...] = dataclasses.field(default=(), repr=False)


class Corpus(Sequence[LoadedModuleSpec]):
    """The modules of a corpus folder, in its order. Bitcode is read when a module is asked for."""

    def __init__(self, data_path: atomic.StrPath) -> None:
        self.path = Path(data_path)
        names, has_thinlto, override = _read_description(self.path / DESCRIPTION)
        self.module_specs = tuple(self._spec(name, has_thinlto, override) for name in names)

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


def _read_description(path: Path) -> tuple[list[str], bool, tuple[str, ...]]:
    if not path.is_file():
        raise FileNotFoundError(
            f"{path.parent} is not a corpus: it has no {DESCRIPTION}. `tfops corpus` makes one."
        )
    try:
        description = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(description, dict):
        raise ValueError(f"{path} must hold a JSON object. Received {description!r:.60}.")
    names, override = description.get("modules"), description.get("global_command_override", [])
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


def _write_module(folder: Path, module: LoadedModuleSpec) -> bool:
    _check_name(module.name)
    (folder / module.name).parent.mkdir(parents=True, exist_ok=True)
    command = os.fsencode("".join(f"{option}\0" for option in module.orig_options))
    contents = (module.loaded_ir, command, module.thinlto_index)
    for suffix, content in zip(_SUFFIXES, contents, strict=True):
        if content is not None:
            (folder / f"{module.name}{suffix}").write_bytes(content)
    return module.thinlto_index is not None


def compile_command(
    module: LoadedModuleSpec,
    extra_flags: Sequence[str] = (),
    *,
    source: str = "-",
    output: str = "-",
    thinlto_index: str | None = None,
) -> list[str]:
    """The command that turns the module's bitcode into the object that its build made.

    By default it reads the bitcode from standard input and writes the object to standard output.
    `extra_flags` are `-cc1` flags, and come after the module's own.
    """
    options, kept = iter(module.orig_options or ("-cc1", "-Oz")), []
    for option in options:
        if option in _DROPPED_WITH_VALUE:
            next(options, None)
        elif option == "-mllvm":
            # A build made by tfops-cc records the flags of its own channel.
            if (value := next(options, "")) not in _CHANNEL_FLAGS:
                kept += [option, value]
        elif option not in _DROPPED and not option.startswith(_DROPPED_PREFIXES):
            kept.append(option)
    # A `global_command_override` may be written for the driver.
    kept.append("-emit-obj" if kept[:1] == ["-cc1"] else "-c")
    if thinlto_index:
        kept += [f"-fthinlto-index={thinlto_index}", "-mllvm", "-thinlto-assume-merged"]
    return [clang.find(), *kept, *extra_flags, "-x", "ir", source, "-o", output]
