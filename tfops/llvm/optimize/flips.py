"""Labels decisions by reversing them, many in one compile.

Compiles are deterministic, so the change in size after one reversed decision is its exact
price, given that the policy makes all the others. A decision can only change its callee and the
functions that its caller is inlined into. Flips that reach no function in common therefore share
a compile, and each is charged for the functions that it reached.
"""

import collections
import dataclasses
import functools
import zlib
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from tfops.formats import logformat
from tfops.llvm.advisor_types import Advisor, Decide
from tfops.llvm.optimize.tracing import Trace

MODULE_WIDE = ("node_count", "edge_count")
# These change with other flips, as do the caller's features, so they cannot identify a decision.
_UNSTEADY = (*MODULE_WIDE, "callee_users", "inlining_default")
_MOST_TOGETHER = 10


@dataclasses.dataclass(frozen=True)
class Label:
    """What inlining one call costs.

    Attributes:
        key: The same for this decision in a later compile of the module.
        growth: For each function that changed, its bytes with the call inlined less its bytes
            without.
        shared: Those of them that the linker keeps once, however many modules hold them.
    """

    observation: np.ndarray
    key: int
    growth: dict[str, float]
    shared: frozenset[str]


def plan(base: Trace, order: Sequence[int], compiles: int) -> list[list[int]]:
    """Deals decisions, in `order`, into at most `compiles` sets whose flips should not meet.

    A decision brings along the others like it on the same callee, if they are few. The callee
    goes away only when all are inlined, and a policy will treat them alike anyway.
    """
    hosts = _edges((callee, caller) for caller, callee in base.inlined)
    reach = functools.cache(lambda caller: _reachable([caller], hosts))
    alike = collections.defaultdict(list)
    for index, (_, callee) in enumerate(base.calls):
        alike[callee, base.actions[index]].append(index)
    sets: list[tuple[list[int], set[str]]] = [([], set()) for _ in range(compiles)]
    dealt: set[int] = set()
    for index in order:
        if index in dealt:
            continue
        callee = base.calls[index][1]
        group = alike[callee, base.actions[index]]
        group = group if len(group) <= _MOST_TOGETHER else [index]
        dealt.update(group)
        touched = {callee}.union(*(reach(base.calls[member][0]) for member in group))
        for chosen, taken in sets:
            if taken.isdisjoint(touched):
                chosen += group
                taken |= touched
                break
    return [sorted(chosen) for chosen, _ in sets if chosen]


class Flipper:
    """An advisor that follows another, but reverses chosen decisions of an earlier compile.

    The first flip shifts the numbers of all later decisions, so a decision is recognised as the
    n-th with its features. One taken for its twin is a flip all the same; `flipped` has the truth.
    """

    def __init__(self, advisor: Advisor, base: Trace, chosen: Iterable[int]) -> None:
        self._advisor = advisor
        self._steady = _steady(base)
        rows = base.observations[:, self._steady]
        self.forced: dict[tuple[bytes, int], int] = {}
        for index in chosen:
            twins = int((rows[:index] == rows[index]).all(axis=1).sum())
            self.forced[rows[index].tobytes(), twins] = int(not base.actions[index])
        self.flipped: list[int] = []

    def __call__(self, header: logformat.Header) -> Decide:
        decide = self._advisor(header)
        seen: collections.Counter[bytes] = collections.Counter()
        position = -1

        def reply(observation: bytes) -> int:
            nonlocal position
            position += 1
            key = np.frombuffer(observation, np.int64)[self._steady].tobytes()
            own = decide(observation)
            action = self.forced.get((key, seen[key]), own)
            seen[key] += 1
            if action != own:
                self.flipped.append(position)
            return action

        return reply


def attribute(base: Trace, other: Trace, flipped: Sequence[int]) -> dict[int, Label]:
    """Shares out the difference between two compiles. Flips of different callees that met get
    no label, and flips of one callee split theirs evenly."""
    before, after = base.functions.sizes, other.functions.sizes
    change = {f: d for f in sorted({*before, *after}) if (d := after.get(f, 0) - before.get(f, 0))}
    neighbours = _linked(base, other, [other.calls[index] for index in flipped], change)
    shared = base.functions.shared | other.functions.shared
    steady = _steady(base)
    labels = {}
    for index in flipped:
        (caller, callee), action = other.calls[index], other.actions[index]
        reached = _reachable([caller], neighbours)
        met = [each for each in flipped if other.calls[each][0] in reached]
        if all((other.calls[each][1], other.actions[each]) == (callee, action) for each in met):
            share = (1 if action else -1) / len(met)
            growth = {f: share * change[f] for f in sorted(reached) if f in change}
            observation = other.observations[index]
            key = zlib.crc32(observation[steady], zlib.crc32(f"{caller} {callee}".encode()))
            labels[index] = Label(observation, key, growth, shared.intersection(growth))
    return labels


def _linked(
    base: Trace, other: Trace, flips: list[tuple[str, str]], changed: Collection[str]
) -> dict[str, set[str]]:
    """Joins each function to those whose change may explain its own."""
    before = collections.Counter(base.inlined)
    after = collections.Counter(other.inlined)
    links = {*flips, *(before - after), *(after - before)}
    inlined = {*before, *after}
    hosts = _edges((callee, caller) for caller, callee in inlined)
    rewritten = _reachable([caller for caller, _ in links], hosts)
    links |= {(caller, callee) for caller, callee in inlined if callee in rewritten}
    # What is left changed through a call that stayed: an argument became dead or constant, a
    # callee was found not to throw, or the last call to it was folded away.
    explained = {function for link in links for function in link}
    unexplained = {function for function in changed if function not in explained}
    for caller, callee in {*base.calls, *other.calls}:
        if (caller in unexplained and callee in rewritten) or (
            callee in unexplained and caller in rewritten
        ):
            links.add((caller, callee))
    return _edges([*links, *((b, a) for a, b in links)])


def _steady(trace: Trace) -> np.ndarray:
    return np.array([not (name in _UNSTEADY or name.startswith("caller_")) for name in trace.names])


def _edges(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    edges = collections.defaultdict(set)
    for source, target in pairs:
        edges[source].add(target)
    return edges


def _reachable(starts: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = edges.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
