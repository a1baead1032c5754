"""PPO: play episodes, update, validate, and keep the best policy."""

import contextlib
import dataclasses
import importlib
import inspect
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gin

from tfops import arguments, runtime, training
from tfops.agents import cloning, former_runs, overlap, ppo_play, ppo_settings, results
from tfops.agents.ppo_settings import Settings
from tfops.envs import collector, teaching
from tfops.envs.policies import network as descriptions
from tfops.envs.policies import outputs
from tfops.envs.spaces import Spaces
from tfops.training import runs
from tfops.workers import InProcessPool, Pool
from tfops.workers.cores import usable_cores

if TYPE_CHECKING:
    from tfops.agents.ppo_loop import Loop

# The iterations of a plain run that has no limit on its work.
_ITERATIONS = 100
# For control: the environment steps after which a run with no limit of its own ends,
# and those after which it first says that it is not learning.
_MOST_STEPS, _FAIR_TRIAL = 1_000_000, 100_000


def train_ppo(*args: Any, **kwargs: Any) -> results.Result:
    """Trains with TF-Agents' PPO agent, and resumes if `out` holds the run.

    A setting left at None gets one of two defaults, given below as (plain, control). Those for
    control apply if the environment has Gymnasium's spaces, or an action that is not one choice.
    A third stands where candidates share a scorer.

    >>> result = train_ppo("CartPole-v1", "cartpole", iterations=0, min_steps=1, export=False)
    >>> result.metric, result.policy.action_spec.name
    ('validation_return', 'action')

    Args:
        environment_fn: A Gymnasium ID, `module:factory`, or a function that makes a TF-Agents
            PyEnvironment or an environment with Gymnasium's methods.
        out: The run's folder. The best policy on validation is exported to `out/policy`.
        iterations: The most updates to make (100, no limit). A control run with no limit on its
            work ends when the task is solved. Without `minutes` as well, it ends when the return
            has levelled off, or after a million steps.
        environment_steps: The run ends with the iteration that passes this many steps of training.
        target_return: It also ends once validation reaches this.
        minutes: It also ends with the iteration that passes this time, counted over resumes.
        initial_policy: An export to start from. It brings its own encoder, network and mask.
        teacher: A rule to start from, as `envs.record` takes it. It is cloned into `out/clone`.
        mask: The name of what is nonzero for the allowed actions, or False for none. By default
            it is `action_mask` in the observation or in `info`, or the method `action_masks`.
        action_name: The name of the export's output. By default, the action spec's.
        vocab: A Vocabulary or its folder. By default it is fitted to random rollouts.
        num_quantiles: For that fit (1000), unless `refit` is on.
        pooled: As for `clone`.
        refit: Whether the edges follow the observations that the policy meets (False, True).
            With your own `network`, they do so only if it starts with Dense layers.
        encoding: As for `make_policy` ("quantile", "centred", "magnitude").
        ops: Layers for the features that should be encoded in another way. They are trained.
        network: "shared", "flat" or a function that builds Keras layers, as for `clone`.
        hidden: The width of each hidden layer ((64, 32), (64, 64), (32, 32)). With your own
            `network`, this and `activation` describe only the value network.
        activation: That of the hidden layers ("relu", "tanh", "relu").
        episodes_per_round: Episodes that are handed to the workers together.
        side_by_side: The most episodes that a worker plays at once, in as many environments, with
            one batch through the policy for all (1, 8). It speeds up cheap environments.
        min_steps: An iteration plays rounds until it has this many steps.
        max_episode_steps: A longer episode is cut short.
        epochs: Passes over an iteration's steps (10, 10, 4).
        batch_size: The steps in a minibatch.
        learning_rate: Adam's, at the start.
        anneal_steps: The rate is divided by sqrt(1 + environment steps / this) (never, 50,000).
        discount: The share of its worth that a reward keeps with each step of delay.
        gae_lambda: How far advantages rest on rewards and not on the value network. Set this and
            `discount` to 1 where the only reward comes at the end.
        clip: How far from 1 the ratio of new to old probability is rewarded.
        entropy: The weight of the entropy bonus.
        validation_episodes: Played with the best actions, from the same seeds each time. By
            default there are (20, 32), and more where the noise needs them.
        validate_every: The iterations between validations (2, paced by their cost).
        tasks: Each episode's `reset` gets one of these, as `options["task"]`.
        validation_tasks: If given, validation plays each of these once.
        num_workers: Local processes that play episodes. With 0, only this one does. So it is by
            default, but for the second process that `tfops train` gives to a control run.
        scheduler: The address of a Dask scheduler, whose cluster then plays them.
        timeout: Seconds after which a step, or a call on a worker, has hung.
        seed: Decides the first weights, the episodes and the shuffling.
        export: False leaves the policy in memory and in the checkpoint only.
        progress: Called after each iteration with its number, the most to expect, and its row.
        start_tensorflow: For `tfops train`, which passes a function that imports it quietly.
    """
    given = Settings(*args, **kwargs)
    given.warn_of_ignored()
    results.check_folder(given.out, given.export)
    saved = runs.read_checkpoint(given.out)
    rules = former_runs.rules_of(saved)
    former = former_runs.ppo_settings(rules)
    if saved and rules < former_runs.RULES:
        given = given.over(
            former | saved.settings | {"mask": False, "tasks": None, "validation_tasks": None}
        )
    start = None if given.initial_policy is None else runtime.load(given.initial_policy)
    mask = given.mask if start is None else given.mask or start.mask or False
    is_overruled = given.mask is False and mask is not False and saved is None
    arguments.warn_ignored("`initial_policy` brings its own", mask=is_overruled)
    places = given.given("num_workers", "scheduler", "timeout")
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(collector.open_pool(given.environment_fn, **places))
        players = collector.Collector(
            pool, given.seed, given.tasks, given.validation_tasks, mask, given.max_episode_steps
        )
        spaces = dataclasses.replace(players.spaces, readings={}) if rules == 0 else players.spaces
        is_moot = given.vocab is not None and spaces.mask is None and start is None and rules > 0
        arguments.warn_ignored(
            "`vocab` has its edges already", pooled=is_moot and given.given("pooled")
        )
        if start is not None:
            outputs.check_start(start, spaces, f"The policy in {given.initial_policy}")
        is_control = ppo_play.is_control(spaces)
        settings = _resolved(given, is_control, _has_candidates(given, players, start), rules)
        stored = settings.stored() | {"rules": rules, "mask": spaces.mask} | players.identity
        limits = _limits(settings, spaces, is_control)
        run = stack.enter_context(runs.Run(settings.out, "ppo", stored, former=former))
        if settings.teacher is not None and run.checkpoint is None:
            _clone_teacher(settings)
        if _takes_a_helper(settings):
            helped = collector.with_helper(pool, settings.environment_fn, settings.timeout)
            players.pool = stack.enter_context(helped)
        loop = _begin(run, ppo_play.Play(run, players, settings, spaces), limits, players.pool)
        ending = _train(run, loop, limits, settings.progress)
        players.pool.close()
        return loop.finish(ending)


train_ppo.__signature__ = inspect.signature(Settings).replace(  # type: ignore[attr-defined]
    return_annotation=results.Result
)
train_ppo = gin.configurable(
    module="tfops.agents", denylist=["out", "progress", "start_tensorflow"]
)(train_ppo)


def _has_candidates(
    given: Settings, players: collector.Collector, start: runtime.Policy | None
) -> bool:
    if start is not None:
        return start.description.get("network", {}).get("selection") is not None
    spaces = players.spaces
    shared = descriptions.is_shared(given.network)
    if shared is False or (shared is None and spaces.mask is None):
        return False
    readings = spaces.readings
    if not readings:  # Only an episode shows the features' shapes.
        (episode, *_), *_ = players.collect(None, iteration=0, episodes=2, min_steps=1)
        readings = descriptions.readings_of(episode.observations)
    found = descriptions.Network.of(
        readings, spaces.actions, mask=spaces.mask, pooled=given.pooled, shared=shared
    )
    return bool(found.candidates)


def _resolved(given: Settings, is_control: bool, has_candidates: bool, rules: int) -> Settings:
    """The given settings over the defaults. Piecewise bins change in number, so they stay put."""
    settings = given
    if rules == former_runs.RULES:
        defaults = ppo_settings.PLAIN | (ppo_settings.CONTROL if is_control else {})
        defaults |= ppo_settings.CANDIDATES if has_candidates else {}
        settings = given.over(defaults | {"network": "shared" if has_candidates else "flat"})
        reason = "edges that follow the policy have their own number, unless `refit` is False"
        arguments.warn_ignored(reason, num_quantiles=settings.refit and given.num_quantiles)
    if given.given("initial_policy", "teacher", "vocab") or given.encoding == "piecewise":
        reason = (
            "the edges of a `vocab`, of a starting policy and of piecewise bins stay as they are"
        )
        arguments.warn_ignored(reason, refit=given.refit)
        settings = dataclasses.replace(settings, refit=False)
    return settings


def _limits(settings: Settings, spaces: Spaces, is_control: bool) -> training.Stopping:
    iterations = settings.iterations
    if iterations is None and settings.environment_steps is None and not is_control:
        iterations = _ITERATIONS
    budget = runs.Budget(iterations, settings.minutes, settings.target_return)
    return training.Stopping(budget, settings.environment_steps, spaces.threshold, _MOST_STEPS)


def _takes_a_helper(settings: Settings) -> bool:
    """Whether a second process can play half of the episodes, though nobody asked for workers.

    It makes the environment afresh from its name, and would miss whatever a script has changed in
    its module. So only the command starts one, for an environment that runs in copies anyway.
    """
    is_wide = isinstance(settings.environment_fn, str) and settings.width > 1
    is_left_to_us = not settings.given("num_workers", "scheduler")
    return settings.is_command and is_wide and is_left_to_us and usable_cores() > 1


def _begin(run: runs.Run, play: ppo_play.Play, limits: training.Stopping, pool: Pool) -> "Loop":
    """Plays the first episodes and starts TensorFlow, at the same time where that is possible."""
    settings = play.settings
    plays_elsewhere = not isinstance(pool, InProcessPool)
    if plays_elsewhere and "tensorflow" not in sys.modules and not settings.ops:
        overlap.during(lambda: play.open(limits), pool, lambda: _start_tensorflow(settings))
    else:
        play.open(limits)
        _start_tensorflow(settings)
    from tfops.agents import ppo_loop

    return ppo_loop.Loop(run, play, settings)


def _start_tensorflow(settings: Settings) -> None:
    if settings.start_tensorflow:
        settings.start_tensorflow()
    importlib.import_module("tfops.agents.ppo_loop")


def _clone_teacher(settings: Settings) -> None:
    _start_tensorflow(settings)
    playing = settings.given("teacher", "mask", "tasks", "seed", "timeout")
    recording = teaching.record(
        settings.environment_fn, max_steps=settings.max_episode_steps, **playing
    )
    design = settings.given(*ppo_settings.OF_THE_POLICY, "seed")
    if callable(settings.network):
        del design["hidden"], design["activation"]
    folder = Path(settings.out, results.CLONE)
    cloning.clone(recording, folder, action=settings.action_name, export=True, **design)


def _train(
    run: runs.Run, loop: "Loop", limits: training.Stopping, progress: results.Progress | None
) -> str:
    """Iterates, and says why it stopped."""
    while (ending := limits.ending(run, loop.steps)) is None:
        before = loop.steps
        loop.iterate(limits)
        if limits.budget.steps is None and before < _FAIR_TRIAL <= loop.steps:
            results.warn_if_stalled(run)
        if progress:
            expected = math.ceil(run.step / limits.share_done(run, loop.steps) - 1e-9)
            progress(run.step, expected, run.curve[-1])
    return ending
