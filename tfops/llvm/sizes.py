"""Code and data bytes in ELF files: in total, and for each function.

Training reads thousands of objects with thousands of sections each, so the tables are
viewed through NumPy; a general ELF library would cost as much as the compile.
"""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfops.formats.atomic import StrPath

_COUNTED = (".text", ".rodata", ".data", ".eh_frame", ".gcc_except_table")
# With -ffunction-sections, these are followed by the name of the function that they serve.
_FUNCTION_PREFIXES = (
    *(".text.unlikely.", ".text.hot.", ".text.startup.", ".text."),
    *(".gcc_except_table.", ".rodata.unlikely.", ".rodata."),
)
_SECTION = np.dtype(
    {
        "names": ["name", "type", "flags", "offset", "size", "link"],
        "formats": ["<u4", "<u4", "<u8", "<u8", "<u8", "<u4"],
        "offsets": [0, 4, 8, 24, 32, 40],
        "itemsize": 64,
    }
)
_SYMBOL = np.dtype({"names": ["section"], "formats": ["<u2"], "offsets": [6], "itemsize": 24})
_RELOCATION = np.dtype(
    {"names": ["offset", "symbol"], "formats": ["<u8", "<u4"], "offsets": [0, 12], "itemsize": 24}
)
_IN_GROUP = 0x200
_EXTENDED_INDEX = 0xFFFF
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


class _Elf:
    def __init__(self, content: bytes) -> None:
        if content[:6] != b"\x7fELF\x02\x01":
            raise ValueError(
                "Sizes are measured on 64-bit little-endian ELF files, so not on LTO bitcode. "
                f"Received a file that starts with {content[:6]!r}."
            )
        self.content = content
        (start,) = struct.unpack_from("<Q", content, 0x28)
        count, names_at = struct.unpack_from("<HH", content, 0x3C)
        first = np.frombuffer(content, _SECTION, 1, start)[0]
        self.sections = np.frombuffer(content, _SECTION, count or int(first["size"]), start)
        text = self.body(first["link"] if names_at == _EXTENDED_INDEX else names_at)
        self.names = [
            text[at : text.index(0, at)].decode(errors="replace")
            for at in self.sections["name"].tolist()
        ]
        self.sizes: list[int] = self.sections["size"].tolist()

    def body(self, index: int) -> bytes:
        start = int(self.sections["offset"][index])
        return self.content[start : start + int(self.sections["size"][index])]

    def unwind_bytes(self) -> dict[int, int]:
        """Section index -> the bytes that describe how to unwind the code in it."""
        if ".rela.eh_frame" not in self.names:
            return {}
        at = self.names.index(".rela.eh_frame")
        relocations = np.frombuffer(self.body(at), _RELOCATION)
        symbols = np.frombuffer(self.body(self.sections["link"][at]), _SYMBOL)
        targets = symbols["section"][relocations["symbol"]].tolist()
        section_at = dict(zip(relocations["offset"].tolist(), targets, strict=True))
        frames, offset = self.body(self.names.index(".eh_frame")), 0
        found: dict[int, int] = {}
        while offset + 8 <= len(frames):
            length, parent = struct.unpack_from("<II", frames, offset)
            # An entry with a parent describes the code that its third word points at.
            if parent and (section := section_at.get(offset + 8)) is not None:
                found[section] = found.get(section, 0) + 4 + length + _UNWIND_INDEX_BYTES
            offset += 4 + length
        return found


def measure(content: bytes) -> Size:
    """Adds up `.text`, `.rodata`, `.data*`, `.eh_frame*` and `.gcc_except_table`."""
    elf = _Elf(content)
    sections = list(zip(elf.names, elf.sizes, strict=True))
    return Size(
        total=sum(size for name, size in sections if name.startswith(_COUNTED)),
        text=sum(size for name, size in sections if name.startswith(".text")),
    )


def section_bytes(path: StrPath) -> Size:
    """`measure` for an object, library or program on disk."""
    return measure(Path(path).read_bytes())


def object_bytes(content: bytes) -> int:
    """Code and data bytes of one object."""
    return measure(content).total


def functions(content: bytes) -> Functions:
    """Splits an object that was compiled with `-ffunction-sections` by function."""
    elf = _Elf(content)
    unwind, flags = elf.unwind_bytes(), elf.sections["flags"].tolist()
    sizes: dict[str, int] = {}
    code, shared = set(), set()
    for index, section in enumerate(elf.names):
        if not section.startswith(_FUNCTION_PREFIXES):
            continue
        name = next(section[len(p) :] for p in _FUNCTION_PREFIXES if section.startswith(p))
        sizes[name] = sizes.get(name, 0) + elf.sizes[index] + unwind.get(index, 0)
        if section.startswith(".text."):
            code.add(name)
            if flags[index] & _IN_GROUP:
                shared.add(name)
    return Functions({n: size for n, size in sizes.items() if n in code}, frozenset(shared))
