import itertools

import pytest

from tests.clrs import solved


def test_splits_give_the_cheapest_of_all_bracketings():
    def costs(sizes, i, j, splits):
        if i == j:
            return [0]
        return [
            left + right + sizes[i - 1] * sizes[k] * sizes[j]
            for k in (range(i, j) if splits is None else [splits[i, j]])
            for left, right in itertools.product(
                costs(sizes, i, k, splits), costs(sizes, k + 1, j, splits)
            )
        ]

    for case in solved.cases("matrix_chain_order", lengths=(5, 9)):
        for i, j in itertools.combinations_with_replacement(range(1, len(case["p"])), 2):
            (ours,) = costs(case["p"], i, j, case["s"])
            assert ours == pytest.approx(min(costs(case["p"], i, j, None)), rel=1e-12)


def test_roots_give_the_cheapest_of_all_search_trees():
    def costs(case, i, j, depth, roots):
        if i == j:
            return [depth * case["q"][i]]
        return [
            left + right + depth * case["p"][r]
            for r in (range(i, j) if roots is None else [roots[i, j]])
            for left, right in itertools.product(
                costs(case, i, r, depth + 1, roots), costs(case, r + 1, j, depth + 1, roots)
            )
        ]

    for case in solved.cases("optimal_bst", lengths=(4, 7)):
        assert case["p"].sum() + case["q"].sum() == pytest.approx(1)
        for i, j in itertools.combinations(range(len(case["q"])), 2):
            (ours,) = costs(case, i, j, 1, case["root"])
            assert ours == pytest.approx(min(costs(case, i, j, 1, None)), rel=1e-12)


def test_arrows_spell_a_longest_of_all_common_subsequences():
    def subsequences(text):
        return {"".join(itertools.compress(text, mask)) for mask in solved.subsets(len(text))}

    for case in solved.cases("lcs_length", lengths=(5, 9, 16)):
        x, y = solved.strings(case)
        i, j, spelt = len(x) - 1, len(y) - 1, ""
        while i >= 0 and j >= 0:
            arrow = ["diagonal", "up", "left"][solved.marked(case["b"][i, len(x) + j])]
            spelt = x[i] + spelt if arrow == "diagonal" else spelt
            i, j = i - (arrow != "left"), j - (arrow != "up")
        common = subsequences(x) & subsequences(y)
        assert spelt in common
        assert len(spelt) == max(map(len, common))
