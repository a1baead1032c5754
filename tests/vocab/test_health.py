import numpy as np
import pytest

from tfops import vocab


def health(values, num_quantiles=1000, **options):
    return vocab.check_health(vocab.fit({"x": values}, num_quantiles, **options))["x"]


def test_a_million_zeros_hide_one_to_ten_until_distinct_is_set():
    values = np.concatenate([np.zeros(1_000_000, int), np.arange(1, 11)])
    report = health(values)
    assert (report.max, report.distinct_edges) == (10, 1)
    assert "The edges cannot tell 1 from 10" in report.warnings[0]
    assert health(values, distinct=True).warnings == ()


def test_the_figures_of_a_small_feature():
    report = health([1, 1, 1, 1, 5, 9, np.nan, np.nan], 5)  # Edges 1, 1, 1, 5.
    assert (report.count, report.missing_share, report.min, report.max) == (6, 0.25, 1, 9)
    assert (report.edges, report.distinct_edges, report.tie_share) == (4, 2, 0.5)


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ([7] * 10, "constant: every value is 7"),
        ([0] * 5000 + [1], "cannot tell 0 from 1"),
        ([-3, -2, -1] + [0] * 5000, "cannot tell -3 from -1"),
        ([1.0] * 5000 + [1.0000001], "cannot tell 1.0 from 1.0000001"),
        ([1, 2, np.nan, np.nan, np.nan], "60% of its values are missing"),
        ([1, 2, 3, np.inf], "infinite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_has_its_warning(values, warning):
    (found,) = health(values).warnings
    assert warning in found


def test_free_text_gets_a_warning_only_if_it_is_read_as_words():
    reviews = {"c": [f"{'very ' * 9}good {n}" for n in range(60)]}
    assert vocab.check_health(vocab.fit_table(reviews), "all")["c"].warnings == ()
    as_words = vocab.fit_table(reviews, kinds={"c": "word"})
    assert "looks like free text" in vocab.check_health(as_words, "all")["c"].warnings[0]


@pytest.mark.parametrize("num_quantiles", [2, 4, 1000])
def test_sound_features_get_no_warning(num_quantiles):
    random = np.random.default_rng(0)
    for values in random.lognormal(0, 2, 5000), np.arange(101), [0, 1, 1]:
        assert health(values, num_quantiles).warnings == ()


def test_edges_alone_give_a_report():
    report = vocab.check_health(vocab.Vocabulary({"flat": [0, 0, 0], "fine": [2, 2, 3, 8]}))
    assert "cannot tell 0 from any larger value" in report["flat"].warnings[0]
    assert report["fine"] == vocab.Health("fine", None, None, 2, 8, 4, 3, 0.25, ())


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["Oslo"] * 3, "constant: every value is 'Oslo'"),
        (["2024-03-01"] * 3, "constant: every value is 2024-03-01"),
        ([f"u{n}" for n in range(60)], "looks like an ID"),
        (["Oslo", "Oslo", "oslo"], "'Oslo' and 'oslo' differ in letter case"),
        (["a", "b", None, None, None], "60% of its values are missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_words_and_dates_have_their_warnings(cells, warning):
    (found,) = vocab.check_health(vocab.fit_table({"c": cells}), "all")["c"].warnings
    assert warning in found
