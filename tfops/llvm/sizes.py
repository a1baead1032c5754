"""Code and data bytes in ELF files: in total, and for each function."""

import collections
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from elftools.common.exceptions import ELFError
from elftools.construct import Container
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from tfops.outputs.atomic import StrPath

_COUNTED = (".text", ".rodata", ".data", ".eh_frame", ".gcc_except_table")
# With -ffunction-sections, these are followed by the name of the function that they serve.
_FUNCTION_PREFIXES = (
    *(".text.unlikely.", ".text.hot.", ".text.startup.", ".text."),
    *(".gcc_except_table.", ".rodata.unlikely.", ".rodata."),
)
# The linker adds an entry to .eh_frame_hdr for each function that can be unwound.
_UNWIND_INDEX_BYTES = 8


@dataclass(frozen=True)
class Size:
    """Bytes of code and data, and the part of them that is `.text`."""

    total: int = 0
    text: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.total + other.total, self.text + other.text)


@dataclass(frozen=True)
class Functions:
    """Each function's bytes, tables included, and those that the linker keeps only once."""

    sizes: dict[str, int]
    shared: frozenset[str]


def percent_smaller(before: float, after: float) -> float:
    return 100 * (before - after) / before if before else 0.0


def _sections(content: bytes) -> tuple[ELFFile, list[tuple[str, Container]]]:
    """The file, and each section's name and header."""
    try:
        elf = ELFFile(stream := io.BytesIO(content))
        names: Any = elf.get_section(elf.get_shstrndx())
        count = elf.num_sections()
        # `iter_sections` would parse the symbol table's header again for each relocation section.
        stream.seek(elf["e_shoff"])
        headers = [elf.structs.Elf_Shdr.parse_stream(stream) for _ in range(count)]
    except ELFError as error:
        raise ValueError(
            "Sizes are measured on ELF files, so not on LTO bitcode. "
            f"Received a file that starts with {content[:6]!r}."
        ) from error
    return elf, [(names.get_string(header["sh_name"]), header) for header in headers]


def measure(content: bytes) -> Size:
    """Adds up `.text`, `.rodata`, `.data*`, `.eh_frame*` and `.gcc_except_table`."""
    sections = [(name, header["sh_size"]) for name, header in _sections(content)[1]]
    return Size(
        total=sum(size for name, size in sections if name.startswith(_COUNTED)),
        text=sum(size for name, size in sections if name.startswith(".text")),
    )


def section_bytes(path: StrPath) -> Size:
    """`measure` for an object, library or program on disk."""
    return measure(Path(path).read_bytes())


def machine(path: StrPath) -> str:
    """The target of an ELF file, such as "x64", "AArch64" or "ARM"."""
    with open(path, "rb") as file:
        return str(ELFFile(file).get_machine_arch())


def object_bytes(content: bytes) -> int:
    """Code and data bytes of one object."""
    return measure(content).total


def functions(content: bytes) -> Functions:
    """Splits an object that was compiled with `-ffunction-sections` by function."""
    elf, sections = _sections(content)
    unwind = _unwind_bytes(elf, sections)
    sizes = collections.Counter[str]()
    code, shared = set(), set()
    for index, (section, header) in enumerate(sections):
        if not section.startswith(_FUNCTION_PREFIXES):
            continue
        name = next(section[len(p) :] for p in _FUNCTION_PREFIXES if section.startswith(p))
        sizes[name] += header["sh_size"] + unwind[index]
        if section.startswith(".text."):
            code.add(name)
            if header["sh_flags"] & SH_FLAGS.SHF_GROUP:
                shared.add(name)
    return Functions({n: size for n, size in sizes.items() if n in code}, frozenset(shared))


def _unwind_bytes(elf: ELFFile, sections: list[tuple[str, Container]]) -> collections.Counter[int]:
    """Section index -> the bytes that describe how to unwind the code in it."""
    found = collections.Counter[int]()
    for index, (name, header) in enumerate(sections):
        if name not in (".rela.eh_frame", ".rel.eh_frame"):
            continue
        indices = (index, header["sh_link"], header["sh_info"])
        relocations, symbols, table = (cast(Any, elf.get_section(each)) for each in indices)
        symbol_at = {r["r_offset"]: r["r_info_sym"] for r in relocations.iter_relocations()}
        frames, offset = io.BytesIO(table.data()), 0
        word = elf.structs.Elf_word("")
        while offset + 8 <= table["sh_size"]:
            frames.seek(offset)
            length = word.parse_stream(frames)
            parent = word.parse_stream(frames)
            # An entry with a parent describes the code that its third word points at.
            if parent and offset + 8 in symbol_at:
                section = symbols.get_symbol(symbol_at[offset + 8])["st_shndx"]
                found[section] += 4 + length + _UNWIND_INDEX_BYTES
            offset += 4 + length
    return found
