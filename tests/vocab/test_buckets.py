import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfops import vocab
from tfops.vocab import buckets, limits
from tfops.vocab.feature import as_edges


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")

    def edges(content):
        (folder / "x.buckets").write_bytes(content)
        return vocab.load(folder)["x"].edges

    return edges


@pytest.mark.parametrize(
    "content",
    [
        b"2\n2\n3.5\n",
        b"2\r\n2\r\n3.5\r\n",
        b"2\r2\r3.5",
        b"\xef\xbb\xbf2\n2\n3.5\n",
        b"\n2\n\n 2\t\n3.5\n\n\n",
        b"2.000000e+00\n+2.\n.35E1\n",
    ],
)
def test_ordinary_variants_read_as_the_clean_file(load, content):
    assert load(content).tolist() == [2, 2, 3.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"2\n\n8\n5\n", r"sorted. Received 5.0 after 8.0 in .*x.buckets, line 4\."),
        (b"1\nabc\n", r"Received 'abc' in .*x.buckets, line 2\."),
        (b"1\n2,5\n", "Received '2,5' in .*line 2"),
        (b"1_0\n", "Received '1_0' in .*line 1"),
        (b"1\nnan\n", "finite number.*line 2"),
        (b"1\n1e999\n", "finite number.*line 2"),
        ("1\n2\n".encode("utf-16"), "UTF-8.*x.buckets, line 1"),
        (b"", "at least one edge.*x.buckets"),
        (b"\n \n", "at least one edge.*x.buckets"),
        pytest.param(b"1\n" + b"0" * 1001, "1,000 characters a line.*line 2", id="long"),
    ],
)
def test_an_error_gives_the_file_and_line(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_too_many_edges_are_refused(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EDGES", 3)
    assert load(b"1\n" * 3).size == 3
    with pytest.raises(ValueError, match="limit is 3 edges a feature.*line 4"):
        load(b"1\n" * 4)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "x.buckets").open("wb") as file:
        file.truncate(limits.MAX_BUCKETS_BYTES + 1)
    with pytest.raises(ValueError, match="bytes a file.*x.buckets"):
        vocab.load(tmp_path)


def test_integers_past_float64_are_read_exactly(load):
    assert load(b"2.0\n9007199254740993\n").tolist() == [2, 2**53 + 1]


@given(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)
    | st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1)
)
def test_any_edges_come_back_the_same(load, values):
    edges = as_edges(sorted(values))
    back = load(buckets.to_text(edges).encode())
    assert (back.tolist(), back.dtype) == (sorted(values), edges.dtype)


PIECES = [
    *b"0 1 9 . - + e E _ , inf nan 9223372036854775808 e308".split(),
    b"\n",
    b"\r",
    b" ",
    b"\0",
]


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_bytes_give_their_numbers_or_an_error_that_names_the_file(load, content):
    try:
        edges = load(content)
    except ValueError as error:
        assert "x.buckets" in str(error)
    else:
        expected = [float(word) for word in content.decode("utf-8-sig").split()]
        assert edges.astype(float).tolist() == expected == sorted(expected)
