"""TFRecord files, checked against TensorFlow's own writer and parser."""

import gzip
import struct
import subprocess
import sys

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

from tfops import data
from tfops.data import blocks, tfrecord

INT64 = st.one_of(st.integers(-(2**63), 2**63 - 1), st.sampled_from([0, 1, 10, 26, 127, 128, 3338]))


def feature(values):
    values = [] if values is None else values if isinstance(values, list) else [values]
    if not values:
        return tf.train.Feature()
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return tf.train.Feature(**{kind: {"value": values}})


def example(**features):
    return tf.train.Example(features={"feature": {k: feature(v) for k, v in features.items()}})


def sequence(context=None, **lists):
    return tf.train.SequenceExample(
        context={"feature": {k: feature(v) for k, v in (context or {}).items()}},
        feature_lists={
            "feature_list": {k: {"feature": map(feature, steps)} for k, steps in lists.items()}
        },
    )


def write(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else record.SerializeToString())
    return path


def listed(batches):
    return [{name: column.tolist() for name, column in batch.items()} for batch in batches]


@pytest.mark.parametrize(
    ("name", "compression"),
    [
        ("a.tfrecord", ""),
        ("a.tfrecord.gz", "GZIP"),
        ("zipped.tfrecords", "GZIP"),
        ("a.tfrecord", "ZLIB"),
        ("a.tfrecord.zlib", "ZLIB"),
        ("a.TFRECORD-00000-of-00002", ""),
    ],
)
def test_steps_become_rows_across_records(tmp_path, name, compression):
    records = [
        sequence(n=[1, -2, 300], r=[0.5, 0.5, 0.5], v=[[1, 2], [3, 4], [5, 600]]),
        sequence(n=[], r=[], v=[]),
        sequence(n=[2**62 + 1], r=[-1.0], v=[[7, 8]]),
    ]
    path = write(tmp_path / name, records, compression)
    batches = list(data.read(path, batch_size=2))
    assert listed(batches) == [
        {"n": [1, -2], "r": [0.5, 0.5], "v": [[1, 2], [3, 4]]},
        {"n": [300, 2**62 + 1], "r": [0.5, -1.0], "v": [[5, 600], [7, 8]]},
    ]
    assert [column.dtype for column in batches[0].values()] == [np.int64, np.float32, np.int64]
    assert [len(episode["n"]) for episode in data.episodes(path)] == [3, 1]


@hypothesis.settings(max_examples=200)
@hypothesis.given(st.data(), st.sampled_from([1, 1, 1, 2, 33, 130]), st.integers(0, 2))
def test_any_values_survive(tmp_path_factory, draw, width, kind):
    values = [INT64, st.integers(0, 127), st.floats(width=32, allow_nan=False)][kind]
    step = st.lists(values, min_size=1, max_size=2).map(lambda some: (some * width)[:width])
    episodes = draw.draw(st.lists(st.lists(step, min_size=1, max_size=5), min_size=1, max_size=3))
    path = write(tmp_path_factory.getbasetemp() / "a.tfrecord", [sequence(x=e) for e in episodes])
    assert [e["x"].reshape(-1, width).tolist() for e in data.episodes(path)] == episodes


@hypothesis.settings(max_examples=300)
@hypothesis.given(st.lists(INT64, min_size=1, max_size=4), st.integers(0), st.integers(0, 255))
def test_a_changed_byte_gives_protobufs_values_or_an_error(tmp_path_factory, steps, place, byte):
    record = bytearray(sequence(x=steps).SerializeToString())
    record[place % len(record)] = byte
    path = write(tmp_path_factory.getbasetemp() / "a.tfrecord", [bytes(record)])
    try:
        (episode,) = data.episodes(path, columns=["x"])
    except ValueError as error:
        assert "a.tfrecord" in str(error)
        return
    parsed = tf.train.SequenceExample.FromString(bytes(record)).feature_lists.feature_list["x"]
    expected = [value for step in parsed.feature for value in step.int64_list.value]
    if episode["x"].dtype == np.int64:
        assert np.ma.compressed(episode["x"]).tolist() == expected


def test_unpacked_values_and_omitted_map_values_are_read(tmp_path):
    # An Example with "e" and no value, then "x" = [5, 6] with a tag before each number.
    entries = b"\x0a\x03\x0a\x01e" + b"\x0a\x0b\x0a\x01x\x12\x06\x1a\x04\x08\x05\x08\x06"
    path = write(tmp_path / "a.tfrecord", [b"\x0a\x12" + entries])
    assert listed(data.read(path, exclude="e")) == [{"x": [[5, 6]]}]


def field(number, *parts):
    return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)


def entry(*parts):
    """A map's entry, from its keys as text and its values as features."""
    stored = (field(1, p.encode()) if isinstance(p, str) else field(2, p) for p in parts)
    return field(1, *stored)


FIVE, SIX, HALF = (feature(value).SerializeToString() for value in (5, 6, 0.5))


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([entry("x", FIVE + HALF)], [0.5]),
        ([entry("x", FIVE + HALF + SIX)], [6]),
        ([entry("x", FIVE, SIX)], [5, 6]),
        ([entry("x", FIVE, SIX), entry("y")], [5, 6]),
        ([entry("y"), entry(FIVE, "x", SIX)], [5, 6]),
        ([entry("y", "x", FIVE), entry(SIX)], [5]),
        ([entry("x", FIVE), entry("x", SIX)], [6]),
    ],
)
def test_a_record_in_parts_is_read_as_protobuf_reads_it(tmp_path, entries, expected):
    record = field(1, *entries)
    parsed = tf.train.Example.FromString(record).features.feature["x"]
    assert getattr(parsed, parsed.WhichOneof("kind")).value == expected
    (batch,) = data.read(write(tmp_path / "a.tfrecord", [record]), columns=["x"])
    assert batch["x"].ravel().tolist() == expected


def test_a_feature_list_in_parts_is_joined(tmp_path):
    record = field(2, entry("x", field(1, HALF + FIVE), field(1, SIX)))
    assert listed(data.read(write(tmp_path / "a.tfrecord", [record]))) == [{"x": [5, 6]}]


def test_examples_may_lack_features(tmp_path):
    records = [example(n=2**60 + 1, f=1.5, s=b"a"), example(n=None, s=[b"b", b"c"]), example(f=2.0)]
    notices = []
    (batch,) = data.read(write(tmp_path / "a.tfrecord", records), notice=notices.append)
    assert batch["n"].tolist() == [2**60 + 1, None, None]
    np.testing.assert_array_equal(batch["f"], [1.5, np.nan, 2.0])
    assert notices == [f"Skipped column 's' of {tmp_path / 'a.tfrecord'}: it holds text."]


def test_a_feature_that_starts_late_is_read_if_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    path = write(tmp_path / "a.tfrecord", [example(a=1), example(a=2, b=3)])
    with pytest.raises(ValueError, match="column 'b'.*--columns"):
        list(data.read(path))
    assert listed(data.read(path, columns=["a", "b"])) == [{"a": [1, 2], "b": [None, 3]}]
    assert listed(data.read(path, exclude=["b"])) == [{"a": [1, 2]}]
    with pytest.raises(ValueError, match="no column 'bb'. The nearest name is 'b'"):
        list(data.read(path, columns=["a", "bb"]))


def test_context_repeats_at_each_step(tmp_path):
    records = [sequence({"size": 9, "name": b"m"}, x=[1, 2]), sequence({"size": 4}, x=[3])]
    path = write(tmp_path / "a.tfrecord", records)
    assert listed(data.read(path, columns=["x", "size", "name"])) == [
        {"x": [1, 2, 3], "size": [9, 9, 4], "name": ["m", "m", ""]}
    ]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([sequence(a=[1], b=[1]), sequence(a=[1, 2], b=[1])], "record 2 .*'a' has 2 .*'b' has 1"),
        ([sequence(a=[1], b=[1]), sequence(a=[1])], "record 2 .*'a' has 1 .*'b' has 0"),
        ([sequence(a=[1, 2]), sequence(a=[[1, 2]])], "'a' in record 2 .* length 2, after"),
        ([example(a=1), example(a=1.5)], "'a' in record 2 .* float_list .* after int64_list"),
        ([b"\xff\xff"], "neither an Example nor a SequenceExample"),
        ([sequence(a=[])], "has no rows"),
    ],
)
def test_records_that_form_no_table_are_refused(tmp_path, records, message):
    with pytest.raises(ValueError, match=message) as error:
        list(data.read(write(tmp_path / "a.tfrecord", records)))
    assert "a.tfrecord" in str(error.value)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_every_cut_of_a_file_is_an_error_that_names_it(tmp_path, compression):
    path = write(tmp_path / "a.tfrecord", [sequence(x=[1, 2, 3])], compression)
    content = path.read_bytes()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="a.tfrecord is (empty|cut off)"):
            list(data.read(path))


def test_every_flipped_bit_fails_a_checksum(tmp_path):
    path = write(tmp_path / "a.tfrecord", [sequence(x=[1]), sequence(x=[2])])
    content = path.read_bytes()
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(ValueError, match="a.tfrecord is (corrupt|not a TFRecord file)"):
            list(data.read(path))


def test_a_plain_file_that_starts_like_gzip_is_read(tmp_path):
    overhead = example(x=1, s=bytes(500_000)).ByteSize() - 500_000
    path = write(tmp_path / "a.tfrecord", [example(x=1, s=bytes(559_903 - overhead))])
    assert path.read_bytes()[:3] == gzip.compress(b"")[:3]
    assert listed(data.read(path, exclude=["s"])) == [{"x": [1]}]


def test_a_record_past_the_limit_is_refused_from_its_header(tmp_path):
    length = struct.pack("<Q", 2**40)
    (tmp_path / "a.tfrecord").write_bytes(length + tfrecord.frame(length)[-4:])
    with pytest.raises(ValueError, match="Record 1 of .* the limit is 536,870,912"):
        list(data.read(tmp_path / "a.tfrecord"))


@pytest.mark.parametrize(("name", "compression"), [("a.tfrecord", ""), ("a.tfrecord.gz", "GZIP")])
def test_tensorflow_reads_what_is_written(tmp_path, name, compression):
    episode = {
        "n": np.ma.MaskedArray([-1, 7, 2**60], [False, True, False]),
        "r": [0.0, -0.0, 1.5],
        "v": np.ones((3, 1, 2), bool),
    }
    assert data.write_episodes(tmp_path / name, [episode, episode]) == 2
    records = tf.data.TFRecordDataset(str(tmp_path / name), compression).as_numpy_iterator()
    first, _ = map(tf.train.SequenceExample.FromString, records)
    lists = first.feature_lists.feature_list
    assert [step.int64_list.value for step in lists["n"].feature] == [[-1], [], [2**60]]
    assert str([step.float_list.value[0] for step in lists["r"].feature]) == "[0.0, -0.0, 1.5]"
    assert [step.int64_list.value for step in lists["v"].feature] == [[1, 1]] * 3


def test_the_same_episodes_give_the_same_bytes(tmp_path):
    data.write_episodes(tmp_path / "a.tfrecord.gz", [{"x": [1], "y": [2.0]}])
    data.write_episodes(tmp_path / "b.tfrecord.gz", [{"y": [2.0], "x": [1]}])
    content = (tmp_path / "a.tfrecord.gz").read_bytes()
    assert content == (tmp_path / "b.tfrecord.gz").read_bytes()
    assert content[4:8] == bytes(4)  # gzip's time stamp


@pytest.mark.parametrize(
    "bad", [{"x": [1], "y": [1, 2]}, {"x": 1}, {}, {"x": ["a"]}, {"x": np.uint64([2**63])}]
)
def test_a_failed_write_leaves_the_earlier_file(tmp_path, bad):
    path = tmp_path / "a.tfrecord"
    data.write_episodes(path, [{"x": [5]}])
    with pytest.raises(ValueError, match="episode 2 to .*a.tfrecord"):
        data.write_episodes(path, [{"x": [1]}, bad])
    assert listed(data.read(path)) == [{"x": [5]}]


def test_reading_and_writing_need_no_tensorflow(tmp_path):
    code = (
        "import sys; from tfops import data; data.write_episodes('a.tfrecord', [{'x': [1]}]);"
        "list(data.read('a.tfrecord')); assert 'tensorflow' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0
