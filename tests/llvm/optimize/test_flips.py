import collections

import pytest

from tests.llvm import programs
from tests.llvm.optimize import sources
from tfops.llvm import channel, compiling, decisions, sizes
from tfops.llvm.optimize import flips, tracing

pytestmark = pytest.mark.clang

NESTED = """
int sink(int, int);
static inline __attribute__((always_inline)) int forced(int x) { return sink(x, 9); }
static int leaf(int x) { return sink(x, 1) + sink(x, 2) + sink(x, 3); }
static int middle(int x) { return leaf(x) + 1; }
int top(int x) { return middle(x) * forced(x); }
int other(int x) { return leaf(x + 1) * 5; }
"""


def trace(module, advisor=channel.default_advisor):
    return tracing.trace(module, advisor, 600)


def bytes_with_flips(module, base, chosen):
    """All functions of the whole object, with nothing shared out."""
    flipper = flips.Flipper(channel.default_advisor, base, chosen)
    flags = ["-ffunction-sections", *decisions.REPLAY_FLAGS]
    content = compiling.compile_module(module, flipper, flags=flags)
    return sum(sizes.functions(content).sizes.values())


def test_decisions_get_their_caller_and_callee():
    found = trace(programs.module(programs.CALLS))
    calls = sorted(zip(found.calls, found.actions.tolist(), strict=True))
    assert calls == [(("entry", "once"), True), *[(("entry", "twice"), False)] * 2]


@pytest.mark.parametrize(
    "source, name, fewest_labels_in_a_compile",
    [
        (sources.single_use_templates(1, 5) + sources.many_uses(2, 2), "a.cc", 13),
        (NESTED, "a.c", 1),
        (programs.TEMPLATES, "a.cc", 1),
    ],
    ids=["independent", "nested", "exceptions"],
)
def test_flips_that_share_a_compile_cost_what_each_callee_costs_alone(
    source, name, fewest_labels_in_a_compile
):
    module = programs.module(source, name=name)
    base = trace(module)
    before = bytes_with_flips(module, base, [])
    sets = flips.plan(base, range(len(base.calls)), compiles=4)
    assert len(sets[0]) >= fewest_labels_in_a_compile
    for chosen in sets:
        flipper = flips.Flipper(channel.default_advisor, base, chosen)
        other = trace(module, flipper)
        together = collections.defaultdict(float)
        for at, label in flips.attribute(base, other, flipper.flipped).items():
            together[other.calls[at][1]] += sum(label.growth.values()) * (
                1 if other.actions[at] else -1
            )
        groups = {base.calls[at][1]: [] for at in chosen}
        for at in chosen:
            groups[base.calls[at][1]].append(at)
        alone = {name: bytes_with_flips(module, base, g) - before for name, g in groups.items()}
        # The object's last unwind entry is padded by up to 4 bytes, before and after.
        assert together == pytest.approx(alone, abs=8)


def test_calls_to_one_callee_flip_together_and_flips_that_meet_get_no_label():
    module = programs.module(programs.CALLS)
    base = trace(module)
    assert sorted(map(len, flips.plan(base, range(3), compiles=9))) == [1, 2]
    both = [base.calls.index(("entry", callee)) for callee in ("once", "twice")]
    flipper = flips.Flipper(channel.default_advisor, base, both)
    other = trace(module, flipper)
    assert len(flipper.flipped) >= 2 and not flips.attribute(base, other, flipper.flipped)


def test_a_deleted_callee_is_credited_to_the_flip_and_marked_as_shared():
    module = programs.module(sources.single_use_templates(0, 1), name="a.cc")
    base = trace(module)
    flipper = flips.Flipper(channel.default_advisor, base, [0])
    (label,) = flips.attribute(base, trace(module, flipper), flipper.flipped).values()
    assert label.shared == {"_Z7helper0i"}
    assert label.growth["_Z7helper0i"] == -base.functions.sizes["_Z7helper0i"]
    assert label.growth["_Z6entry0i"] > 0 > sum(label.growth.values())
