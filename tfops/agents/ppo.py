"""PPO: play episodes, update, validate, and keep the best policy."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gin
import numpy as np
from tf_agents import policies

from tfops import export as exports
from tfops import vocab as vocabularies
from tfops.agents import encoders, loading, networks, ppo_learner, results
from tfops.envs import collector, player
from tfops.envs.environments import Actions
from tfops.formats import arguments, atomic
from tfops.training import runs

_METRIC = "validation_return"
_SEEN = "seen."


@gin.configurable(module="tfops.agents", denylist=["out", "progress"])
def train_ppo(
    environment_fn: Callable[[], Any],
    out: atomic.StrPath,
    *,
    iterations: int = 100,
    target_return: float | None = None,
    minutes: float | None = None,
    initial_policy: atomic.StrPath | None = None,
    mask: str | None = None,
    action_name: str | None = None,
    vocab: Any = None,
    num_quantiles: int = 1000,
    encoding: str = "quantile",
    ops: Mapping[str, Any] | None = None,
    hidden: Sequence[int] = (64, 32),
    episodes_per_round: int = 8,
    side_by_side: int = 1,
    min_steps: int = 2048,
    max_episode_steps: int = 100_000,
    epochs: int = 10,
    batch_size: int = 256,
    learning_rate: float = 1e-3,
    discount: float = 0.99,
    gae_lambda: float = 0.95,
    clip: float = 0.2,
    entropy: float = 0.0,
    validation_episodes: int = 20,
    validate_every: int = 2,
    tasks: Sequence[Any] | None = None,
    validation_tasks: Sequence[Any] | None = None,
    num_workers: int = 0,
    scheduler: str | None = None,
    timeout: float | None = 600.0,
    seed: int = 0,
    export: bool = True,
    progress: results.Progress | None = None,
) -> results.Result:
    """Trains with TF-Agents' PPO agent, and resumes if `out` holds the run.

    Args:
        environment_fn: Makes a TF-Agents PyEnvironment, or one with Gymnasium's methods.
            Its observations are dicts, and its action is one integer.
        out: The run's folder. The best policy on validation is exported to `out/policy`.
        iterations: The most updates to make.
        target_return: The run ends once validation reaches this.
        minutes: It also ends with the iteration that passes this time, counted over resumes.
        initial_policy: An export to start from. It brings its own encoder, network and mask.
        mask: The feature that is nonzero for the allowed actions.
        action_name: The name of the export's output. By default, the action spec's.
        vocab: A Vocabulary or its folder. By default it is fitted to random rollouts.
        num_quantiles: For that fit.
        encoding: As for `make_policy`, like `ops` and `hidden`.
        episodes_per_round: Episodes that are handed to the workers together.
        side_by_side: Episodes that one worker plays at once, in as many environments, with
            one batch through the policy for all. It speeds up cheap environments.
        min_steps: An iteration plays rounds until it has this many steps.
        max_episode_steps: A longer episode is cut short.
        epochs: Passes over an iteration's steps, in minibatches of `batch_size`.
        clip: How far from 1 the ratio of new to old probability is rewarded.
        entropy: The weight of the entropy bonus.
        validation_episodes: Played with the best actions, every `validate_every` iterations.
        tasks: Each episode's `reset` gets one of these, as `options["task"]`.
        validation_tasks: If given, validation plays each of these once.
        num_workers: Local processes that play episodes. With 0, this process does.
        scheduler: The address of a Dask scheduler, whose cluster then plays them.
        timeout: Seconds that a worker may spend on an episode.
        export: False leaves the policy in memory and in the checkpoint only.
        progress: Called after each iteration with its number, `iterations` and its row.
    """
    arguments.require_counts(0, iterations=iterations, min_steps=min_steps, num_workers=num_workers)
    counts = {
        "episodes_per_round": episodes_per_round,
        "side_by_side": side_by_side,
        "max_episode_steps": max_episode_steps,
        "epochs": epochs,
        "batch_size": batch_size,
        "validation_episodes": validation_episodes,
        "validate_every": validate_every,
    }
    arguments.require_counts(1, **counts)
    arguments.require_counts(0, seed=seed)
    arguments.require_positive("learning_rate", learning_rate)
    arguments.require_positive("clip", clip)
    arguments.require_between("discount", discount, 0, 1)
    arguments.require_between("gae_lambda", gae_lambda, 0, 1)
    arguments.require_between("entropy", entropy, 0)
    if target_return is not None:
        arguments.require_between("target_return", target_return)
    budget = runs.Budget(iterations, minutes, target_return)
    encoders.check_encoding(encoding)
    vocab, hidden = encoders.as_vocabulary(vocab), arguments.widths(hidden)
    policy = None
    if initial_policy is not None:
        policy = loading.load_policy(initial_policy, action_name=action_name)
        mask = _mask_of(policy, mask, initial_policy)
    learning: dict[str, Any] = {
        "learning_rate": learning_rate,
        "discount": discount,
        "gae_lambda": gae_lambda,
        "clip": clip,
        "entropy": entropy,
        "seed": seed,
    }
    shape: dict[str, Any] = {"hidden": hidden, "encoding": encoding, "mask": mask, "seed": seed}
    given = {"tasks": tasks, "validation_tasks": validation_tasks}
    sizes = {name: len(each) for name, each in given.items() if each is not None}
    fit = {"min_steps": min_steps, "num_quantiles": num_quantiles}

    results.check_folder(out, export)
    with (
        runs.Run(out, "ppo", counts | learning | shape | sizes | fit) as run,
        collector.open_pool(
            environment_fn,
            mask=mask,
            max_steps=max_episode_steps,
            num_workers=num_workers,
            scheduler=scheduler,
            timeout=timeout,
        ) as pool,
    ):
        players = collector.Collector(pool, seed, tasks, validation_tasks, side_by_side)
        actions = players.actions()
        if policy is not None:
            _check_actions(policy, actions, initial_policy)
        if run.checkpoint:
            state, arrays = run.checkpoint.state, run.checkpoint.arrays
            seen = {n.removeprefix(_SEEN): a for n, a in arrays.items() if n.startswith(_SEEN)}
        else:
            start = policy and exports.to_runtime(policy).to_bytes()
            first = players.collect(start, 0, episodes_per_round, min_steps).episodes
            seen = player.stack([episode.observations for episode in first])
            scale = ppo_learner.reward_scale(first, discount)
            state = {"environment_steps": sum(map(len, first)), "reward_scale": scale}
        if policy is None:
            folder = run.directory / results.VOCABULARY
            if vocab is None and run.checkpoint:
                vocab = vocabularies.load(folder)
            elif vocab is None:
                vocab = vocabularies.fit(seen, num_quantiles)
            actions = dataclasses.replace(actions, name=action_name or actions.name or "action")
            policy = networks.make_policy(encoders.specs_of(seen), actions, vocab, ops=ops, **shape)
            if not run.checkpoint:
                vocab.save(folder)
        training = _Training(run, players, policy, state, results.sample(seen), counts, learning)
        while not budget.spent(run):
            training.iterate(min_steps, budget)
            if progress:
                progress(run.step, iterations, run.curve[-1])
        pool.close()
        run.plot("environment_steps", ["training_return", _METRIC])
        return results.finish(run, policy, _METRIC, training.seen if export else None)


def _mask_of(policy: policies.TFPolicy, mask: str | None, source: object) -> str | None:
    own = networks.mask_of(policy)
    if mask not in (None, own):
        raise ValueError(
            f"`mask` is {mask!r}, and the policy in {source} has {own!r}. Clone it with that mask."
        )
    return own


def _check_actions(policy: policies.TFPolicy, offered: Actions, source: object) -> None:
    own = Actions.from_spec(policy.action_spec)
    if (own.first, own.count) != (offered.first, offered.count):
        raise ValueError(
            f"The policy in {source} has {own.count} actions from {own.first}, and the "
            f"environment has {offered.count} from {offered.first}."
        )


class _Training:
    """A run from its first or its latest checkpoint on. It updates `state` in place."""

    def __init__(
        self,
        run: runs.Run,
        players: collector.Collector,
        policy: policies.TFPolicy,
        state: dict[str, Any],
        seen: player.Features,
        counts: Mapping[str, int],
        learning: Mapping[str, Any],
    ) -> None:
        self.seen = seen
        self._run, self._players, self._policy = run, players, policy
        self._state, self._counts, self._seed = state, counts, learning["seed"]
        self._runtime = exports.to_runtime(policy)
        self._learner = ppo_learner.Learner(policy, **learning)
        start = {"starting policy": results.policy_digest(policy)}
        if run.checkpoint:
            runs.require_same(run.directory, state["start"], start)
            self._learner.trainer.restore(run.checkpoint.arrays)
        else:
            state["start"] = start
            self._record(self._validate())

    def iterate(self, min_steps: int, budget: runs.Budget) -> None:
        state, counts = self._state, self._counts
        self._run.step = step = self._run.step + 1
        episodes, failures = self._players.collect(
            self._current(), step, counts["episodes_per_round"], min_steps
        )
        state["environment_steps"] += sum(map(len, episodes))
        row = self._learner.update(
            episodes,
            state["reward_scale"],
            np.random.default_rng([self._seed, 2, step]),
            epochs=counts["epochs"],
            batch_size=counts["batch_size"],
        )
        row["training_return"] = float(np.mean([episode.total for episode in episodes]))
        row["failed_episodes"] = failures
        if step % counts["validate_every"] == 0 or budget.spent(self._run):
            row |= self._validate()
        self._record(row)

    def _current(self) -> bytes:
        self._runtime.set_parameters(networks.get_parameters(self._policy))
        return self._runtime.to_bytes()

    def _validate(self) -> dict[str, float]:
        score = self._players.validate(self._current(), self._counts["validation_episodes"])
        parameters = {"parameters": networks.get_parameters(self._policy)}
        self._run.offer(score.mean_return, parameters, error=score.error, rank=score.finished)
        return {_METRIC: score.mean_return, "validation_episodes": score.finished}

    def _record(self, row: Mapping[str, float]) -> None:
        state = self._state
        results.log(
            self._run, iteration=self._run.step, environment_steps=state["environment_steps"], **row
        )
        seen = {_SEEN + name: values for name, values in self.seen.items()}
        self._run.save(state, {**self._learner.trainer.arrays(), **seen})
