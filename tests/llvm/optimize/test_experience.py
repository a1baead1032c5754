import numpy as np
import pytest

from tfops.llvm import sizes
from tfops.llvm.optimize import flips, split, tracing
from tfops.llvm.optimize.experience import Experience
from tfops.llvm.optimize.explorer import Survey


def survey(name, holds, *growths):
    functions = sizes.Functions(dict.fromkeys(holds, 1), frozenset(holds))
    trace = tracing.Trace(("x",), np.array([[7]]), np.array([False]), [("f", "g")], [], functions)
    labels = [
        flips.Label(np.array([7]), key, growth, frozenset(growth) & {"shared"})
        for key, growth in enumerate(growths)
    ]
    return Survey(name, trace, labels)


@pytest.mark.parametrize("projects, cost", [(True, 10 - 60 / 2), (False, 10 - 60 / 3)])
def test_a_shared_function_is_split_between_the_modules_that_hold_it(projects, cost):
    surveys = [
        survey("p/a", ["shared"], {"caller": 10, "shared": -60}),
        survey("p/b", ["shared"]),
        survey("q/c", ["shared"]),
    ]
    assert Experience.of(surveys, 0, projects).costs.tolist() == [cost]


def test_a_module_that_would_newly_hold_a_function_joins_its_holders():
    surveys = [survey("a", [], {"shared": -60}), survey("b", ["shared"])]
    assert Experience.of(surveys, 0, False).costs.tolist() == [-30]


def test_a_newer_label_replaces_the_older_one_of_its_decision():
    old = Experience.of([survey("a", [], {"f": 1}, {"f": 2}), survey("b", [], {"f": 3})], 0, False)
    joined = old.then(Experience.of([survey("a", [], {"f": 4})], 1, False))
    assert (joined.costs.tolist(), joined.rounds.tolist()) == ([2, 3, 4], [0, 0, 1])


NAMES = ["a/1", "a/2", "b/1", "b/x/2", "bb/1"]


@pytest.mark.parametrize(
    "projects, patterns, validation",
    [(True, [], [2, 3]), (False, ["b"], [2, 3]), (False, ["a/", "*/x/*"], [0, 1, 3])],
)
def test_held_out_modules_are_not_trained_on(projects, patterns, validation):
    parts = split.split(NAMES, projects, patterns)
    assert parts == split.Split(sorted({*range(5)} - {*validation}), validation, True)


def test_one_project_is_judged_by_its_own_size():
    assert split.split(NAMES, False) == split.Split([*range(5)], [*range(5)], False)


@pytest.mark.parametrize("pattern, message", [("c", "No module matches.*'c'"), ("*", "nothing")])
def test_a_useless_pattern_is_refused(pattern, message):
    with pytest.raises(ValueError, match=message):
        split.split(NAMES, True, [pattern])
