"""Takes a module, its bitcode and command line, out of what a build made. It has no name yet."""

import codecs
import collections
import dataclasses
import io
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from tfops.llvm import clang, corpus, replay

# What `-Wl,--save-temps=import,--thinlto-emit-index-files` makes lld leave for each object.
IMPORTED, INDEX = ".3.import.bc", ".thinlto.bc"
OBJECT_SUFFIXES = (".o", ".obj", ".os")
_ARCHIVE_MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_HOW = "build with -Xclang -fembed-bitcode=all"
_GLOBAL = rb'^@llvm\.%s = [^"]* c"([^"]*)"'


def from_object(content: bytes, folder: Path) -> corpus.LoadedModuleSpec:
    """The module in an ELF or LTO object. Relative paths are tried from `folder` upwards."""
    if content.startswith(_BITCODE_MAGIC):
        command = [clang.find(), "-cc1", "-emit-llvm", "-disable-llvm-passes", "-x", "ir"]
        bitcode, words = in_ir(_output([*command, "-", "-o", "-"], content))
        if not bitcode:
            raise ValueError(f"it is LTO bitcode, which is already optimized: {_HOW}")
    else:
        try:
            elf = ELFFile(io.BytesIO(content))
            sections = [elf.get_section_by_name(section) for section in (".llvmbc", ".llvmcmd")]
            bitcode, words = (section.data() if section else b"" for section in sections)
        except (ELFError, OverflowError) as error:
            raise ValueError(f"it is not a whole ELF object ({error})") from error
    if not bitcode.startswith(_BITCODE_MAGIC):
        raise ValueError(f"it has no embedded bitcode: if it is C or C++, {_HOW}")
    options = corpus.split_command(words)
    if options[0] != "-cc1":
        raise ValueError(f"it has bitcode but no command line: {_HOW}")
    if options.count("-cc1") > 1:
        raise ValueError("it holds several modules, joined by a partial link")
    if "-disable-llvm-passes" in options and "-main-file-name" not in options:
        raise ValueError(f"its bitcode is already optimized, for want of -Xclang: {_HOW}")
    recorded = map(Path, replay.values(options, "-fcoverage-compilation-dir="))
    folders = [*filter(Path.is_absolute, recorded), folder, *folder.parents]
    module = corpus.LoadedModuleSpec("", bitcode, None, replay.anchored(options, folders))
    for index in replay.values(module.orig_options, "-fthinlto-index="):
        if "-lto-embed-bitcode=post-merge-pre-opt" not in options:
            raise ValueError(
                "it is from a ThinLTO back end, without its imports: add "
                "-mllvm -lto-embed-bitcode=post-merge-pre-opt"
            )
        module = dataclasses.replace(module, thinlto_index=Path(index).read_bytes())
    return module


def in_ir(text: bytes) -> tuple[bytes, bytes]:
    """The bitcode and the command line that printed IR embeds, or empty bytes."""

    def constant(name: bytes) -> bytes:
        found = re.search(_GLOBAL % name, text, re.MULTILINE)
        spelt = (found[1] if found else b"").replace(b"\\\\", b"\\5C").replace(b"\\", b"\\x")
        return codecs.decode(spelt, "unicode_escape").encode("latin-1")

    return constant(b"embedded.module"), constant(b"cmdline")


def from_backend(imported: Path) -> corpus.LoadedModuleSpec:
    """A module as lld's ThinLTO back end got it, with the options that lld compiles it by."""
    index = imported.with_name(imported.name.removesuffix(IMPORTED) + INDEX)
    if not index.exists():
        raise ValueError(f"{index.name} is missing: link with -Wl,--thinlto-emit-index-files too")
    bitcode = imported.read_bytes()
    text = _output([clang.tool("llvm-dis"), "-", "-o", "-"], bitcode).decode(errors="replace")
    (triple,) = re.findall(r'^target triple = "(.*)"', text, re.MULTILINE)
    options = ["-cc1", "-triple", triple, "-O2", "-vectorize-loops", "-vectorize-slp"]
    options += ["-ffunction-sections", "-fdata-sections", "-faddrsig", "-mrelocation-model"]
    options += ["pic", "-pic-level", "2"] if '!"PIC Level"' in text else ["static"]
    if '!"PIE Level"' in text:
        options.append("-pic-is-pie")
    return corpus.LoadedModuleSpec("", bitcode, index.read_bytes(), tuple(options))


def members(archive: Path) -> Iterator[tuple[Path, bytes]]:
    """Each file in an archive of GNU's format, in order: a path of its own, and its content.

    `ar` gives a repeated name only by one run for each, and every run reads the whole archive.
    """
    with archive.open("rb") as file:
        if (magic := file.read(8)) not in (_ARCHIVE_MAGIC, _THIN_MAGIC):
            raise ValueError("it is not an archive")
        long_names, repeats = b"", collections.Counter[str]()
        while header := file.read(60):
            if header[58:] != b"`\n":
                raise ValueError("it is not a whole archive")
            name, size = header[:16].rstrip(), int(header[48:58])
            is_member = name[:1] != b"/" or name[1:].isdigit()
            apart = is_member and magic == _THIN_MAGIC
            content = b"" if apart else file.read(size + size % 2)[:size]
            if name == b"//":
                long_names = content
            elif is_member:
                name = long_names[int(name[1:]) :].partition(b"\n")[0] if name[:1] == b"/" else name
                path = archive.parent / os.fsdecode(name).rstrip("/")
                content = path.read_bytes() if apart and path.is_file() else content
                stem = path.stem + "_" * repeats[path.name]
                repeats[path.name] += 1
                yield members_folder(archive) / f"{stem}{path.suffix}", content


def members_folder(archive: Path) -> Path:
    """Where a corpus puts the members. It may share the build's folder, so the name differs."""
    return archive.with_name(f"{archive.stem}-members")


def object_of(imported: Path) -> Path:
    """The object, or archive member, that a back end's input is named after."""
    name = imported.name.removesuffix(IMPORTED)
    if member := re.fullmatch(r"(.+\.a)\((.+) at \d+\)", name):
        return members_folder(imported.with_name(member[1])) / Path(member[2]).name
    return imported.with_name(name)


def _output(command: Sequence[str], content: bytes) -> bytes:
    done = subprocess.run(command, input=content, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise ValueError(f"LLVM cannot read its bitcode ({reason})")
    return done.stdout
