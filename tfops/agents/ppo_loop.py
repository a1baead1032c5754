"""One PPO run, from its first rollouts or its latest checkpoint on."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from tf_agents import policies

from tfops import export
from tfops import vocab as vocabularies
from tfops.agents import encoders, networks, ppo_learner, refitting, results
from tfops.agents.ppo_settings import Settings, is_control
from tfops.envs import collector, player
from tfops.envs.spaces import Spaces
from tfops.training import convergence, reservoir, runs

_SEEN = "seen."


@dataclasses.dataclass(frozen=True)
class Start:
    """What the first policy is made from, unless it is given as `policy`."""

    spaces: Spaces
    policy: policies.TFPolicy | None
    vocab: vocabularies.Vocabulary | None
    ops: Mapping[str, Any] | None


class Loop:
    """Attributes: `seen` holds some observations, on which the export is checked."""

    def __init__(
        self, run: runs.Run, players: collector.Collector, settings: Settings, start: Start
    ) -> None:
        self._run, self._players, self._settings, self._start = run, players, settings, start
        if saved := run.checkpoint:
            self._state, arrays = saved.state, saved.arrays
            seen = {n.removeprefix(_SEEN): a for n, a in arrays.items() if n.startswith(_SEEN)}
        else:
            first = self._collect(start.policy and export.to_runtime(start.policy).to_bytes())[0]
            seen = player.stack([episode.observations for episode in first])
            scale = ppo_learner.reward_scale(first, settings.discount)
            self._state = {convergence.STEPS: sum(map(len, first)), "reward_scale": scale}
        # A resume must adapt the layers to the very same rows.
        adapted = not start.policy and encoders.adapt_layers(start.ops, seen)
        self.seen = seen if adapted or saved else results.sample(seen)
        self._inputs = encoders.specs_of_readings(start.spaces.readings) or encoders.specs_of(seen)
        self._pooled = encoders.pooled_features(settings.pooled, self._inputs, settings.mask)
        self._statistics, self._templates = None, {}
        if settings.refit:
            self._templates = encoders.templates(self._inputs, settings.encoding, self._ops())
            self._statistics = refitting.Statistics(
                self._inputs, self._ops(), self._pooled, self._templates
            )
            self._statistics.restore(saved.arrays) if saved else self._statistics.add(seen)
        self._policy = start.policy or self._build(self._vocabulary(seen))
        self._runtime = export.to_runtime(self._policy)
        learning = settings.pick("learning_rate", "discount", "gae_lambda", "clip", "entropy")
        self._learner = ppo_learner.Learner(
            self._policy,
            **learning,
            seed=settings.seed,
            refitted=self._templates,
            compiled=is_control(start.spaces)
            and settings.min_steps >= max(settings.batch_size, 1024),
        )
        self._learner.units = self._state.get("reward_centre", 0.0), self._state["reward_scale"]
        digest = {"starting policy": results.policy_digest(self._policy, self._templates)}
        if saved:
            runs.require_same(run.directory, self._state["start"], digest)
            self._learner.trainer.restore(saved.arrays)
        else:
            self._state["start"] = digest
            self._record(self._validate())

    @property
    def steps(self) -> int:
        """The environment steps of training so far."""
        return int(self._state[convergence.STEPS])

    def _ops(self) -> dict[str, Any]:
        return encoders.with_mask(self._start.ops, self._settings.mask)

    def _vocabulary(self, seen: player.Features) -> Any:
        if self._statistics:
            return self._statistics.edges
        folder, vocab = self._run.directory / results.VOCABULARY, self._start.vocab
        if self._run.checkpoint:
            return vocabularies.load(folder) if vocab is None and folder.exists() else vocab
        if vocab is None:
            values = encoders.to_fit(seen, self._inputs, self._start.ops, self._pooled)
            vocab = vocabularies.fit(values, self._settings.num_quantiles) if values else None
        if vocab:
            vocab.save(folder)
        return vocab

    def _build(self, vocab: Any) -> policies.TFPolicy:
        shape = self._settings.pick("hidden", "activation", "encoding", "mask", "seed")
        actions, ops = self._start.spaces.actions, self._start.ops
        return networks.make_policy(self._inputs, actions, vocab or None, ops=ops, **shape)

    def _collect(self, policy: bytes | None, spread: Any = 1.0) -> collector.Harvest:
        size = self._settings.episodes_per_round, self._settings.min_steps
        return self._players.collect(policy, self._run.step, *size, spread)

    def iterate(self, budget: runs.Budget, last_step: float) -> None:
        """Plays, updates, refits, validates if that is due, and saves."""
        run, settings = self._run, self._settings
        run.step += 1
        episodes, failures = self._collect(self._current(), self._learner.spread)
        self._state[convergence.STEPS] += (steps := sum(map(len, episodes)))
        if settings.anneal_steps:
            slowing = (1 + self.steps / settings.anneal_steps) ** 0.5
            self._learner.optimizer.learning_rate = settings.learning_rate / slowing
        # The update sees the edges under which the episodes were played. Only then do they move.
        row = self._learner.update(
            episodes,
            np.random.default_rng([settings.seed, 2, run.step]),
            **settings.pick("epochs", "batch_size"),
            encode=self._columns if self._templates else None,
        )
        if self._statistics and self._templates:
            self._refit(self._statistics, player.stack([e.observations for e in episodes]))
        row[convergence.TRAINING] = float(np.mean([episode.total for episode in episodes]))
        row["failed_episodes"] = failures
        if settings.validate_every:
            due = run.step % settings.validate_every == 0
        else:
            cost = settings.validation_episodes * steps / len(episodes)
            due = convergence.validation_is_due(run.curve, self.steps, cost)
        if due or budget.spent(run) or self.steps >= last_step:
            row |= self._validate()
        self._record(row)

    def _columns(self, rows: player.Features) -> np.ndarray:
        return refitting.columns(self._runtime, rows)

    def _refit(self, statistics: refitting.Statistics, seen: player.Features) -> None:
        if statistics.add(seen):
            before = self._columns(rows := statistics.reservoir.rows)
            self._runtime = refitting.with_edges(self._runtime, self._templates, statistics.edges)
            self._learner.absorb(*reservoir.lines(before, self._columns(rows)))

    def _current(self) -> bytes:
        self._runtime.set_parameters(networks.get_parameters(self._policy))
        return self._runtime.to_bytes()

    def _validate(self) -> dict[str, float]:
        score = self._players.validate(self._current(), self._settings.validation_episodes)
        arrays = networks.snapshot(self._policy)
        arrays |= self._statistics.edge_arrays() if self._statistics else {}
        self._run.offer(score.mean_return, arrays, error=score.error, rank=score.finished)
        return {
            convergence.RETURN: score.mean_return,
            convergence.ERROR: score.error,
            "validation_episodes": score.finished,
        }

    def _record(self, row: Mapping[str, float]) -> None:
        results.log(self._run, iteration=self._run.step, environment_steps=self.steps, **row)
        self._state["reward_centre"], self._state["reward_scale"] = self._learner.units
        arrays = self._learner.trainer.arrays() | {_SEEN + n: a for n, a in self.seen.items()}
        self._run.save(
            self._state, arrays | (self._statistics.arrays() if self._statistics else {})
        )

    def finish(self) -> policies.TFPolicy:
        """The policy with the edges that were validated with the best weights."""
        if not (self._statistics and self._statistics.edges):
            return self._policy
        self.seen = results.sample(self._statistics.reservoir.rows)
        vocab = vocabularies.Vocabulary(refitting.edges_in(self._run.best_arrays))
        vocab.save(self._run.directory / results.VOCABULARY)
        return self._build(vocab)
