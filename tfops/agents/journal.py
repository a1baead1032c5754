"""What a run records of its Keras policy: a fingerprint, summaries, and at the end the export."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np
import tensorflow as tf
from tf_agents import policies

from tfops.agents import networks, policy_saver, results
from tfops.training import runs, stopping

SUMMARIES = "tensorboard"


def policy_digest(policy: policies.TFPolicy, refitted: Collection[str] = ()) -> str:
    """A fingerprint of a policy's first weights and of what its encoder does.

    It leaves out the weights of a user's own layers, which a resume may be given already trained.
    """
    encoder, *body = networks.network_of(policy).layers
    arrays, words = [], []
    for layer in body:
        if isinstance(layer, networks.Own):
            words += [_outline(each) for each in layer.model.submodules]
        else:
            arrays += layer.get_weights()
    for name, layer in getattr(encoder, "feature_layers", {}).items():
        words += [name, type(layer).__name__]
        if name in refitted or not hasattr(layer, "encodings"):
            continue
        for encoding in layer.encodings():
            settings = dataclasses.asdict(encoding)
            arrays.append(np.asarray(settings.pop("edges", ()), np.float64))
            words += [str(getattr(value, "__name__", value)) for value in settings.values()]
    return results.digest([*arrays, np.frombuffer(" ".join(words).encode(), np.uint8)])


def _outline(layer: tf.Module) -> str:
    activation = getattr(getattr(layer, "activation", None), "__name__", "")
    return f"{type(layer).__name__} {activation} {[each.shape for each in layer.variables]}"


class Journal:
    """Writes the rows of a run's curve, to TensorBoard as well, and finishes the run."""

    def __init__(self, run: runs.Run) -> None:
        self._run = run
        self._writer = tf.summary.create_file_writer(str(run.directory / SUMMARIES))

    def log(self, **row: float) -> None:
        """The row's first value is its epoch or iteration."""
        self._run.log(**row)
        (_, step), *figures = row.items()
        with self._writer.as_default(int(step)):
            for name, value in figures:
                tf.summary.scalar(name, value)
        self._writer.flush()

    def finish(
        self,
        policy: policies.TFPolicy,
        metric: str,
        seen: Mapping[str, np.ndarray] | None,
        ending: str,
    ) -> results.Result:
        """Gives the policy its best weights, and exports it unless there are no rows to check."""
        run, directory = self._run, None
        assert run.best
        self._writer.close()
        networks.restore(policy, run.best_arrays)
        if seen is not None:
            directory = run.directory / results.POLICY
            policy_saver.PolicySaver(policy).save(directory, data=results.sample(seen))
        learned = ending == stopping.SOLVED or not results.warn_if_stalled(run)
        figures = run.best.value, run.best.step, run.step, run.curve
        return results.Result(policy, metric, *figures, directory, ending, learned)
