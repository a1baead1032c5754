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
from tfops.envs import actions as kinds
from tfops.envs import spaces
from tfops.formats import arguments, atomic, llvm_policy
from tfops.training import runs


@gin.configurable(module="tfops.agents", denylist=["out", "progress"])
def clone(
    traces: Any,
    out: atomic.StrPath,
    *,
    action: str = llvm_policy.INLINING,
    exclude: Collection[str] = (),
    reward: str = "reward",
    mask: str | None = None,
    num_actions: int | None = None,
    action_space: Any = None,
    observation_space: Any = None,
    validation_traces: Any = None,
    validation_fraction: float = 0.1,
    vocab: Any = None,
    num_quantiles: int = 1000,
    pooled: bool | Sequence[str] | None = None,
    encoding: str = "quantile",
    ops: Mapping[str, Any] | None = None,
    hidden: Sequence[int] = (64, 32),
    activation: str = "relu",
    epochs: int = 30,
    batch_size: int = 256,
    learning_rate: float = 3e-3,
    seed: int = 0,
    export: bool = True,
    progress: results.Progress | None = None,
) -> results.Result:
    """Trains on `traces` with TF-Agents' cloning agent, and resumes if `out` holds the run.

    >>> traces = {"size": [1, 2, 3, 70, 80, 90], "go": [1, 1, 1, 0, 0, 0]}
    >>> clone(traces, "cloned", action="go", epochs=2, export=False).steps
    2

    Args:
        traces: Files that `tfops.data.read` takes, or a dict of arrays. They are held in memory.
        out: The run's folder. The best epoch's policy is exported to `out/policy`.
        action: The column to predict. It holds an integer or an array for each row.
        exclude: Columns that are not inputs of the policy.
        reward: A column that is never an input, since it is known only after the action.
        mask: The feature that is nonzero for the allowed actions.
        num_actions: By default the mask's length, or else enough for the actions seen.
        action_space: A Gymnasium space or a TF-Agents spec. By default an array's bounds are
            the least and greatest values seen, and it is a Box if it holds fractions.
        observation_space: A Gymnasium space, whose parts are then the only inputs.
        validation_traces: The decisions on which the best epoch is chosen.
        validation_fraction: Without `validation_traces`, this share of rows is kept back.
        vocab: A Vocabulary or its folder. By default it is fitted to the training rows.
        num_quantiles: For that fit.
        pooled: The features whose elements share their edges, or True for all. By default,
            those with an element for each action of the `mask`.
        encoding: As for `make_policy`.
        ops: Layers for the features that should be encoded in another way. They are trained.
        hidden: The width of each hidden layer.
        activation: That of the hidden layers, "relu" or "tanh".
        epochs: Passes over the training rows.
        batch_size: The rows in a minibatch.
        learning_rate: Adam's at the first epoch. It falls along a half cosine.
        seed: Decides the first weights, the split and the shuffling.
        export: False leaves the policy in memory and in the checkpoint only.
        progress: Called after each epoch with the epoch, `epochs` and the curve's new row.
    """
    arguments.require_counts(1, epochs=epochs, batch_size=batch_size)
    arguments.require_counts(0, seed=seed)
    arguments.require_positive("learning_rate", learning_rate)
    arguments.require_between("validation_fraction", validation_fraction, 0, 1)
    results.check_folder(out, export)
    arguments.warn_ignored(
        "`vocab` has its edges already",
        num_quantiles=vocab is not None and num_quantiles != 1000,
        pooled=vocab is not None and pooled is not None,
    )
    unused = validation_traces is not None and validation_fraction != 0.1
    arguments.warn_ignored("`validation_traces` is given", validation_fraction=unused)
    unused = action_space is not None and num_actions is not None
    arguments.warn_ignored("`action_space` is given", num_actions=unused)
    unused = observation_space is not None and bool(exclude)
    arguments.warn_ignored("`observation_space` names the inputs", exclude=unused)
    readings = None if observation_space is None else spaces.readings(observation_space)
    training = decisions.read(traces, action, exclude, reward, readings)
    actions = training.offered(action, action_space, mask, num_actions)
    training.check_actions(action, actions, mask)
    inputs = encoders.specs_of_readings(readings or {}) or encoders.specs_of(training.features)
    if validation_traces is None:
        training, validation = training.split(validation_fraction, seed)
    else:
        validation = decisions.read(validation_traces, action, readings=readings or inputs)
    settings = {
        "seed": seed,
        "hidden": arguments.widths(hidden),
        "encoding": encoding,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "traces": results.digest(
            array for d in (training, validation) for array in (d.actions, *d.features.values())
        ),
    }
    saved = runs.read_checkpoint(out)
    if saved and "activation" not in saved.settings and (pooled, activation) == (None, "relu"):
        pooled = True  # A run of release 0.1.
    else:
        settings["activation"] = activation
    encoders.adapt_layers(ops, training.features)
    if vocab is None:
        pooled = encoders.pooled_features(pooled, inputs, mask)
        values = encoders.to_fit(training.features, inputs, ops, pooled)
        vocab = vocabularies.fit(values, num_quantiles) if values else None
    vocab = encoders.as_vocabulary(vocab)
    shape: dict[str, Any] = {"hidden": hidden, "activation": activation, "encoding": encoding}
    policy = networks.make_policy(inputs, actions, vocab, ops=ops, mask=mask, seed=seed, **shape)
    settings["starting policy"] = results.policy_digest(policy)
    pupil = _Pupil(policy, training, validation)
    with runs.Run(out, "cloning", settings) as run:
        if run.checkpoint:
            pupil.trainer.restore(run.checkpoint.arrays)
        else:
            pupil.examine(run)
            if vocab:
                vocab.save(run.directory / results.VOCABULARY)
        while run.step < epochs:
            run.step += 1
            rate = learning_rate * (1 + math.cos(math.pi * (run.step - 1) / epochs)) / 2
            loss = pupil.study(np.random.default_rng([seed, run.step]), batch_size, rate)
            results.log(run, epoch=run.step, loss=loss, **{pupil.metric: pupil.examine(run)})
            run.save({}, pupil.trainer.arrays())
            if progress:
                progress(run.step, epochs, run.curve[-1])
        run.plot("epoch", [pupil.metric])
        ending = results.SOLVED if run.best and run.best.value == 1 else "limit"
        seen = validation.features if export else None
        return results.finish(run, policy, pupil.metric, seen, ending)


class _Pupil:
    def __init__(
        self,
        policy: policies.TFPolicy,
        training: decisions.Decisions,
        validation: decisions.Decisions,
    ) -> None:
        encoding = trainer.Encoding(policy)
        self._policy, self._actions = policy, encoding.actions
        self._actor = actor = trainer.Actor(encoding, mode=True)
        self._optimizer = tf.keras.optimizers.Adam()
        self._continuous = isinstance(self._actions, kinds.BoxActions)
        self.metric = "validation_r2" if self._continuous else "validation_agreement"

        def surprise(steps: trajectories.Trajectory, training: bool = False) -> tf.Tensor:
            return -actor(steps.observation, training=training)[0].log_prob(steps.action)

        agent = behavioral_cloning_agent.BehavioralCloningAgent(
            encoding.time_step_spec,
            encoding.action_spec,
            actor,
            self._optimizer,
            loss_fn=surprise if isinstance(self._actions, kinds.MultiActions) else None,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        self.trainer = trainer.Trainer(agent, self._optimizer, actor)
        zeros, choices = np.zeros(len(training), "f4"), self._actions.to_choices(training.actions)
        steps = trajectories.trajectory.mid(encoding(training.features), choices, (), zeros, zeros)
        self._experience = tf.nest.map_structure(np.asarray, steps)
        self._validation = tf.nest.map_structure(tf.constant, encoding(validation.features))
        self._expected = self._actions.to_choices(validation.actions)

    def study(self, random: np.random.Generator, batch_size: int, learning_rate: float) -> float:
        self._optimizer.learning_rate = learning_rate
        return self.trainer.train(self._experience, random, epochs=1, batch_size=batch_size)

    def examine(self, run: runs.Run) -> float:
        """Scores the policy on validation, and offers it to the run."""
        scores, expected = self._actor.outputs(self._validation).numpy(), self._expected
        if "allowed" in self._validation:
            scores = np.where(self._validation["allowed"], scores, -np.inf)
        choices = self._actions.choose(scores)
        if self._continuous:
            choices = self._actions.to_choices(self._actions.from_choices(choices))
            marks = 1 - np.square(choices - expected).mean(1) / (expected.var(0).mean() or 1)
        else:
            marks = (choices == expected).reshape(len(expected), -1).all(1)
        score, error = float(marks.mean()), float(marks.std() / len(marks) ** 0.5)
        run.offer(score, networks.snapshot(self._policy), error=error, ties=True)
        return score
