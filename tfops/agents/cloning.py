"""Behavioural cloning: a policy that copies the decisions in traces."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf
from tf_agents import policies, trajectories
from tf_agents.agents.behavioral_cloning import behavioral_cloning_agent

from tfops import vocab as vocabularies
from tfops.agents import decisions, encoders, networks, results, trainer
from tfops.envs.environments import Actions
from tfops.formats import arguments, atomic
from tfops.training import runs

_METRIC = "validation_agreement"


@gin.configurable(module="tfops.agents", denylist=["out", "progress"])
def clone(
    traces: Any,
    out: atomic.StrPath,
    *,
    action: str = "inlining_decision",
    exclude: Collection[str] = (),
    reward: str = "reward",
    mask: str | None = None,
    num_actions: int | None = None,
    validation_traces: Any = None,
    validation_fraction: float = 0.1,
    vocab: Any = None,
    num_quantiles: int = 1000,
    encoding: str = "quantile",
    ops: Mapping[str, Any] | None = None,
    hidden: Sequence[int] = (64, 32),
    epochs: int = 30,
    batch_size: int = 256,
    learning_rate: float = 3e-3,
    seed: int = 0,
    export: bool = True,
    progress: results.Progress | None = None,
) -> results.Result:
    """Trains on `traces` with TF-Agents' cloning agent, and resumes if `out` holds the run.

    Args:
        traces: Files that `tfops.data.read` takes, or a dict of arrays. They are held in memory.
        out: The run's folder. The best epoch's policy is exported to `out/policy`.
        action: The column to predict, which holds integers.
        exclude: Columns that are not inputs of the policy.
        reward: A column that is never an input, since it is known only after the action.
        mask: The feature that is nonzero for the allowed actions.
        num_actions: By default the mask's length, or else enough for the actions seen.
        validation_traces: The decisions on which the best epoch is chosen.
        validation_fraction: Without `validation_traces`, this share of rows is kept back.
        vocab: A Vocabulary or its folder. By default it is fitted to the training rows.
        num_quantiles: For that fit.
        encoding: As for `make_policy`, like `ops` and `hidden`.
        learning_rate: Adam's at the first epoch. It falls along a half cosine.
        export: False leaves the policy in memory and in the checkpoint only.
        progress: Called after each epoch with the epoch, `epochs` and the curve's new row.
    """
    arguments.require_counts(1, epochs=epochs, batch_size=batch_size)
    arguments.require_counts(0, seed=seed)
    arguments.require_positive("learning_rate", learning_rate)
    arguments.require_between("validation_fraction", validation_fraction, 0, 1)
    training = decisions.read(traces, action, exclude, reward)
    actions = _actions(training, action, mask, num_actions)
    training.check_actions(action, actions, mask)
    inputs = encoders.specs_of(training.features)
    if validation_traces is None:
        training, validation = training.split(validation_fraction, seed)
    else:
        validation = decisions.read(validation_traces, action).like(inputs)
    if vocab is None:
        vocab = vocabularies.fit(training.features, num_quantiles)
    vocab = encoders.as_vocabulary(vocab)
    policy = networks.make_policy(
        inputs, actions, vocab, hidden=hidden, encoding=encoding, ops=ops, mask=mask, seed=seed
    )
    settings = {
        "seed": seed,
        "hidden": arguments.widths(hidden),
        "encoding": encoding,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "traces": results.digest(
            array for d in (training, validation) for array in (d.actions, *d.features.values())
        ),
        "starting policy": results.policy_digest(policy),
    }
    pupil = _Pupil(policy, training, validation, actions.first)
    results.check_folder(out, export)
    with runs.Run(out, "cloning", settings) as run:
        if run.checkpoint:
            pupil.trainer.restore(run.checkpoint.arrays)
        else:
            run.offer(pupil.agreement(), {"parameters": networks.get_parameters(policy)})
            vocab.save(run.directory / results.VOCABULARY)
        for run.step in range(run.step + 1, epochs + 1):
            rate = learning_rate * (1 + math.cos(math.pi * (run.step - 1) / epochs)) / 2
            loss = pupil.study(np.random.default_rng([seed, run.step]), batch_size, rate)
            score = pupil.agreement()
            run.offer(score, {"parameters": networks.get_parameters(policy)}, ties=True)
            results.log(run, epoch=run.step, loss=loss, validation_agreement=score)
            run.save({}, pupil.trainer.arrays())
            if progress:
                progress(run.step, epochs, run.curve[-1])
        run.plot("epoch", [_METRIC])
        return results.finish(run, policy, _METRIC, validation.features if export else None)


def _actions(
    training: decisions.Decisions, name: str, mask: str | None, count: int | None
) -> Actions:
    if mask is not None:
        arguments.require_known("`mask`", [mask], training.features)
        count = training.features[mask][0].size if count is None else count
    if count is not None:
        arguments.require_counts(2, num_actions=count)
        return Actions(count, name=name)
    first = min(int(training.actions.min()), 0)
    return Actions(max(int(training.actions.max()) - first + 1, 2), first, name=name)


class _Pupil:
    def __init__(
        self,
        policy: policies.TFPolicy,
        training: decisions.Decisions,
        validation: decisions.Decisions,
        first_action: int,
    ) -> None:
        encoding = trainer.Encoding(policy)
        self._actor = trainer.Actor(encoding.time_step_spec.observation, encoding.dense)
        self._optimizer = tf.keras.optimizers.Adam()
        agent = behavioral_cloning_agent.BehavioralCloningAgent(
            encoding.time_step_spec,
            encoding.action_spec,
            self._actor,
            self._optimizer,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        self.trainer = trainer.Trainer(agent, self._optimizer, self._actor.trainable_weights)
        zeros = np.zeros(len(training), np.float32)
        steps = trajectories.trajectory.mid(
            encoding(training.features), training.actions - first_action, (), zeros, zeros
        )
        self._experience = tf.nest.map_structure(tf.constant, steps)
        self._validation = tf.nest.map_structure(tf.constant, encoding(validation.features))
        self._expected = validation.actions - first_action

    def study(self, random: np.random.Generator, batch_size: int, learning_rate: float) -> float:
        self._optimizer.learning_rate = learning_rate
        return self.trainer.train(self._experience, random, epochs=1, batch_size=batch_size)

    def agreement(self) -> float:
        distribution, _ = self._actor(self._validation)
        return float(np.mean(distribution.logits.numpy().argmax(-1) == self._expected))
