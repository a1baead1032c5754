"""The kinds of decision that clang can hand over, and the compiler's names for their parts.

Each kind is one record here. The channel, the wrapper, the recorder and the environment read it.
"""

from __future__ import annotations

from tfops.formats import llvm_policy
from tfops.llvm import builds, linkage, process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

# The compiler reaches the channel's folder by a descriptor's number, so that its command line,
# which an object may record, is the same on every machine.
FOLDER = process.FIRST_INHERITED - 3
_BASE = f"/proc/self/fd/{FOLDER}/channel"
_INLINER = (
    "-enable-ml-inliner=release",
    f"-inliner-interactive-channel-base={_BASE}",
    "-inliner-interactive-include-default",
)
# The inliner stops asking once a module has doubled, a limit that clang's own choices never meet.
_NO_LIMIT = "-ml-advisor-size-increase-threshold=1e30"
REPLAY_FLAGS = ("-mllvm", _NO_LIMIT)


class Decision:
    """A kind of decision that clang can hand over. The defaults are those of inlining.

    Args:
        name: What commands and exports call it.
        options: The LLVM options that open the channel.
        action: The compiler's name for the reply.
        num_actions: A reply is a number from 0 to below this.
        mask: The feature that says which replies are allowed, or None if all are.
        default: The feature that holds clang's own choice, if it sends one.
        teacher: The advisor, as "module:function", that is recorded when no policy is given.
        signs: Features that tell this kind from those after it, in an export that names none.
        linkage: Whether three features about the callee follow the compiler's own.
        backends: Whether it is made in ThinLTO's back ends only, and not as a source is compiled.
    """

    def __init__(
        self,
        name: str,
        options: tuple[str, ...] = _INLINER,
        *,
        action: str = llvm_policy.INLINING,
        num_actions: int = 2,
        mask: str | None = None,
        default: str | None = "inlining_default",
        teacher: str = "tfops.llvm.channel:default_advisor",
        signs: Iterable[str] = (),
        linkage: bool = False,
        backends: bool = False,
    ) -> None:
        self.name = name
        self.action = action
        self.mask = mask
        self.options = options
        self.num_actions = num_actions
        self.default = default
        self.teacher = teacher
        self.signs = frozenset(signs)
        self.linkage = linkage
        self.backends = backends
        self.replies = " or ".join(map(str, range(num_actions)))

    def flags(self, arguments: Iterable[str] = ()) -> list[str]:
        """What opens the channel for a command, for the driver and for `-cc1` alike."""
        marks = linkage.OPTIONS if self.linkage and builds.Build(arguments).markable else ()
        return [flag for option in (*self.options, *marks) for flag in ("-mllvm", option)]


INLINING = Decision("inlining")
# For an advisor that repeats clang's own choices.
REPLAY = Decision("inlining", (*_INLINER, _NO_LIMIT))
INLINING_WITH_LINKAGE = Decision("inlining_with_linkage", linkage=True, signs=linkage.FEATURES)
INLINING_IN_BACKENDS = Decision("inlining_in_backends", linkage=True, backends=True)
EVICTION = Decision(
    "eviction",
    ("-regalloc-enable-advisor=release", f"-regalloc-evict-interactive-channel-base={_BASE}"),
    action=llvm_policy.EVICTION,
    num_actions=33,  # 32 registers, and the live range itself.
    mask="mask",
    default=None,
    teacher="tfops.llvm.eviction:weight_advisor",
    signs=llvm_policy.FEATURES[llvm_policy.EVICTION],
)
DECISIONS = {
    kind.name: kind for kind in (INLINING, INLINING_WITH_LINKAGE, INLINING_IN_BACKENDS, EVICTION)
}


def of(description: Mapping[str, Any]) -> Decision:
    """What an exported policy decides: the kind that it names, or else that of its features."""
    if (name := description.get("decision")) is not None:
        return named(name)
    names = {each["name"] for each in description["inputs"]}
    return next((kind for kind in DECISIONS.values() if kind.signs & names), INLINING)


def named(name: object) -> Decision:
    if not isinstance(name, str) or name not in DECISIONS:
        raise ValueError(f"`decision` must be {' or '.join(DECISIONS)}. Received {name!r}.")
    return DECISIONS[name]
