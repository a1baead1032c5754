import threading

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tfops import codegen, export, layers, runtime

keras = tf.keras


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def one_layer(layer, shape=(1,), dtype="float32"):
    x = keras.Input(shape, dtype=dtype, name="x")
    return keras.Model(x, layer(x))


@pytest.mark.both_keras
def test_every_form_gives_the_worked_example(tmp_path):
    folder = tmp_path / "run(1) c++"
    model = one_layer(layers.QuantileNormalize([2, 2, 2, 3, 4, 5, 8, 16, 51]))
    assert export.save(model, folder).ok
    x = np.array([[2], [8]], np.float32)
    loaded = tf.saved_model.load(folder)
    results = [
        loaded.serve(x),
        loaded.signatures["serving_default"](x=x)["output_0"],
        Interpreter(str(folder / "model.tflite")).get_signature_runner()(x=x)["output_0"],
        runtime.load(folder)(x),
    ]
    expected = [[[1 / 3, 1 / 9, 0.57735, -0.555968]], [[7 / 9, 49 / 81, 0.881917, -0.155671]]]
    for result in results:
        np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_odd_names_and_a_pinned_feature(tmp_path):
    names = ["A", "a", "a/b", "größe"]
    inputs = {name: keras.Input([], dtype="int64") for name in names}
    encoder = layers.FeatureEncoder(dict.fromkeys(names, [1, 2, 3, 4]))
    assert export.save(keras.Model(inputs, encoder(inputs)), tmp_path, pinned={"a/b": 3}).ok
    row = {name: np.array([value]) for name, value in zip(names, [1, 2, 0, 4], strict=True)}
    for run in (tf.saved_model.load(tmp_path).serve, runtime.load(tmp_path)):
        assert np.asarray(run(row))[0, ::4].tolist() == [0.25, 0.5, 0.75, 1]


@pytest.mark.both_keras
def test_runtimes_that_cannot_express_a_model_are_skipped_with_the_reason(tmp_path):
    export.to_runtime(one_layer(keras.layers.Dense(1))).save(tmp_path)
    words = keras.layers.TextVectorization(
        vocabulary=["a", "b"], output_sequence_length=1, name="words"
    )
    report = export.save(one_layer(words, dtype="string"), tmp_path, data=np.array([["b"]]))
    assert report.ok
    assert "layer 'words' (TextVectorization)" in report.skipped["NumPy"]
    assert report.skipped.keys() == {"XLA", "TFLite", "NumPy", "C", "ONNX"}
    assert tf.saved_model.load(tmp_path).serve(tf.constant([["B!"]])).numpy() == 3
    with pytest.raises(FileNotFoundError, match="layer 'words'"):
        runtime.load(tmp_path)


@pytest.mark.skipif(hasattr(keras, "ops"), reason="Keras 3 does not apply AutoGraph to layers")
def test_a_layer_that_branches_on_a_tensor_is_exported(tmp_path):
    class Branching(keras.layers.Layer):
        def call(self, x):
            return x * 2 if tf.shape(x)[0] > 0 else x

    assert export.save(Branching(), tmp_path, inputs=np.zeros((1, 2), np.float32)).ok


def test_outliers_pass_through_every_usual_activation(tmp_path):
    x = keras.Input([1], dtype="int64")
    columns = layers.QuantileNormalize([0, 1, 50, 1000])(x)
    names = ("elu", "gelu", "mish", "selu", "sigmoid", "softmax", "softplus", "swish", "tanh")
    start = keras.initializers.GlorotUniform(0)
    model = keras.Model(
        x, [keras.layers.Dense(4, n, kernel_initializer=start)(columns) for n in names]
    )
    report = export.save(model, tmp_path, data=10 ** np.arange(19)[:, None])
    assert report.ok and not report.skipped


@pytest.mark.both_keras
def test_an_index_is_checked_only_on_valid_values(tmp_path):
    x = keras.Input([1], dtype="int32")
    both = [keras.layers.Embedding(5, 2)(x), layers.QuantileNormalize([1, 3])(x)]
    assert export.save(keras.Model(x, both), tmp_path).ok


def test_a_number_that_is_cast_to_a_small_integer_is_checked_within_that_type(tmp_path):
    whole = keras.layers.Lambda(lambda x: tf.cast(tf.cast(tf.abs(x), tf.uint8), tf.float32))
    assert export.save(one_layer(whole), tmp_path).ok
    assert codegen.convert(tmp_path)["ONNX"].startswith("It agrees")


def test_a_failed_check_leaves_the_previous_export_and_the_users_files(tmp_path):
    class Inconsistent(keras.layers.Layer):
        def call(self, x):
            return x if tf.executing_eagerly() else tf.where(x == 0, 1.0, x)

    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/notes.txt").write_text("mine")
    assert export.save(one_layer(keras.layers.Dense(1)), tmp_path, verify=False) is None
    before = contents(tmp_path)
    with pytest.raises(export.VerificationError, match="SavedModel: 'x' = 0.0 gives") as caught:
        export.save(one_layer(Inconsistent()), tmp_path)
    assert not caught.value.report.ok
    assert contents(tmp_path) == before
    assert before[tmp_path / "assets/notes.txt"] == b"mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pinned": {"y": 1}}, "Cannot pin 'y': it is not an input.$"),
        ({"pinned": {"x": 1.5}}, "'x' must hold int64. Received 1.5"),
        ({"pinned": {"x": [1, 2]}}, r"one number or have shape \(1,\)"),
        ({"batch_size": 0}, "`batch_size` must be None or 1"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        export.save(one_layer(layers.Identity(), dtype="int64"), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_data_for_a_check_that_is_turned_off_is_not_passed_over_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="`data` is ignored: `verify` is false"):
        export.save(one_layer(keras.layers.Rescaling(2)), tmp_path, verify=False, data=[[1.0]])


def test_a_second_save_replaces_only_its_own_files(tmp_path):
    mine = [tmp_path / name for name in ("variables/mine.txt", "assets/mine.txt", "mine.txt")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for units in (1, 2):
        export.save(one_layer(keras.layers.Dense(units)), tmp_path, verify=False)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert runtime.load(tmp_path)([1.0]).shape == (2,)


def test_a_users_file_under_our_name_is_refused(tmp_path):
    (tmp_path / "policy.tfops").write_text("mine")
    model = one_layer(keras.layers.Dense(1))
    for save in (lambda folder: export.save(model, folder), export.to_runtime(model).save):
        with pytest.raises(FileExistsError, match="policy.tfops"):
            save(tmp_path)
    assert contents(tmp_path) == {tmp_path / "policy.tfops": b"mine"}


def test_a_model_with_unknown_inputs_says_how_to_give_them(tmp_path):
    with pytest.raises(ValueError, match="Pass `inputs`"):
        export.save(keras.layers.Dense(1), tmp_path)


def test_classes_are_stored_if_the_output_has_a_score_for_each(tmp_path):
    model = one_layer(keras.layers.Dense(2))
    with pytest.raises(ValueError, match=r"With 3 `classes`.*shape \[\[2\]\]"):
        export.save(model, tmp_path, classes=["a", "b", "c"])
    export.save(model, tmp_path, classes=np.array(["no", "yes"]), verify=False)
    assert runtime.load(tmp_path).predictor().predictions.names == [
        "prediction",
        "score_no",
        "score_yes",
    ]


def test_a_model_past_the_limits_is_refused_before_it_is_traced(tmp_path):
    many = {f"x{at}": tf.TensorSpec([None]) for at in range(5001)}
    with pytest.raises(ValueError, match="at most 5,000 inputs. Received 5,001"):
        export.save(keras.layers.Identity(), tmp_path, inputs=many)
    edges = np.arange(1_000_000, dtype=np.float32)
    encoder = layers.FeatureEncoder({f"x{at}": edges for at in range(26)})
    with pytest.raises(ValueError, match="at most 25,000,000 edges in all. Received 26,000,000"):
        export.save(encoder, tmp_path, inputs=tf.TensorSpec([None, 26]))
    assert not list(tmp_path.iterdir())


@pytest.mark.both_keras
def test_large_tables_and_weights_reach_every_form(tmp_path, monkeypatch):
    # Each is over this size, so they are captured and not written into the graph.
    for module in ("tfops.layers.backend.tensorflow", "tfops.export.folding"):
        monkeypatch.setattr(f"{module}.LARGE_BYTES", 1 << 18)
    ranks = layers.QuantileNormalize(np.arange(40_000) / 2, with_z_score=False)
    ones = keras.layers.Dense(40_000, kernel_initializer="ones")
    x = keras.Input([], name="x")
    export.save(keras.Model(x, ones(ranks(x))), tmp_path / "both", verify=False)
    rows, expected = np.float32([4_999.5]), 1 / 4 + 1 / 16 + 1 / 2
    lite = Interpreter(str(tmp_path / "both/model.tflite")).get_signature_runner()
    serve = tf.saved_model.load(tmp_path / "both").serve
    for result in (serve(rows), lite(x=rows)["output_0"], runtime.load(tmp_path / "both")(rows)):
        np.testing.assert_allclose(result, expected, rtol=1e-6)
    report = export.save(one_layer(keras.layers.Embedding(20_000, 4), dtype="int32"), tmp_path)
    assert report.ok and not report.skipped


def test_columns_may_be_named_as_pythons_own_words(tmp_path):
    names = ["Class", "Return", "class_", "from", "kwargs", "name", "None", "return", "self"]
    inputs = {name: keras.Input([], name=name) for name in names}
    model = keras.Model(inputs, layers.FeatureEncoder(dict.fromkeys(names, [1, 2]))(inputs))
    assert export.save(model, tmp_path).ok
    keys = ["Class", "Return", "class_", "from_", "kwargs", "name", "None_", "return_", "self_"]
    lite = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()
    found = lite(**dict.fromkeys(keys, np.float32([1])))["output_0"]
    assert found[0, ::4].tolist() == [0.5] * len(names)


def test_an_export_changes_nothing_for_other_threads_or_afterwards():
    seen, is_eager = [], tf.function(lambda: tf.constant(tf.executing_eagerly()))

    class Watching(keras.layers.Layer):
        def call(self, x):
            thread = threading.Thread(target=lambda: seen.append(bool(is_eager())))
            thread.start()
            thread.join()
            return x * 2

    patched = (keras.layers.Layer, layers.FeatureEncoder, type(is_eager))
    before = [vars(each).get("__call__") for each in patched]
    export.to_runtime(Watching(), inputs=tf.TensorSpec([None, 1]))
    assert seen == [False]
    assert [vars(each).get("__call__") for each in patched] == before


@pytest.mark.both_keras
@pytest.mark.skipif(not hasattr(keras, "ops"), reason="Only Keras 3 quantizes")
def test_a_model_quantized_to_int8_adds_its_products_in_32_bits():
    model = one_layer(keras.layers.Dense(1, kernel_initializer="ones"), shape=(4,))
    model.quantize("int8")
    policy = export.to_runtime(model)
    np.testing.assert_allclose(policy([[1, 2, 3, 4]] * 2), [[10], [10]], atol=0.05)
    np.testing.assert_allclose(policy([1, 2, 3, 4]), [10], atol=0.05)


def test_the_tensors_in_a_tflite_file_are_aligned(tmp_path, capfd):
    model = one_layer(layers.QuantileNormalize([1, 5, 2**40]), dtype="int64")
    export.save(model, tmp_path, verify=False)
    lite = schema.Model.GetRootAs((tmp_path / "model.tflite").read_bytes())
    start = np.frombuffer(lite._tab.Bytes, np.uint8).ctypes.data
    held = [each for each in map(lite.Buffers, range(lite.BuffersLength())) if each.DataLength()]
    assert {(each.DataAsNumpy().ctypes.data - start) % 16 for each in held} == {0}
    Interpreter(str(tmp_path / "model.tflite")).allocate_tensors()
    assert "unaligned" not in capfd.readouterr().err
