"""The LLVM switches that are searched.

A switch can miscompile. So each of these turns an optimization off, moves a threshold, or is on
by default for some target. They were chosen on the training projects.
"""

from collections.abc import Collection, Iterable, Sequence

# Some settings, such as "-tail-merge-size=1", with at most one for each switch.
Choice = frozenset[str]

# The settings for every target, and then by pyelftools' names. The likeliest come first.
SWITCHES = {
    "": """
        enable-machine-outliner=always enable-ipra disable-machine-licm disable-lsr
        disable-block-placement split-spill-mode=size disable-phi-elim-edge-splitting
        disable-machine-cse disable-machine-sink enable-gvn-memdep=false enable-misched=false
        enable-load-pre=false enable-pre=false machine-outliner-reruns=2 tail-merge-size=1
        enable-shrink-wrap=false disable-constant-hoisting disable-postra-machine-sink
        jump-threading-threshold=0 replexitval=never indvars-widen-indvars=false
        min-jump-table-entries=8 pre-RA-sched=list-burr inline-threshold=-20
    """,
}
# The first candidate: those that gained on most of the training projects.
USUAL = (
    *("-enable-machine-outliner=always", "-enable-ipra", "-disable-machine-licm"),
    *("-disable-block-placement", "-split-spill-mode=size", "-disable-phi-elim-edge-splitting"),
)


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
    own = {
        "-" + name(word.split("plugin-opt=")[-1].split("mllvm=")[-1]).lstrip("-") for word in words
    }
    settings: dict[str, list[str]] = {}
    left_out = {}
    for word in f"{SWITCHES['']} {SWITCHES.get(machine, '')}".split():
        if (switch := name(f"-{word}")) in own:
            left_out[switch] = "the link command sets it"
        elif switch not in known:
            left_out[switch] = "this linker does not have it"
        else:
            settings.setdefault(switch, []).append(f"-{word}")
    return settings, left_out
