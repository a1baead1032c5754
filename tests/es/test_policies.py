"""Each kind of starting policy is trained, left with the best weights, and exported."""

import numpy as np
import pytest

from tfops import es, runtime

X = np.float32([[0, 1], [1, 0], [1, 1]])
QUICK = {"steps": 20, "optimizer": es.Adam(0.1), "gradient": es.Gradient(4), "num_workers": 1}


def fit_to_sums(model):
    return -np.mean((np.asarray(model(X))[:, 0] - [1, 1, 2]) ** 2)


@pytest.mark.both_keras
@pytest.mark.parametrize("in_numpy", [False, True])
def test_a_keras_model_needs_only_a_scoring_function(tmp_path, in_numpy):
    import tensorflow as tf

    model = tf.keras.Sequential(
        [tf.keras.Input((2,)), tf.keras.layers.Dense(1, kernel_initializer="zeros")]
    )

    def score(given):
        assert isinstance(given, runtime.Policy) == in_numpy
        return -np.mean((np.asarray(given(x))[:, 0] - [1, 1, 2]) ** 2)

    x = X
    result = es.evolve(model, score, tmp_path if in_numpy else None, in_numpy=in_numpy, **QUICK)
    assert result.start_score == -2 and result.best_score > -0.3
    assert fit_to_sums(model) == pytest.approx(result.best_score, abs=1e-6)
    if in_numpy:
        assert (
            runtime.load(tmp_path / "policy").parameters.tobytes() == result.best_weights.tobytes()
        )


def test_the_exported_policy_is_the_one_that_was_scored(tmp_path):
    from tfops import agents, export, vocab

    class Worker:
        """Sizes fall as the policy leans towards action 1."""

        def __init__(self, policy):
            self.policy = runtime.from_bytes(policy)

        def compile(self, policy, modules):
            if policy is None:
                return 100 - es.DELTA
            self.policy.set_parameters(policy)
            against, towards = self.policy.logits({"edge_count": modules[0]})
            return 100 - es.DELTA + float(against - towards)

    start = es.testing.mock_policy()
    export.to_runtime(start).save(tmp_path / "start")
    evaluator = es.SamplingEvaluator([10, 20, 30], [40])
    result = es.evolve(tmp_path / "start", evaluator, tmp_path / "run", worker=Worker, **QUICK)
    folder = result.files["policy"]
    assert (folder / "model.tflite").exists() and (folder / "output_spec.json").exists()
    against, towards = runtime.load(folder).logits({"edge_count": 40})
    assert (towards - against) / 100 == pytest.approx(result.best_score)
    assert result.best_score > result.start_score

    for out, cause in (("start", "replace the starting policy"), ("mine", "did not write")):
        (tmp_path / out / "policy").mkdir(parents=True)
        (kept := tmp_path / out / "policy" / "policy.tfops").write_bytes(b"mine")
        with pytest.raises(FileExistsError, match=cause):
            given = kept.parent if out == "start" else start
            es.evolve(given, evaluator, tmp_path / out, worker=Worker, **QUICK)
        assert kept.read_bytes() == b"mine" and not (tmp_path / out / "curve.jsonl").exists()

    es.evolve(start, evaluator, worker=Worker, **QUICK)
    assert export.to_runtime(start).parameters.tobytes() == result.best_weights.tobytes()

    other_edges = vocab.fit({"edge_count": np.arange(500)}, num_quantiles=10)
    other = agents.make_policy(start.time_step_spec.observation, 2, other_edges, hidden=(4,))
    with pytest.raises(ValueError, match="policy's structure"):
        es.evolve(other, evaluator, tmp_path / "run", worker=Worker, **QUICK)
