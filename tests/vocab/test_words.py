"""Counting words: exactly while they are few, and within a stated error after."""

import collections
import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfops import vocab
from tfops.vocab import words


@pytest.fixture
def small_table(monkeypatch):
    """The same algorithm with room for 512 words, so that few rows overflow it."""
    monkeypatch.setattr(words, "EXACT_LIMIT", 512)
    monkeypatch.setattr(words, "_STEP", 64)


def sketch(cells):
    return vocab.Sketch(kinds="all").update({"w": np.array(cells, object)})


@given(st.lists(st.lists(st.text("abé", max_size=2), min_size=1), min_size=1, max_size=4))
def test_merged_counts_are_those_of_a_counter(shards):
    merged = vocab.Sketch(kinds="all")
    for shard in shards:
        merged.merge(sketch(shard))
    found, counted = merged.finish().words["w"], collections.Counter(itertools.chain(*shards))
    assert found.missing == counted.pop("", 0)
    assert [*zip(found.values, found.counts, strict=True)] == sorted(
        counted.items(), key=lambda pair: (-pair[1], pair[0])
    )
    assert (found.exact, found.distinct, found.count) == (True, len(counted), counted.total())


@pytest.mark.parametrize("order", ["shuffled", "sorted", "common last"])
@pytest.mark.parametrize("shards", [1, 7])
def test_past_the_limit_the_commonest_are_right_and_the_error_holds(small_table, order, shards):
    random = np.random.default_rng(0)
    ids = np.append(random.zipf(1.5, 20_000), np.arange(40_000) + 10**6)
    ids = {"shuffled": random.permutation, "sorted": np.sort}.get(order, np.flip)(ids)
    merged = vocab.Sketch(kinds="all")
    for part in np.array_split(ids.astype(str), shards):
        merged.merge(sketch(part))
    found, counted = merged.finish().words["w"], collections.Counter(ids.astype(str).tolist())
    assert found.values[:10] == tuple(word for word, _ in counted.most_common(10))
    assert not found.exact and found.error <= ids.size / 512
    kept = dict(zip(found.values, found.counts.tolist(), strict=True))
    assert all(0 <= count - kept.get(word, 0) <= found.error for word, count in counted.items())
    assert found.distinct == pytest.approx(len(counted), rel=0.06)


def test_the_batch_size_changes_nothing(small_table):
    cells, in_parts = np.random.default_rng(0).zipf(1.1, 9000).astype(str), sketch([""])
    for part in np.array_split(cells, 13):
        in_parts.update({"w": part}).finish()
    assert in_parts.finish() == sketch([*cells.tolist(), ""]).finish()


@pytest.mark.parametrize("length", [8, 2000])
def test_memory_stays_flat_as_distinct_words_grow(small_table, monkeypatch, length):
    monkeypatch.setattr(words, "MAX_WORD_CHARACTERS", 100_000)

    def peak(batches):
        tracemalloc.start()
        try:
            found = vocab.Sketch(kinds="all")
            for start in range(0, 500 * batches, 500):
                found.update({"w": [str(n).zfill(length) for n in range(start, start + 500)]})
            assert found.finish().words["w"].count == 500 * batches
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100) < 1.2 * peak(10)


@pytest.mark.parametrize(
    ("values", "counts"), [(("a", "a"), [1, 1]), (("",), [1]), (("a",), [0]), (("a",), [3])]
)
def test_an_entry_that_contradicts_itself_is_refused(values, counts):
    with pytest.raises(ValueError, match="`values` must|`counts` must"):
        vocab.Words(values, counts, count=2, missing=0, distinct=2, exact=True, mean_length=1)
