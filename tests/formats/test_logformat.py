import io
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfops.formats import logformat


def tensor(name, type="int64_t", shape=(1,)):
    return {"name": name, "port": 0, "type": type, "shape": list(shape)}


def line(**entry):
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"


HEADER = line(features=[tensor("n"), tensor("v", "float", (1, 2))], score=tensor("r", "float"))
# Ten is a newline, so both records hold one.
FIRST, SECOND = struct.pack("=q2f", 10, 0.5, -2), struct.pack("=q2f", 2570, 1, 2)
LOG = b"".join(
    [
        HEADER + line(context="größe"),
        line(observation=0) + FIRST + b"\n",
        line(outcome=0) + struct.pack("=f", 1.5) + b"\n",
        b'{ "observation": 1 }\n' + SECOND + b"\n",
    ]
)
RECORDS = [
    ("features", b""),
    ("context", b""),
    ("observation", FIRST),
    ("outcome", struct.pack("=f", 1.5)),
    ("observation", SECOND),
]


def read(content):
    return list(logformat.Reader(io.BytesIO(content).read, "x.log"))


def test_a_log_gives_its_records_and_values():
    reader = logformat.Reader(io.BytesIO(LOG).read, "x.log")
    assert list(reader) == RECORDS
    assert reader.context == "größe"
    assert reader.header.unpack(FIRST) == {"n": (10,), "v": (0.5, -2.0)}
    assert (reader.header.offsets, reader.header.nbytes) == ({"n": 0, "v": 8}, 16)
    assert reader.header.features["v"].dtype == "float32"


@given(st.randoms())
def test_the_sizes_of_reads_do_not_matter(random):
    stream = io.BytesIO(LOG)
    assert list(logformat.Reader(lambda n: stream.read(random.randint(1, 40)), "x")) == RECORDS


def test_nothing_is_read_past_a_whole_observation():
    chunks = [HEADER, line(observation=0) + FIRST + b"\n"]
    records = iter(logformat.Reader(lambda n: chunks.pop(0), "x"))
    assert [next(records), next(records)] == [("features", b""), ("observation", FIRST)]


def test_a_second_header_changes_the_layout():
    other = line(features=[tensor("b", "int8_t")]) + line(observation=0) + b"\x07\n"
    assert read(LOG + other)[-1] == ("observation", b"\x07")


def test_a_cut_is_an_error_unless_it_falls_between_records():
    whole = []
    for length in range(len(LOG) + 1):
        try:
            whole.append(read(LOG[:length]))
        except ValueError as error:
            assert "x.log" in str(error) and "cut off" in str(error)
    assert whole == [RECORDS[:count] for count in range(6)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n", "byte 0: expected a JSON line"),
        (b"[" * 100_000 + b"\n", "expected a JSON line"),
        (line(context="f"), "must start with its features"),
        (line(features=[]), "must be a list of tensors"),
        (line(features=[tensor("a"), tensor("a")]), "two features named 'a'"),
        (line(features=[tensor("a", "half")]), "'a' has the unknown type 'half'"),
        (line(features=[tensor("a", shape=[-1])]), r"shape of 'a'.*Received \[-1\]"),
        (line(features=[tensor("a", shape=[2**20, 2**20])]), "over the limit of 67,108,864"),
        (line(features=[tensor(f"f{i}") for i in range(10_001)]), "limit of 10,000"),
        (line(features=[tensor("a")]) + line(outcome=0), "no `score`"),
        (HEADER + line(observation=0) + FIRST + b"x\n", "not the 16 bytes"),
        (HEADER + line(other=0), f"byte {len(HEADER)}: expected a context"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_an_endless_line_is_refused():
    with pytest.raises(ValueError, match="a line is over the limit"):
        list(logformat.Reader(lambda n: b"x" * n, "x.log"))


def assert_reads_or_explains(content):
    try:
        records = read(content)
    except ValueError as error:
        assert str(error).startswith("x.log, byte ")
    else:
        assert sum(len(payload) for _, payload in records) <= len(content)


@given(st.lists(st.tuples(st.integers(0, len(LOG)), st.integers(0, 9), st.binary(max_size=9))))
def test_damaged_bytes_give_records_or_a_value_error(edits):
    content = LOG
    for at, removed, added in edits:
        assert_reads_or_explains(LOG[:at] + added + LOG[at + removed :])
        content = content[:at] + added + content[at + removed :]
    assert_reads_or_explains(content)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@given(ANY_JSON)
def test_any_json_anywhere_in_a_header_gives_records_or_a_value_error(value):
    good = tensor("a")
    headers = [{"features": [{**good, key: value}]} for key in good]
    headers += [{"features": [good], key: value} for key in ("features", "advice", "score")]
    for header in [*headers, {"features": [value]}]:
        assert_reads_or_explains(line(**header) + line(context=value) + LOG[len(HEADER) :])
