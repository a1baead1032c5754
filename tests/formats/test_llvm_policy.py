import math

import pytest

from tfops.formats import llvm_policy

ONE = ("int64", 1)


@pytest.mark.parametrize(
    ("inputs", "read", "refused"),
    [
        ({"edge_count": ONE}, ["edge_count"], {}),
        ({"inlining_default": ONE}, [], {"development": "'inlining_default'"}),
        (
            {"inlining_default": ONE},
            ["inlining_default"],
            dict.fromkeys(["development", "release"], "'inlining_default'"),
        ),
        (
            {"edge_count": ("float32", 1)},
            ["edge_count"],
            dict.fromkeys(["development", "release"], "as int64[1], not as float32[1]"),
        ),
        (
            {"mask": ONE},
            ["mask"],
            dict.fromkeys(["development", "release", "interactive"], "'mask'"),
        ),
    ],
)
def test_a_mode_loads_only_what_it_feeds(inputs, read, refused):
    found = llvm_policy.obstacles("inlining_decision", inputs, read, {})
    assert {mode for mode, why in found.items() if why} == refused.keys()
    assert all(found[mode].endswith(why) for mode, why in refused.items())


@pytest.mark.clang
@pytest.mark.parametrize("kind", ["INLINING_WITH_LINKAGE", "EVICTION"])
def test_the_features_are_those_that_clang_sends(tmp_path, kind):
    from tfops.llvm import channel, decisions

    loads = "".join(f"long v{i} = p[{i}];" for i in range(30))
    sums = "".join(f"v{i} += v{(7 * i + 1) % 30}; p[{i}] = v{i}; f(i);" for i in range(30))
    (tmp_path / "a.c").write_text(
        "void g(int); static void f(int x) { g(x); g(x); }"
        f"void h(long *p) {{ {loads} for (int i = 0; i < p[99]; i++) {{ {sums} }} }}"
    )
    decision = getattr(decisions, kind)
    command = ["clang-22", "-Oz", "-c", str(tmp_path / "a.c"), "-o", str(tmp_path / "a.o")]
    with channel.Channel(command, decision) as opened:
        next(iter(opened))
        sent = {n: (s.dtype, math.prod(s.shape)) for n, s in opened.header.features.items()}
    assert sent == llvm_policy.FEATURES[decision.action] | llvm_policy.INTERACTIVE[decision.action]
