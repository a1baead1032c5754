import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfops import vocab
from tfops.vocab import limits, manifest, page

DATA = {"x": [0] * 20 + [1, 2, np.inf]}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "inf", "../x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifest")
    vocab.fit(DATA, 4).save(folder)
    return folder / manifest.FILE_NAME, (folder / manifest.FILE_NAME).read_text()


def load_with(path, text):
    path.write_text(text)
    return vocab.load(path.parent)


def test_it_is_strict_json(original):
    document = json.loads(original[1], parse_constant=pytest.fail)
    assert (document["version"], document["features"][0]["max"]) == (3, "inf")


def test_a_newer_version_is_refused(original):
    newer = {"format": "tfops-vocabulary", "version": 4, "features": "anything"}
    with pytest.raises(ValueError, match="has format version 4.*Upgrade tfops"):
        load_with(original[0], json.dumps(newer))


def test_a_cut_off_or_deeply_nested_manifest_is_named(original):
    path, text = original
    for damaged in [*(text[:end] for end in range(0, len(text) - 1, 17)), "[" * 100_000]:
        with pytest.raises(ValueError, match="tfops_vocabulary.json is damaged"):
            load_with(path, damaged)


def test_a_huge_manifest_is_refused_unread(original):
    with original[0].open("wb") as file:
        file.truncate(limits.MAX_MANIFEST_BYTES + 1)
    with pytest.raises(ValueError, match="bytes a manifest"):
        vocab.load(original[0].parent)


def test_it_cannot_point_outside_its_folder(original, tmp_path):
    path, text = original
    (tmp_path / "other.buckets").write_text("99\n")
    with pytest.warns(UserWarning, match="left out"):
        loaded = load_with(path, text.replace("x.buckets", str(tmp_path / "other.buckets")))
    assert loaded["x"].edges.tolist() == [0, 0, 0]


def places(holder):
    """Every (container, key) in a JSON document."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@settings(max_examples=400)
@given(st.data())
def test_any_changed_field_gives_a_usable_vocabulary_or_a_clear_error(original, data):
    path, text = original
    document = json.loads(text)
    holder, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.booleans()):
        holder[key] = data.draw(JSON)
    else:
        del holder[key]
    try:
        loaded = load_with(path, json.dumps(document))
    except ValueError as error:
        assert manifest.FILE_NAME in str(error)
        return
    assert [x.edges.tolist() for x in loaded.values()] == [[0, 0, 0]]
    new = vocab.Sketch().update(DATA)
    drifts = vocab.measure_drift(loaded, new)
    assert 0 <= drifts[0].drift <= 1
    assert "<svg" in page.render("v", loaded, vocab.check_health(loaded), drifts, new)
