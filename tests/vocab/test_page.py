import html.parser
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfops import vocab
from tfops.vocab import page


class Parsed(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


def render(old, new, title="v", num_quantiles=10):
    fitted, sketch = vocab.fit(old, num_quantiles), vocab.Sketch().update(new)
    drifts = vocab.measure_drift(fitted, sketch)
    return Parsed(page.render(title, fitted, vocab.check_health(fitted), drifts, sketch))


def points(line):
    return np.array(re.split("[ ,]", line["points"]), float).reshape(-1, 2)


def test_names_stay_text_and_the_page_fetches_nothing():
    names = ["<script>alert(1)</script>", '"><img src=x>', "a &amp; b", "$x^$"]
    data = dict.fromkeys([*names, "a\u202eb"], [1, 2])
    parsed = render(data, data, title="</title><script>")
    assert {*names, "a\\u202eb"} <= set(parsed.texts)
    assert len(parsed.all("svg")) == 5
    assert parsed.all("script") == parsed.all("img") == parsed.all("link") == []
    targets = {"#" + section["id"] for section in parsed.all("section")}
    assert {link["href"] for link in parsed.all("a")} == targets


def test_larger_new_data_is_drawn_to_the_right_and_both_curves_rise():
    parsed = render({"x": range(100)}, {"x": range(200, 300)})
    fitted, new = map(points, parsed.all("polyline"))
    assert fitted[:, 0].max() < new[:, 0].min()
    assert (np.diff(fitted[:, 1]) <= 0).all() and fitted[0, 1] > fitted[-1, 1] == new[-1, 1]


def test_a_skewed_feature_gets_a_log_scale():
    skewed, even = {"x": 1.2 ** np.arange(100)}, {"x": np.arange(100)}
    assert "log scale" in render(skewed, skewed).texts
    assert "log scale" not in render(even, even).texts


FLOATS = st.lists(st.floats(allow_nan=False), min_size=1)
INTEGERS = st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)


@pytest.mark.filterwarnings("error")
@given(FLOATS.filter(lambda values: np.isfinite(values).any()) | INTEGERS, FLOATS | INTEGERS)
def test_any_numbers_are_drawn_inside_the_plot(old, new):
    for line in render({"x": old}, {"x": new}).all("polyline"):
        assert ((points(line) >= 0) & (points(line) <= [400, 190])).all()


def render_table(old, new):
    fitted, sketch = vocab.fit_table(old), vocab.Sketch(kinds="all").update(new)
    drifts = vocab.measure_drift(fitted, sketch)
    return Parsed(page.render("v", fitted, vocab.check_health(fitted, "all"), drifts, sketch))


def test_words_stay_text_and_their_bars_show_both_shares():
    parsed = render_table({"w": ["<script>", "<script>", "b", "b"]}, {"w": ["<img>", "b"]})
    assert parsed.all("script") == parsed.all("img") == []
    bars = [text for text in parsed.texts[parsed.texts.index("<script>") :] if text.strip()]
    assert bars == [
        "<script>",
        "50.0%",
        "0.0%",
        "b",
        "50.0%",
        "50.0%",
        "unseen words",
        "0.0%",
        "50.0%",
    ]


def test_the_axis_of_dates_shows_dates():
    dates = {"d": np.arange("2020-06-01", "2023-06-01", dtype="datetime64[D]")}
    assert {"2021", "2022", "2023"} <= set(render_table(dates, dates).texts)
