import gzip
import json
import struct

import numpy as np
import pytest

from tfops import data


def spec(name, type, shape):
    return {"name": name, "port": 0, "type": type, "shape": shape}


def line(**entry):
    return json.dumps(entry).encode() + b"\n"


def observation(number, size, costs, action):
    return line(observation=number) + struct.pack("=q2fq", size, *costs, action) + b"\n"


def outcome(number, reward):
    return line(outcome=number) + struct.pack("=f", reward) + b"\n"


HEADER = line(
    features=[
        spec("size", "int64_t", [1]),
        spec("cost", "float", [1, 2]),
        spec("act", "int64_t", [1]),
    ],
    score=spec("reward", "float", [1]),
)
LOG = b"".join(
    [
        HEADER,
        line(context="f"),
        observation(0, 10, [0.5, 1.5], 1),  # 10 is a newline
        observation(1, -3, [2, 3], 0),
        outcome(1, 0.25),
        line(context="empty"),
        line(context="g"),
        observation(0, 2**60 + 1, [4, 5], 1),
        outcome(0, -1),
    ]
)


@pytest.mark.parametrize(("name", "pack"), [("a.log", bytes), ("a.log.gz", gzip.compress)])
def test_a_context_is_an_episode(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(LOG))
    episodes = list(data.episodes(tmp_path / name))
    assert [{name: column.tolist() for name, column in e.items()} for e in episodes] == [
        {"size": [10, -3], "cost": [[0.5, 1.5], [2, 3]], "act": [1, 0], "reward": [0, 0.25]},
        {"size": [2**60 + 1], "cost": [[4, 5]], "act": [1], "reward": [-1]},
    ]
    assert episodes[0]["cost"].dtype == np.float32


def test_joined_logs_bind_features_by_name(tmp_path):
    a, b = spec("a", "int64_t", [1]), spec("b", "int64_t", [1])
    step = line(observation=0) + struct.pack("=2q", 1, 2) + b"\n"
    (tmp_path / "joined").write_bytes(line(features=[a, b]) + step + line(features=[b, a]) + step)
    (batch,) = data.read(tmp_path / "joined", format="log")
    assert (batch["a"].tolist(), batch["b"].tolist()) == ([1, 2], [2, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (HEADER, "has no rows"),
        (LOG[:-3], "cut off"),
        (HEADER + outcome(0, 1), "an outcome before any observation"),
        (b"12:00 started\n", "LLVM log"),
    ],
)
def test_a_broken_log_is_an_error_that_names_it(tmp_path, content, message):
    (tmp_path / "a.log").write_bytes(content)
    with pytest.raises(ValueError, match=f"a.log.*{message}"):
        list(data.read(tmp_path / "a.log"))
