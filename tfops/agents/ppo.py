"""PPO: play episodes, update, validate, and keep the best policy."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import gin
from tf_agents import policies

from tfops.agents import encoders, loading, networks, ppo_loop, ppo_settings, results
from tfops.agents.ppo_settings import Settings
from tfops.envs import collector
from tfops.envs.spaces import Spaces
from tfops.formats import arguments, atomic
from tfops.training import convergence, runs

_ITERATIONS = 100
# A decision for 32 episodes costs what one for 8 does, so by default validation plays them at once.
_WIDEST = 32
# For control: the environment steps after which a run with no limit of its own ends,
# and those after which it first says that it is not learning.
_MOST_STEPS, _FAIR_TRIAL = 1_000_000, 100_000
_OF_THE_POLICY = "vocab", "ops", "num_quantiles", "encoding", "hidden", "activation", "pooled"


@gin.configurable(module="tfops.agents", denylist=["out", "progress"])
def train_ppo(
    environment_fn: Any,
    out: atomic.StrPath,
    *,
    iterations: int | None = None,
    target_return: float | None = None,
    minutes: float | None = None,
    initial_policy: atomic.StrPath | None = None,
    mask: str | None = None,
    action_name: str | None = None,
    vocab: Any = None,
    num_quantiles: int | None = None,
    pooled: bool | Sequence[str] | None = None,
    refit: bool | None = None,
    encoding: str | None = None,
    ops: Mapping[str, Any] | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    episodes_per_round: int = 8,
    side_by_side: int | None = None,
    min_steps: int = 2048,
    max_episode_steps: int = 100_000,
    epochs: int = 10,
    batch_size: int = 256,
    learning_rate: float = 1e-3,
    anneal_steps: float | None = None,
    discount: float = 0.99,
    gae_lambda: float = 0.95,
    clip: float = 0.2,
    entropy: float = 0.0,
    validation_episodes: int | None = None,
    validate_every: int | None = None,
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

    A setting left at None gets one of two defaults, given below as (plain, control). Those for
    control apply if the environment has Gymnasium's spaces, or an action that is an array.

    >>> result = train_ppo("CartPole-v1", "cartpole", iterations=0, min_steps=1, export=False)
    >>> result.metric, result.policy.action_spec.name
    ('validation_return', 'action')

    Args:
        environment_fn: A Gymnasium ID, `module:factory`, or a function that makes a TF-Agents
            PyEnvironment or an environment with Gymnasium's methods.
        out: The run's folder. The best policy on validation is exported to `out/policy`.
        iterations: The most updates to make (100, no limit). A control run without it ends
            when the task is solved. Without `minutes` as well, it ends when the return
            has levelled off, or after a million steps.
        target_return: The run ends once validation reaches this.
        minutes: It also ends with the iteration that passes this time, counted over resumes.
        initial_policy: An export to start from. It brings its own encoder, network and mask.
        mask: The feature that is nonzero for the allowed actions.
        action_name: The name of the export's output. By default, the action spec's.
        vocab: A Vocabulary or its folder. By default it is fitted to random rollouts.
        num_quantiles: For that fit (1000), unless `refit` is on.
        pooled: The features whose elements share their edges, or True for all. By default,
            those with an element for each action of the `mask`.
        refit: Whether the edges follow the observations that the policy meets (False, True).
        encoding: As for `make_policy` ("quantile", "centred").
        ops: Layers for the features that should be encoded in another way. They are trained.
        hidden: The width of each hidden layer ((64, 32), (64, 64)).
        activation: That of the hidden layers ("relu", "tanh").
        episodes_per_round: Episodes that are handed to the workers together.
        side_by_side: Episodes that one worker plays at once, in as many environments, with
            one batch through the policy for all (1, 8). It speeds up cheap environments.
        min_steps: An iteration plays rounds until it has this many steps.
        max_episode_steps: A longer episode is cut short.
        epochs: Passes over an iteration's steps.
        batch_size: The steps in a minibatch.
        learning_rate: Adam's, at the start.
        anneal_steps: The rate is divided by sqrt(1 + environment steps / this) (never, 50,000).
        discount: The share of its worth that a reward keeps with each step of delay.
        gae_lambda: How far advantages rest on rewards and not on the value network.
        clip: How far from 1 the ratio of new to old probability is rewarded.
        entropy: The weight of the entropy bonus.
        validation_episodes: Played with the best actions, from the same seeds each time (20, 32).
        validate_every: The iterations between validations (2, paced by the episodes' length).
        tasks: Each episode's `reset` gets one of these, as `options["task"]`.
        validation_tasks: If given, validation plays each of these once.
        num_workers: Local processes that play episodes. With 0, this process does.
        scheduler: The address of a Dask scheduler, whose cluster then plays them.
        timeout: Seconds that a worker may spend on an episode.
        seed: Decides the first weights, the episodes and the shuffling.
        export: False leaves the policy in memory and in the checkpoint only.
        progress: Called after each iteration with its number, the most to expect, and its row.
    """
    passed = {name: value for name, value in locals().items() if value is not None}
    given = {f.name: passed[f.name] for f in dataclasses.fields(Settings) if f.name in passed}
    Settings(**given)
    arguments.require_counts(0, iterations=passed.get("iterations", 0), num_workers=num_workers)
    arguments.require_between("target_return", passed.get("target_return", 0))
    budget, vocab = runs.Budget(iterations, minutes, target_return), encoders.as_vocabulary(vocab)
    saved, policy = runs.read_checkpoint(out), None
    results.check_folder(out, export)
    if initial_policy is not None:
        policy = loading.load_policy(initial_policy, action_name=action_name)
        given["mask"] = mask = _mask_of(policy, mask, initial_policy)
    _warn_of_ignored(passed)
    released = saved is not None and "refit" not in saved.settings
    with collector.open_pool(
        environment_fn,
        mask=mask,
        max_steps=max_episode_steps,
        num_workers=num_workers,
        scheduler=scheduler,
        timeout=timeout,
        width=side_by_side or _WIDEST,
    ) as pool:
        spaces = collector.Collector(pool, seed, tasks, validation_tasks).spaces()
        if released:
            spaces, given = Spaces({}, spaces.actions), ppo_settings.UNNAMED | given
        control = ppo_settings.is_control(spaces)
        settings = ppo_settings.resolve(given, control, policy is not None or vocab is not None)
        reason = "edges that follow the policy have their own number, unless `refit` is False"
        arguments.warn_ignored(reason, num_quantiles=settings.refit and num_quantiles)
        reason = "a round's episodes go to one worker. Lower `side_by_side` to spread them"
        alone = settings.side_by_side >= episodes_per_round
        arguments.warn_ignored(reason, num_workers=alone and num_workers > 1)
        if iterations is None and not control:
            budget = dataclasses.replace(budget, steps=_ITERATIONS)
        if policy is not None:
            _check_actions(policy, spaces, initial_policy)
        name = action_name or spaces.actions.name or "action"
        spaces = dataclasses.replace(spaces, actions=dataclasses.replace(spaces.actions, name=name))
        named = vars(settings) | {
            key: len(passed[key]) for key in ("tasks", "validation_tasks") if key in passed
        }
        unnamed = ppo_settings.UNNAMED.items() if released else ()
        named = dict(item for item in named.items() if item not in [*unnamed])
        width = settings.side_by_side
        rounds = _WIDEST // width if control and not side_by_side else 1
        players = collector.Collector(pool, seed, tasks, validation_tasks, width, rounds)
        with runs.Run(out, "ppo", named) as run:
            loop = ppo_loop.Loop(run, players, settings, ppo_loop.Start(spaces, policy, vocab, ops))
            ending = _train(run, loop, budget, spaces.threshold, progress)
            pool.close()
            run.plot(convergence.STEPS, [convergence.TRAINING, convergence.RETURN])
            policy, metric = loop.finish(), convergence.RETURN
            return results.finish(run, policy, metric, loop.seen if export else None, ending)


def _train(
    run: runs.Run,
    loop: ppo_loop.Loop,
    budget: runs.Budget,
    threshold: float | None,
    progress: results.Progress | None,
) -> str:
    """Iterates, and says why it stopped."""
    unlimited = budget.steps is None and budget.minutes is None
    last_step = _MOST_STEPS if unlimited else math.inf
    while not budget.spent(run) and loop.steps < last_step:
        if budget.steps is None and budget.target is None:
            if threshold is not None and convergence.solved(run.curve, threshold):
                return results.SOLVED
            if threshold is None and unlimited and not run.stall() and convergence.level(run.curve):
                return "level"
        before = loop.steps
        loop.iterate(budget, last_step)
        if budget.steps is None and before < _FAIR_TRIAL <= loop.steps:
            results.warn_if_stalled(run)
        if progress:
            done = max(loop.steps / last_step, run.seconds / 60 / (budget.minutes or math.inf))
            progress(run.step, budget.steps or math.ceil(run.step / min(done, 1)), run.curve[-1])
    return results.SOLVED if budget.reached(run) else "limit"


def _warn_of_ignored(passed: Mapping[str, Any]) -> None:
    def beside(cause: str, names: Sequence[str], reason: str) -> None:
        arguments.warn_ignored(reason, **{n: cause in passed and n in passed for n in names})

    beside("initial_policy", _OF_THE_POLICY, "`initial_policy` brings its own encoder and network")
    if "initial_policy" not in passed:
        beside("vocab", ["num_quantiles", "pooled"], "`vocab` has its edges already")
    beside("validation_tasks", ["validation_episodes"], "each validation task is played once")
    here = not passed["num_workers"] and "scheduler" not in passed
    arguments.warn_ignored(
        "episodes are played in this process", timeout=here and passed.get("timeout", 600) != 600
    )


def _mask_of(policy: policies.TFPolicy, mask: str | None, source: object) -> str | None:
    own = networks.mask_of(policy)
    if mask not in (None, own):
        raise ValueError(
            f"`mask` is {mask!r}, and the policy in {source} has {own!r}. Clone it with that mask."
        )
    return own


def _check_actions(policy: policies.TFPolicy, spaces: Spaces, source: object) -> None:
    own, offered = networks.actions_of(policy), spaces.actions
    if own != dataclasses.replace(offered, name=own.name, dtype=own.dtype):
        raise ValueError(f"The policy in {source} has {own}, and the environment has {offered}.")
