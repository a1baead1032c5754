"""Lookups and category encodings, which TFLite and NumPy have no op of TensorFlow's for."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tfops import export, runtime

pytestmark = pytest.mark.both_keras

L = tf.keras.layers
WORDS, IDS = ["paris", "zürich", "rome"], [5, -3, 2**40, 17]


def side_by_side(cases):
    """A model of (dtype, layer, rows, expected) by name."""
    inputs = {n: tf.keras.Input(np.shape(c[2])[1:], dtype=c[0], name=n) for n, c in cases.items()}
    return tf.keras.Model(inputs, {name: cases[name][1](x) for name, x in inputs.items()})


def check(folder, cases, *, skipped):
    report = export.save(side_by_side(cases), folder)
    assert report.skipped.keys() == skipped
    rows = {name: tf.constant(case[2], case[0]) for name, case in cases.items()}
    arrays = {name: tensor.numpy() for name, tensor in rows.items()}
    results = [tf.saved_model.load(folder).serve(rows), runtime.load(folder)(arrays)]
    if "TFLite" not in skipped:
        results.append(Interpreter(str(folder / "model.tflite")).get_signature_runner()(**arrays))
    for result in results:
        assert {n: np.asarray(x).tolist() for n, x in result.items()} == {
            n: c[3] for n, c in cases.items()
        }


def test_words_are_looked_up_in_every_form_even_from_a_file(tmp_path):
    file = tmp_path / "cities.txt"
    file.write_text("\n".join(WORDS), encoding="utf-8")
    one, two = [["zürich"], ["oslo"]], [["rome", "rome"], ["", "paris"]]

    def lookup(**options):
        return L.StringLookup(**{"vocabulary": WORDS, **options})

    cases = {
        "file": ("string", lookup(vocabulary=str(file)), one, [[2], [0]]),
        "one_hot": ("string", lookup(output_mode="one_hot"), one, [[0, 0, 1, 0], [1, 0, 0, 0]]),
        "count": ("string", lookup(output_mode="count"), two, [[0, 0, 0, 2], [1, 1, 0, 0]]),
        "masked": ("string", lookup(mask_token=""), two, [[4, 4], [0, 2]]),
        "strict": ("string", lookup(num_oov_indices=0), [["rome"], ["paris"]], [[2], [0]]),
    }
    check(tmp_path / "model", cases, skipped={"XLA"})
    file.unlink()
    loaded, rows = runtime.load(tmp_path / "model"), {n: c[2] for n, c in cases.items()}
    for words in (np.array(one), [["zürich".encode()], [b"\xff"]], [["zürich"], [None]]):
        assert loaded({**rows, "file": words})["file"].tolist() == [[2], [0]]
    with pytest.raises(ValueError, match="'file' must hold text. Received 1.5"):
        loaded({**rows, "file": [[1.5], [2]]})
    assert tf.saved_model.load(tmp_path / "model").serve(rows)["file"].numpy().tolist() == [
        [2],
        [0],
    ]


def test_integers_are_looked_up_and_encoded_in_every_form(tmp_path):
    ids, small = [[2**40, -3], [2**40 + 1, 17]], [[1, 1], [2, 0]]
    adapted = L.IntegerLookup()
    adapted.adapt([1, 1, 2])

    def weighted(x):
        return L.CategoryEncoding(3, "count")(x, count_weights=L.Rescaling(1.0, 1.0)(x))

    cases = {
        "index": ("int64", L.IntegerLookup(vocabulary=IDS), ids, [[3, 2], [0, 4]]),
        "flags": (
            "int64",
            L.IntegerLookup(vocabulary=IDS, output_mode="multi_hot"),
            ids,
            [[0, 0, 1, 1, 0], [1, 0, 0, 0, 1]],
        ),
        "spread": (
            "int32",
            L.IntegerLookup(vocabulary=[2], num_oov_indices=2),
            small,
            [[1, 1], [2, 0]],
        ),
        "back": ("int64", L.IntegerLookup(vocabulary=IDS, invert=True), small, [[5, 5], [-3, -1]]),
        "one_hot": ("int64", L.CategoryEncoding(3, "one_hot"), [2, 0], [[0, 0, 1], [1, 0, 0]]),
        "floats": ("float32", L.CategoryEncoding(2, "one_hot"), [1, 0], [[0, 1], [1, 0]]),
        "weighted": ("int64", weighted, small, [[0, 4, 0], [1, 0, 3]]),
        "adapted": ("int64", adapted, small, [[1, 1], [2, 0]]),
        "multi_hot": ("int64", L.CategoryEncoding(3), small, [[0, 1, 0], [1, 0, 1]]),
        "count": ("int64", L.CategoryEncoding(3, "count"), small, [[0, 2, 0], [1, 0, 1]]),
        "bins": (
            "float32",
            L.Discretization([0.0, 1.0], output_mode="one_hot"),
            [[1.0], [-1.0]],
            [[0, 0, 1], [1, 0, 0]],
        ),
    }
    check(tmp_path, cases, skipped=set())


def test_hashing_has_a_numpy_form(tmp_path):
    # The first example in Keras' documentation of the layer.
    cases = {
        "word": (
            "string",
            L.Hashing(3),
            [["A"], ["B"], ["C"], ["D"], ["E"]],
            [[1], [0], [1], [1], [2]],
        )
    }
    check(tmp_path, cases, skipped={"XLA", "TFLite", "C", "ONNX"})


def test_text_is_split_and_looked_up_in_the_saved_model_even_from_a_file(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    layer = L.TextVectorization(vocabulary=str(tmp_path / "words.txt"), output_mode="multi_hot")
    report = export.save(side_by_side({"x": ("string", layer, [["a"]])}), tmp_path / "model")
    assert report.skipped["XLA"] == "XLA cannot compile text inputs."
    (tmp_path / "words.txt").unlink()
    found = tf.saved_model.load(tmp_path / "model").serve({"x": tf.constant([["B, c"]])})
    assert found["x"].numpy().tolist() == [[1, 0, 1]]


def test_an_index_may_be_turned_back_into_its_word():
    model = side_by_side({"y": ("int64", L.StringLookup(vocabulary=WORDS, invert=True), [2])})
    loaded = runtime.from_bytes(export.to_runtime(model).to_bytes())
    assert loaded({"y": [2, 9]})["y"].tolist() == ["zürich", "[UNK]"]


@pytest.mark.skipif(hasattr(tf.keras, "ops"), reason="Keras 3 gives zeros for such a category")
def test_a_category_out_of_range_is_refused_as_keras_refuses_it():
    loaded = export.to_runtime(side_by_side({"x": ("int64", L.CategoryEncoding(3), [[0]])}))
    with pytest.raises(ValueError, match="indices from 0 to 2. Received 3"):
        loaded({"x": [[3]]})


def test_a_word_that_one_runtime_lacks_is_named(tmp_path):
    sound, other = (
        side_by_side({"city": ("string", L.StringLookup(vocabulary=words), [["a"]])})
        for words in (WORDS, ["paris", "zurich", "rome"])
    )
    export.save(sound, tmp_path, verify=False)
    export.to_runtime(other).save(tmp_path)
    (problem,) = export.verify(tmp_path).problems
    assert (problem.runtime, problem.feature, problem.value) == ("NumPy", "city", "zürich")
