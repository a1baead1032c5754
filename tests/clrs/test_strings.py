import numpy as np
import pytest

from tests.clrs import solved
from tfops.clrs import samplers, strings

MATCHERS = ["naive_string_matcher", "kmp_matcher"]


@pytest.mark.parametrize("name", MATCHERS)
def test_match_agrees_with_str_index(name):
    for case in solved.cases(name, lengths=(5, 20, 64), count=40):
        text, pattern = solved.strings(case)
        assert solved.marked(case["match"]) == text.index(pattern)


@pytest.mark.parametrize("name", MATCHERS)
def test_a_pattern_that_never_occurs_matches_at_its_own_start(name):
    trace = getattr(strings, name)(np.array([[0, 1, 0, 1, 1, 1, 2]]), np.array([5]))
    assert trace.probes["match"].tolist() == [5]


@pytest.mark.parametrize(("length_needle", "expected"), [(3, {3}), (-3, {1, 2, 3})])
def test_the_pattern_length_is_fixed_or_drawn(length_needle, expected):
    sampler, _ = samplers.build_sampler("kmp_matcher", 50, 9, 0, length_needle=length_needle)
    assert set(sampler.next().features.inputs[0].data.sum(axis=1)) == expected
