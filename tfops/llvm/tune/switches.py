"""The LLVM switches that are searched.

A switch can miscompile. So each of these turns an optimization off, moves a threshold, or is on
by default for some target. They were chosen on the training projects.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from tfops.llvm.link_command import LEVEL

# Some settings, such as "-tail-merge-size=1", with at most one for each switch.
Choice = frozenset[str]
IPRA = "-enable-ipra"

# Settings for every target, and then by pyelftools' name for one. They are tried in this order.
SWITCHES = {
    "": """
        disable-lsr disable-machine-cse disable-machine-sink enable-gvn-memdep=false lto-O=1
        enable-misched=false enable-ipra disable-block-placement enable-machine-outliner=always
        disable-machine-licm split-spill-mode=size disable-phi-elim-edge-splitting
        enable-load-pre=false enable-pre=false machine-outliner-reruns=2 disable-constant-hoisting
        tail-merge-size=1 enable-shrink-wrap=false disable-postra-machine-sink
        jump-threading-threshold=0 replexitval=never indvars-widen-indvars=false
        min-jump-table-entries=8 pre-RA-sched=list-burr inline-threshold=-20 lsr-drop-solution
        join-globalcopies=false bonus-inst-threshold=0 disable-early-taildup
        outliner-benefit-threshold=4 two-entry-phi-node-folding-threshold=8
        enable-linkonceodr-outlining slp-threshold=1000 disable-tail-duplicate inline-call-penalty=5
        phi-node-folding-threshold=0 disable-licm-promotion instcombine-code-sinking=false
        inline-threshold=15 min-jump-table-entries=16 tail-merge-size=2 machine-outliner-reruns=1
    """,
    "x64": "x86-br-merging-base-cost=-1 x86-cmov-converter=false no-x86-call-frame-opt",
    "ARM": "global-merge-on-const disable-type-promotion disable-post-ra disable-shifter-op",
}
# The first candidate: the settings that gained on most of the training projects.
_USUAL = {
    "": """
        enable-machine-outliner=always disable-machine-licm split-spill-mode=size
        disable-phi-elim-edge-splitting tail-merge-size=1
    """,
    "x64": "enable-ipra disable-block-placement x86-br-merging-base-cost=-1",
    "ARM": "disable-lsr global-merge-on-const",
}


def hazard(output: Path) -> str | None:
    """Why `IPRA` is unsound for a linked file, if it is.

    With it, a caller keeps values in the registers that its callee leaves alone. The dynamic
    loader's lazy binding overwrites some, and so may a function that takes the callee's place.
    """
    with output.open("rb") as file:
        elf: Any = ELFFile(file)
        for table in elf.iter_sections():
            if table["sh_type"] not in ("SHT_REL", "SHT_RELA") or not table["sh_link"]:
                continue
            if (symbols := elf.get_section(table["sh_link"])).name != ".dynsym":
                continue
            for index in sorted({each["r_info_sym"] for each in table.iter_relocations()}):
                symbol = symbols.get_symbol(index)
                kind = symbol["st_info"]["bind"], symbol["st_info"]["type"]
                if kind == ("STB_GLOBAL", "STT_FUNC") and symbol["st_shndx"] != "SHN_UNDEF":
                    return f"it is unsound here, as the dynamic loader binds {symbol.name}"
    return None


def usual(machine: str) -> list[str]:
    return _for(machine, _USUAL)


def _for(machine: str, table: Mapping[str, str]) -> list[str]:
    return [f"-{word}" for word in f"{table['']} {table.get(machine, '')}".split()]


def name(setting: str) -> str:
    return setting.partition("=")[0]


def key(choice: Iterable[str]) -> str:
    return " ".join(sorted(choice))


def toggled(choice: Choice, setting: str) -> Choice:
    """Without `setting` if `choice` has it, and otherwise with it as its switch's one setting."""
    others = frozenset(each for each in choice if name(each) != name(setting))
    return others if setting in choice else others | {setting}


def offered(
    machine: str, known: Collection[str], words: Sequence[str]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The settings to try for each switch, and why the other switches are left out.

    Args:
        machine: The link's target.
        known: The options that the linker has.
        words: The link's own command line, whose choices stand.
    """
    options = (re.sub("^-*(plugin-opt=|mllvm=)?-*", "-", word) for word in words if word[:1] == "-")
    # Clang's driver always gives the LTO level as `-plugin-opt=O2`. `--lto-O2` is the user's.
    own = {LEVEL if each.startswith(LEVEL) else name(each) for each in options}
    settings: dict[str, list[str]] = {}
    left_out = {}
    for setting in _for(machine, SWITCHES):
        if (switch := name(setting)) in own:
            left_out[switch] = "the link command sets it"
        elif switch not in known and switch != LEVEL:
            left_out[switch] = "this linker does not have it"
        else:
            settings.setdefault(switch, []).append(setting)
    return settings, left_out
