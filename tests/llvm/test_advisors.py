import struct

import pytest

from tests.llvm import policies, programs
from tfops import encodings as columns
from tfops.formats import logformat
from tfops.llvm import advisors, compiling, decisions, recording
from tfops.llvm.wrapper import policy_file

LOADERS = pytest.mark.parametrize(
    "load", [advisors.load, policy_file.load], ids=["numpy", "wrapper"]
)


def header(*names):
    return logformat.Header([logformat.TensorSpec(name, "int64_t", (1,)) for name in names])


@LOADERS
def test_added_and_reordered_features_are_bound_by_name(load, tmp_path):
    a_above_b = policies.network(dict.fromkeys("ab", columns.Raw()), [([[0, 1], [1, 0]], [0, 0])])
    decide = load(policies.saved(a_above_b, tmp_path))[0](header("b", "new", "a"))
    assert [decide(struct.pack("=3q", b, 99, a)) for a, b in [(5, 3), (3, 5)]] == [1, 0]


@pytest.mark.clang
@LOADERS
def test_a_real_compilers_other_features_and_their_order_do_not_matter(load, tmp_path):
    # The compiler sends callee_users first, and 37 features more. This inlines `twice` only.
    definitions = {"inlining_default": columns.Raw(), "callee_users": columns.Raw()}
    policy = policies.network(definitions, [([[0, 0], [0, 1]], [1.5, 0])])
    advisor, _ = load(policies.saved(policy, tmp_path))
    episode = recording.record_module(programs.module(programs.CALLS), advisor).episode
    assert episode["callee_users"].tolist() == [1, 2, 2]
    assert episode["inlining_decision"].tolist() == [0, 1, 1]


@pytest.mark.clang
@LOADERS
def test_a_feature_that_the_compiler_lacks_is_named(load, tmp_path):
    advisor, _ = load(policies.saved(policies.inline_if_above("callee_user", 0), tmp_path))
    with pytest.raises(ValueError, match="'callee_user', which is missing.*'callee_users'"):
        compiling.compile_module(programs.module(programs.CALLS), advisor)


@LOADERS
def test_a_policy_with_other_actions_is_refused(load, tmp_path):
    three = policies.network({"a": columns.Raw()}, [([[0, 0, 1]], [0, 0, 0])])
    with pytest.raises(ValueError, match="must answer 0 or 1. Received 2"):
        load(policies.saved(three, tmp_path))[0](header("a"))(struct.pack("=q", 1))


@pytest.mark.clang
def test_eviction_obeys_the_mask_for_a_policy_that_has_none(tmp_path):
    advisor, decision = advisors.load(policies.saved(policies.evict_first(), tmp_path))
    assert decision is decisions.EVICTION
    episode = recording.record_module(programs.module(programs.CROWDED), advisor, decision).episode
    assert episode["index_to_evict"].tolist() == episode["mask"].argmax(axis=1).tolist()
    assert episode["index_to_evict"].max() > 0
