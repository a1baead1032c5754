"""Behavioural cloning: a policy that copies the decisions in traces."""

import dataclasses
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import gin

from tfops import arguments
from tfops import vocab as vocabularies
from tfops.agents import decisions, former_runs, results
from tfops.agents import traces as reading
from tfops.data import sources
from tfops.envs import actions as kinds
from tfops.envs import naming, spaces, teaching
from tfops.envs.policies import columns
from tfops.envs.policies import network as descriptions
from tfops.formats import llvm_policy
from tfops.outputs import atomic
from tfops.training import runs, stopping

if TYPE_CHECKING:
    from tfops.agents.networks import Ops, OwnNetwork

Traces = sources.Sources | teaching.Recording

_EPISODE = "episode"
# Shares of decisions on which a clone agrees with its teacher.
_POOR, _GOOD = 0.7, 0.9

_logger = logging.getLogger(__name__)


@gin.configurable(module="tfops.agents", denylist=["out", "progress"])
def clone(
    traces: Traces,
    out: atomic.StrPath,
    *,
    action: str | None = None,
    exclude: Collection[str] = (),
    reward: str = "reward",
    episode: str = _EPISODE,
    mask: str | bool | None = None,
    num_actions: int | None = None,
    action_space: kinds.Space | None = None,
    observation_space: kinds.Space | None = None,
    validation_traces: Traces | None = None,
    validation_fraction: float = 0.1,
    vocab: columns.Edges | atomic.StrPath | None = None,
    num_quantiles: int = 1000,
    pooled: bool | Sequence[str] | None = None,
    encoding: str | None = None,
    ops: "Ops | None" = None,
    network: "str | OwnNetwork | None" = None,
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
        traces: Files or a frame that `tfops.data.read` takes, a dict of arrays, or what
            `envs.record` gives. The columns `x[0]`, `x[1]` and so on become one feature `x`.
            They are held in memory: allow three times their size as arrays, and 8 bytes a row
            for each encoded column.
        out: The run's folder. The best epoch's policy is exported to `out/policy`.
        action: The column to predict, "inlining_decision" by default. It holds an integer or an
            array for each row. The parts of a Tuple or Dict action are named as in `action/0`.
        exclude: Columns that are not inputs of the policy. Nor is clang's own answer,
            `inlining_default`, unless `observation_space` names it.
        reward: A column that is never an input, since it is known only after the action.
        episode: A column that names each row's episode, and is never an input. Files of
            `SequenceExample` and LLVM's logs tell their episodes without it.
        mask: The feature that is nonzero for the allowed actions, or False for none. By default
            it is `action_mask`, if that has a value for each action.
        num_actions: By default the mask's length, or else enough for the actions seen.
        action_space: A Gymnasium space or a TF-Agents spec. By default an array's bounds are
            the least and greatest values seen, and it is a Box if it holds fractions.
        observation_space: A Gymnasium space, whose parts are then the only inputs.
        validation_traces: The decisions on which the best epoch is chosen.
        validation_fraction: Without `validation_traces`, about this share of the rows is kept
            back, in whole episodes if they are known.
        vocab: A Vocabulary or its folder. By default it is fitted to the training rows.
        num_quantiles: For that fit.
        pooled: The features whose elements share their edges, or True for all. By default,
            those with an element for each action of the `mask`. If it is given, only these
            features can be the candidates'.
        encoding: As for `make_policy`. By default "magnitude" if there are candidates, and
            otherwise "quantile".
        ops: Layers for the features that should be encoded in another way. They are trained.
        network: "shared" for one scorer that all candidates share, or "flat". By default it is
            shared if some features have an element, or a row, for each action of the mask.
            A function builds Keras layers of your own on the encoded features. It gets
            [batch, columns], or [batch, candidates, columns] where the default would be
            shared, and `mask` if it has such a parameter. A dense layer after its result
            gives the scores.
        hidden: The width of each hidden layer.
        activation: That of the hidden layers, "relu" or "tanh".
        epochs: Passes over the training rows.
        batch_size: The rows in a minibatch.
        learning_rate: Adam's at the first epoch. It falls along a half cosine.
        seed: Decides the first weights, the split and the shuffling.
        export: False leaves the policy in memory and in the checkpoint only.
        progress: Called after each epoch with the epoch, `epochs` and the curve's new row.
    """
    from tfops.agents import cloning_learner, encoders, journal, networks

    arguments.require_counts(1, epochs=epochs, batch_size=batch_size)
    arguments.require_counts(0, seed=seed)
    arguments.require_positive("learning_rate", learning_rate)
    arguments.require_between("validation_fraction", validation_fraction, 0, 1)
    results.check_folder(out, export)
    _warn_of_ignored(locals())
    rules = former_runs.rules_of(runs.read_checkpoint(out))
    if rules < former_runs.RULES:
        mask, network = mask or False, network or "flat"
        pooled = True if rules == 0 and pooled is None else pooled
    readings = None if observation_space is None else spaces.readings(observation_space)
    if isinstance(traces, teaching.Recording):
        action = action or "action"
        readings = readings or traces.spaces.readings
        action_space = traces.spaces.actions if action_space is None else action_space
        mask = (traces.spaces.mask or False) if mask is None else mask
    offered = None if action_space is None else kinds.of(action_space)
    roles = reading.Roles(
        action or llvm_policy.INLINING,
        parts=list(getattr(offered, "parts", ())),
        exclude=[exclude] if isinstance(exclude, str) else exclude,
        ignore=[reward, episode, *reading.COMPILERS_ANSWERS],
        episode=episode,
        readings=readings,
        mask=decisions.USUAL_MASK if mask is None or mask is True else mask or None,
    )
    if rules < former_runs.RULES:
        roles = dataclasses.replace(roles, ignore=[reward], episode=None, regroups=False)
    training = reading.read(_columns(traces, roles), roles)
    if episode != _EPISODE and training.episodes is None:
        raise ValueError(f"`episode` names {episode!r}, which is not a column of the traces.")
    mask_name = mask if isinstance(mask, str) else None
    if mask is None or mask is True:
        mask_name = training.usual_mask(offered)
    is_moot = vocab is not None and mask_name is None and rules > 0
    arguments.warn_ignored("`vocab` has its edges already", pooled=is_moot and pooled is not None)
    training = training.with_clean_mask(mask_name)
    training.warn_of_copies()
    actions = training.offered(roles.action, offered, mask_name, num_actions)
    training.check(actions, mask_name)
    readings = readings or descriptions.readings_of(training.features)
    if validation_traces is None:
        training, validation = training.split(validation_fraction, seed)
    else:
        roles = dataclasses.replace(roles, readings=readings, exclude=())
        validation = reading.read(_columns(validation_traces, roles), roles)
        validation = validation.with_clean_mask(mask_name)

    description = descriptions.Network.of(
        readings,
        actions,
        hidden,
        activation=activation,
        encoding=encoding,
        mask=mask_name,
        pooled=pooled,
        shared=descriptions.is_shared(network),
    )
    if encoding is None and not description.candidates:
        description = dataclasses.replace(description, encoding="quantile")
    encoders.adapt_layers(ops or {}, training.features)
    if vocab is None:
        values = description.entries(training.features, description.fitted_beside(ops or ()))
        vocab = vocabularies.fit(values, num_quantiles) if values else None
    edges = columns.as_vocabulary(vocab)
    policy = networks.build(description, edges, ops=ops, network=network, seed=seed)
    both = (x for each in (training, validation) for x in (each.actions, *each.features.values()))
    settings = {
        "rules": rules,
        "seed": seed,
        "network": naming.spell(network) if callable(network) else description.kind,
        "hidden": description.hidden,
        "activation": activation,
        "encoding": description.encoding,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "traces": results.digest(both),
        "starting policy": journal.policy_digest(policy),
    }
    learner = cloning_learner.Learner(policy, training, validation)
    with runs.Run(out, "cloning", settings, former=former_runs.cloning_settings(rules)) as run:
        if edges and not run.checkpoint:
            edges.save(run.directory / results.VOCABULARY)
        record = journal.Journal(run)
        for row in learner.train(run, epochs, batch_size, learning_rate, seed):
            record.log(**row)
            run.save({}, learner.trainer.arrays())
            if progress:
                progress(run.step, epochs, run.curve[-1])
        run.plot("epoch", [learner.metric])
        assert run.best
        if network is None:
            _advise(description, run.best.value)
        ending = stopping.SOLVED if run.best.value == 1 else stopping.LIMIT
        checked = validation.features if export else None
        return record.finish(policy, learner.metric, checked, ending)


def _advise(description: descriptions.Network, agreement: float) -> None:
    """Names the other kind of network, where that may be why a clone is poor."""
    actions = description.actions
    lengths = {each.shape[0] for each in description.readings.values() if each.shape}
    may_share = isinstance(actions, kinds.Actions) and actions.count in lengths
    if description.candidates and agreement < _POOR:
        advice = (
            "Its candidates share a scorer, which cannot see their positions. If those matter, "
            'pass network="flat".'
        )
    elif may_share and description.mask is None and agreement < _GOOD:
        advice = 'If it picks one of several like candidates, pass network="shared".'
    else:
        return
    _logger.warning(
        "The clone agrees with its teacher on %.0f%% of decisions. %s", 100 * agreement, advice
    )


def _columns(traces: Traces, roles: reading.Roles) -> sources.Sources:
    """A recording becomes a dict of arrays, like any other traces."""
    if not isinstance(traces, teaching.Recording):
        return traces
    return {**traces.features, roles.action: traces.actions, roles.episode: traces.episodes}


def _warn_of_ignored(given: Mapping[str, object]) -> None:
    def beside(cause: str, reason: str, **defaults: object) -> None:
        if given[cause] is not None:
            changed = {name: given[name] != default for name, default in defaults.items()}
            arguments.warn_ignored(reason, **changed)

    beside("vocab", "`vocab` has its edges already", num_quantiles=1000)
    beside("validation_traces", "`validation_traces` is given", validation_fraction=0.1)
    beside("action_space", "`action_space` is given", num_actions=None)
    beside("observation_space", "`observation_space` names the inputs", exclude=())
    if callable(given["network"]):
        beside("network", "`network` builds the layers", hidden=(64, 32), activation="relu")
