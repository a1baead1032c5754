import numpy as np
import pytest

from tfops import arguments


@pytest.mark.parametrize(
    ("check", "limits", "good", "bad"),
    [
        (arguments.require_count, (), [1, np.int8(2)], [0, 1.0, True, "1", None]),
        (arguments.require_positive, (), [1e-9, np.float32(2)], [0, np.inf, np.nan, "1"]),
        (arguments.require_fraction, (), [0, 0.5], [1, -0.1, None]),
        (arguments.require_between, (0, 1), [0, 1], [1.5, np.nan, "0"]),
        (arguments.require_between, (), [-np.inf, 3], [np.nan, None]),
        (arguments.require_choice, (["a"],), ["a"], ["b", ["a"]]),
    ],
)
def test_a_refusal_gives_the_name_the_rule_and_the_value(check, limits, good, bad):
    for value in good:
        check("size", value, *limits)
    for value in bad:
        with pytest.raises(ValueError, match="^`size` must be ") as refusal:
            check("size", value, *limits)
        assert str(refusal.value).endswith(f". Received {value!r}.")


def test_the_nearest_name_is_found_whatever_its_case():
    assert arguments.nearest("AREA", ["rooms", "Area"]) == " The nearest is 'Area'."
    assert arguments.nearest("room", ["rooms"], "Try {}.") == " Try 'rooms'."
    assert arguments.nearest("x", ["rooms"]) == arguments.nearest("x", []) == ""


def test_one_width_is_one_layer():
    assert arguments.widths(64) == arguments.widths([64]) == (64,)


def test_ignored_arguments_are_named_in_one_warning(recwarn):
    arguments.warn_ignored("no matter", a=False)
    arguments.warn_ignored("the policy has its own", vocab=True, ops=None, hidden=1, mask=True)
    assert [str(each.message) for each in recwarn] == [
        "`vocab`, `hidden` and `mask` are ignored: the policy has its own."
    ]
