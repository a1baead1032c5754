"""The LLVM switches that are searched.

A switch can miscompile, and a passing test does not show that it is sound. So a switch is listed
only if it does no more than turn an optimization off or move a threshold. That rules out one that
starts or repeats a pass, such as the machine outliner where it is not the default, and one that
picks another algorithm. `-enable-ipra` is known to miscompile: the outliner runs after it, and
overwrites registers that callers were told are safe.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from tfops.llvm.link_command import LEVEL

# Some settings, such as "-tail-merge-size=1", with at most one for each switch.
Choice = frozenset[str]

# Settings for every target, and then by pyelftools' name for one. They are tried in this order,
# which was chosen on the training projects.
SWITCHES = {
    "": """
        disable-lsr disable-machine-cse disable-machine-sink enable-gvn-memdep=false lto-O=1
        enable-misched=false disable-block-placement disable-machine-licm
        disable-phi-elim-edge-splitting enable-load-pre=false enable-pre=false
        disable-constant-hoisting tail-merge-size=1 enable-shrink-wrap=false
        disable-postra-machine-sink jump-threading-threshold=0 replexitval=never
        indvars-widen-indvars=false min-jump-table-entries=8 inline-threshold=-20 lsr-drop-solution
        bonus-inst-threshold=0 disable-early-taildup outliner-benefit-threshold=4
        two-entry-phi-node-folding-threshold=8 slp-threshold=1000 disable-tail-duplicate
        inline-call-penalty=5 phi-node-folding-threshold=0 disable-licm-promotion
        instcombine-code-sinking=false inline-threshold=15 min-jump-table-entries=16
        tail-merge-size=2
    """,
    "x64": "x86-br-merging-base-cost=-1 x86-cmov-converter=false no-x86-call-frame-opt",
    "ARM": "disable-type-promotion disable-post-ra disable-shifter-op",
}
# The first candidate: the settings that gained on most of the training projects.
_USUAL = {
    "": "disable-machine-licm disable-phi-elim-edge-splitting tail-merge-size=1",
    "x64": "disable-block-placement x86-br-merging-base-cost=-1",
    "ARM": "disable-lsr",
}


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
