"""Opens the frozen sample, whose answers can be worked out by hand.

`edge_count` has the edges 2, 2, 2, 3, 4, 5, 8, 16, 51 and the columns q, q², √q, z.
`users` is passed as it is, and `spare` is discarded. The hidden layer is relu(q) and
relu(users - 1), and the logits are 0.5 and their sum.
"""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

from tfops import runtime
from tfops.runtime import manifest

INT64 = st.one_of(st.integers(-300, 300), st.integers(-(2**63), 2**63 - 1))


@pytest.fixture(scope="module")
def sample(testdata):
    return testdata / "export"


@pytest.fixture
def policy(sample):
    return runtime.load(sample)


def test_logits_and_actions_are_those_worked_by_hand(policy):
    batch = {"edge_count": [[2], [8], [2]], "users": [[1], [0], [3]]}
    np.testing.assert_allclose(
        policy.logits(batch), [[0.5, 1 / 3], [0.5, 7 / 9], [0.5, 7 / 3]], rtol=1e-6
    )
    assert policy(batch).tolist() == [0, 1, 1]
    assert policy.inputs["users"] == ((1,), np.int64)


@pytest.mark.parametrize(
    ("shape", "batch"),
    [
        ((), ()),
        ((1,), ()),
        ((1, 1), (1,)),
        ((3,), (3,)),
        ((2, 3, 1), (2, 3)),
        ((0, 1), (0,)),
        ((5000, 1), (5000,)),
    ],
)
def test_the_action_has_the_shape_of_the_batch(policy, shape, batch):
    action = policy({"edge_count": np.full(shape, 8), "users": np.full(shape, 0), "extra": "text"})
    assert (action.shape, action.dtype) == (batch, np.int64)
    assert (action == 1).all()


@given(rows=st.lists(st.tuples(INT64, INT64), min_size=1, max_size=4))
def test_a_bound_decision_equals_the_batch(sample, rows):
    policy = runtime.load(sample)
    policy.set_parameters(np.random.default_rng(0).uniform(0.1, 1, policy.parameters.size))
    score = policy.bind(["users", "new_feature", "edge_count"], logits=True)
    users, edge_count = np.array(rows).T[..., None]
    expected = policy.logits({"users": users, "edge_count": edge_count})
    np.testing.assert_allclose([score(np.array([u, 7, e])) for u, e in rows], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "form", [np.ndarray.tobytes, bytearray, memoryview, list, np.int32, np.atleast_2d]
)
def test_a_buffer_may_be_bytes_or_numbers(policy, form):
    decide = policy.bind(["users", "edge_count"])
    assert [decide(form(np.array([0, count]))) for count in (2, 8)] == [0, 1]


def test_a_buffer_may_mix_types(policy):
    decide = policy.bind([("progress", "float32", [3]), ("edge_count", "int32", [1]), "users"])
    assert decide(bytes(12) + np.int32(8).tobytes() + bytes(8)) == 1


def test_new_parameters_reach_a_decision_that_is_already_bound(policy):
    decide, twin, row = policy.bind(["edge_count", "users"]), copy.deepcopy(policy), [8, 0]
    changed = policy.parameters.copy()
    changed[-2] = 0.8  # The first logit's bias, now above 7/9.
    policy.set_parameters(changed.tobytes())
    assert (decide(row), twin.bind(["edge_count", "users"])(row)) == (0, 1)
    twin.set_parameters(changed)
    assert twin({"edge_count": 8, "users": 0}) == 0
    assert runtime.from_bytes(policy.to_bytes()).parameters[-2] == np.float32(0.8)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda p: p({"edge_cuont": 1, "users": 1}),
            "'edge_count', which is missing.*'edge_cuont'",
        ),
        (
            lambda p: p({"edge_count": 1.5, "users": 1}),
            "'edge_count' must hold int64. Received 1.5",
        ),
        (lambda p: p({"edge_count": [np.nan], "users": [1]}), "must hold int64. Received nan"),
        (
            lambda p: p({"edge_count": "many", "users": 1}),
            "'edge_count' holds numbers, but has 'many'",
        ),
        (lambda p: p({"edge_count": [1, 2], "users": [1]}), "same number of rows"),
        (lambda p: p(np.zeros(3)), "use `bind`"),
        (lambda p: p.bind(["users"]), "'edge_count', which is missing"),
        (lambda p: p.bind(["users", "users"]), "'users' twice"),
        (lambda p: p.bind(["users", ("edge_count", "int64", [2])]), r"must have shape \[1\]"),
        (lambda p: p.bind(["users", "edge_count"])(bytes(15)), "take 16 bytes. Received 15"),
        (lambda p: p.set_parameters(np.zeros(1)), r"18 parameters .* Received shape \[1\]"),
        (lambda p: p.set_parameters(bytes(7)), "72 bytes. Received 7"),
        (lambda p: p.set_parameters(np.full(18, np.inf)), "finite. Received inf at index 0"),
    ],
)
def test_bad_input_is_named(policy, use, message):
    with pytest.raises(ValueError, match=message):
        use(policy)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "is cut off"),
        (lambda content: b"", "is not a tfops runtime file"),
        (lambda content: content[:-1] + b"\x01", "checksum does not match"),
        (lambda content: content.replace(b"runtime 3", b"runtime 4"), "has format version 4"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(policy, tmp_path, damage, message):
    (tmp_path / "policy.tfops").write_bytes(damage(policy.to_bytes()))
    with pytest.raises(ValueError, match=f"policy.tfops .*{message}"):
        runtime.load(tmp_path)


def test_the_frozen_manifest_opens_and_a_newer_one_is_refused(sample, tmp_path):
    assert manifest.read(sample).edges == {"edge_count": [2, 3, 4, 5, 8, 16, 51]}
    (tmp_path / "export.json").write_text('{"version": 4}')
    with pytest.raises(ValueError, match="export.json has format version 4"):
        manifest.read(tmp_path)


def test_a_decision_imports_no_tensorflow(sample):
    script = (
        "import sys; from tfops import runtime;"
        "action = runtime.load(sys.argv[1])({'edge_count': 8, 'users': 0});"
        "print(action, 'tensorflow' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script, sample], capture_output=True, text=True)
    assert run.stdout == "1 False\n", run.stderr


def test_many_blocks_on_threads_keep_their_rows_and_leave_blas_as_it_was(policy):
    before = threadpoolctl.threadpool_info()
    users = np.arange(140_000)
    logits = policy.logits({"edge_count": np.full_like(users, 2), "users": users})
    np.testing.assert_allclose(logits[:, 1], 1 / 3 + np.maximum(users - 1, 0), rtol=1e-6)
    assert threadpoolctl.threadpool_info() == before


def test_the_frozen_sample_of_version_2_opens(testdata):
    """It passes on the one-hot code of `city`, and the columns of `edge_count` as above."""
    folder = testdata / "export-v2"
    found = runtime.load(folder)({"city": ["rome", "oslo", ""], "edge_count": [2, 8, 0]})
    assert found[:, :4].tolist() == [[0, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 0]]
    np.testing.assert_allclose(found[:, 4], [1 / 3, 7 / 9, 0], rtol=1e-6)
    assert manifest.read(folder).keys == {"city": ["", "paris", "rome"]}


def test_many_rows_need_numpy_alone(sample):
    script = (
        "import sys, numpy; sys.modules.update(threadpoolctl=None, pyarrow=None, narwhals=None);"
        "from tfops import runtime; rows = numpy.full(200_000, 8);"
        "print(runtime.load(sys.argv[1])({'edge_count': rows, 'users': rows * 0}).sum())"
    )
    run = subprocess.run([sys.executable, "-c", script, sample], capture_output=True, text=True)
    assert run.stdout == "200000\n", run.stderr


def test_threads_may_share_a_policy(policy):
    def decide(count):
        return {int(policy({"edge_count": count, "users": 0})) for _ in range(3000)}

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(decide, [2, 8])) == [{0}, {1}]
