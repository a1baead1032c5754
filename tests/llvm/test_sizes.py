import io
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from tests.llvm import programs
from tfops.llvm import linking, sizes

pytestmark = pytest.mark.clang

SECTIONS = """
.section .text.f,"ax",@progbits
.zero 10
.section .text.g,"axG",@progbits,g,comdat
.zero 20
.section .rodata.f,"a",@progbits
.zero 100
.section .gcc_except_table.g,"a",@progbits
.zero 200
.section .data.rel.ro,"aw",@progbits
.zero 1000
.section .rodata.table,"a",@progbits
.zero 2000
.section .bss.big,"aw",@nobits
.zero 50000
.section .debug_info,"",@progbits
.zero 60000
"""
SHARED = (
    "inline __attribute__((noinline)) int shared(int x) { static int t[999] = {1}; return t[x]++; }"
)


@pytest.mark.parametrize("target", ["x86_64", "i386", "powerpc64"])
def test_only_code_and_data_count(tmp_path, target):
    content = programs.build(tmp_path, "a.s", SECTIONS, f"--target={target}-linux-gnu")
    assert sizes.measure(content) == sizes.Size(3330, 30)


def test_a_function_owns_its_tables(tmp_path):
    found = sizes.functions(programs.build(tmp_path, "a.s", SECTIONS))
    assert (found.sizes, found.shared) == ({"f": 110, "g": 220}, {"g"})


def test_a_function_owns_its_unwind_entry(tmp_path):
    content = programs.build(tmp_path, "a.c", programs.CALLS, "-ffunction-sections")
    elf = ELFFile(io.BytesIO(content))
    code = sum(s["sh_size"] for s in elf.iter_sections() if s.name.startswith(".text"))
    entries = [e for e in elf.get_dwarf_info().EH_CFI_entries() if type(e).__name__ == "FDE"]
    # Each entry also has a length word, and 8 bytes in the linker's index.
    unwind = sum(entry["length"] + 4 + 8 for entry in entries)
    found = sizes.functions(content)
    assert (set(found.sizes), sum(found.sizes.values())) == ({"twice", "entry"}, code + unwind)


def test_bitcode_is_refused(tmp_path):
    with pytest.raises(ValueError, match="LTO bitcode"):
        sizes.measure(programs.build(tmp_path, "a.c", programs.CALLS, "-flto"))


def two_users_of_one_function(folder, *flags):
    sources = {f"{n}/{n}": f"{SHARED} int {n}(int x) {{ return shared(x) + 1; }}" for n in "ab"}
    flags = (*linking.SECTION_FLAGS, *flags)
    return {n: programs.build(folder, f"{n}.cc", text, *flags) for n, text in sources.items()}


def test_the_linked_size_is_that_of_a_real_shared_library(tmp_path):
    objects = two_users_of_one_function(tmp_path, "-fPIC")
    link = "clang-22 -shared -nostdlib -Wl,--gc-sections a/a.o b/b.o -o real.so"
    subprocess.run(link.split(), cwd=tmp_path, check=True)
    real = sizes.section_bytes(tmp_path / "real.so")
    (linked,) = linking.linked_sizes(objects).values()
    assert linked.text == real.text
    # The library has a table for calls between libraries, with an unwind entry of its own.
    assert 0 <= real.total - linked.total <= 48


@pytest.mark.parametrize("model", ["-fPIC", "-fPIE", "-fno-pic"])
def test_shared_data_counts_once_in_a_project_and_again_in_another(tmp_path, model):
    objects = two_users_of_one_function(tmp_path, model)
    table = 999 * 4
    assert [s.total // table for s in linking.linked_sizes(objects).values()] == [1]
    apart = linking.linked_sizes(objects, projects=True)
    assert {name: size.total // table for name, size in apart.items()} == {"a": 1, "b": 1}


def test_what_nothing_can_reach_is_dropped(tmp_path):
    hidden = '__attribute__((visibility("hidden"))) int unused[999] = {1}; int f() { return 1; }'
    content = programs.build(tmp_path, "a.c", hidden, *linking.SECTION_FLAGS)
    assert sizes.object_bytes(content) > 3996 > 200 > linking.linked_sizes({"a": content})[""].total
