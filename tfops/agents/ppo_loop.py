"""The iterations of a PPO run, from its first episodes or its latest checkpoint on."""

import contextlib
from collections.abc import Mapping

import numpy as np
from tf_agents import policies

from tfops import export, training
from tfops import vocab as vocabularies
from tfops.agents import encoders, journal, loading, networks, overlap, ppo_learner, results
from tfops.agents.ppo_play import Play, is_control
from tfops.agents.ppo_settings import Settings
from tfops.envs import player, rows
from tfops.envs.policies import columns
from tfops.training import refitting, runs, stopping


class Loop:
    """Joins the episodes that `play` gives to a learner, and keeps the run's records."""

    def __init__(self, run: runs.Run, play: Play, settings: Settings) -> None:
        self._run, self._play, self._settings = run, play, settings
        self._journal, saved = journal.Journal(run), run.checkpoint
        # A resume must adapt the layers to the very same rows.
        adapted = settings.start is None and encoders.adapt_layers(settings.ops or {}, play.seen)
        if not (adapted or saved):
            play.seen = results.sample(play.seen)
        if settings.start is None:
            self._policy = self._build(play.edges)
        else:
            name = settings.action_name
            self._policy = loading.load_policy(settings.start, action_name=name)
        network = networks.network_of(self._policy)
        if not ppo_learner.first_weights(network):
            play.following = {}
        self._start = {"starting policy": journal.policy_digest(self._policy, play.following)}
        if not play.has_policy:
            play.policy = export.to_runtime(self._policy)
            play.has_policy = True
            if play.following:
                play.encoder = export.to_runtime(network.layers[0], inputs=_with_rows(network))
        networks.set_parameters(self._policy, play.policy.parameters)
        is_long = settings.min_steps >= max(settings.batch_size, 1024)
        self._learner = ppo_learner.Learner(
            self._policy,
            **settings.given("learning_rate", "discount", "gae_lambda", "clip", "entropy", "seed"),
            refitted=play.following,
            rescales=bool(play.following) or is_control(play.spaces),
            compiled=is_long and (is_control(play.spaces) or network.form.selection is not None),
        )
        if saved:
            runs.require_same(run.directory, saved.state["start"], self._start)
            self._learner.trainer.restore(saved.arrays)
            self._learner.units = saved.state.get("reward_centre", 0.0), saved.state["reward_scale"]
            self._learner.clock_units = saved.state.get("clock_units")
            play.policy.set_parameters(networks.get_parameters(self._policy))
        else:
            scale = ppo_learner.reward_scale(play.first_episodes, settings.discount)
            self._learner.units, play.first_episodes = (0.0, scale), []
            self._record(play.first_row or play.validate())

    @property
    def steps(self) -> int:
        """The environment steps of training so far."""
        return self._play.steps

    def _build(self, edges: columns.Edges) -> policies.TFPolicy:
        design = self._settings.given("ops", "network", "seed")
        return networks.build(self._play.network, columns.as_vocabulary(edges), **design)

    def iterate(self, limits: training.Stopping) -> None:
        """Plays, updates, refits, validates if that is due, and saves."""
        run = self._run
        play = self._play
        settings = self._settings
        learner = self._learner
        run.step += 1
        episodes, failures, nan_observations = play.collect(learner.spread)
        if settings.anneal_steps:
            slowing = (1 + self.steps / settings.anneal_steps) ** 0.5
            learner.trainer.optimizer.learning_rate = settings.learning_rate / slowing
        # The update sees the edges under which the episodes were played. Only then do they move.
        row = self._update(episodes)
        if moved := play.refit(rows.stack([episode.observations for episode in episodes])):
            learner.absorb(*refitting.lines(*map(self._first_inputs, moved)))
        play.policy.set_parameters(networks.get_parameters(self._policy))
        row[stopping.TRAINING] = float(np.mean([episode.total for episode in episodes]))
        row |= {"failed_episodes": failures, "nan_observations": nan_observations}
        if limits.share_done(run, self.steps) >= 1 or play.validation_is_due():
            row |= play.validate()
        self._record(row)

    def _update(self, episodes: list[player.Episode]) -> dict[str, float]:
        settings = self._settings
        # An import on another thread may disturb the filters for warnings, which a script owns.
        with overlap.importing_plots() if settings.is_command else contextlib.nullcontext():
            return self._learner.update(
                episodes,
                np.random.default_rng([settings.seed, 2, self._run.step]),
                **settings.given("epochs", "batch_size"),
                encode=self._play.encode if self._play.following else None,
            )

    def _first_inputs(self, encoded: np.ndarray) -> np.ndarray:
        """What the first layer reads of the refitter's sample."""
        widths = encoders.columns_of(networks.network_of(self._policy).layers[0])
        return self._play.network.first_inputs(encoded, self._play.refitter.rows, widths)

    def _record(self, row: Mapping[str, float]) -> None:
        self._journal.log(iteration=self._run.step, environment_steps=self.steps, **row)
        centre, scale = self._learner.units
        state = {stopping.STEPS: self.steps, "reward_centre": centre, "reward_scale": scale}
        arrays = self._learner.trainer.arrays() | self._play.arrays()
        self._run.save(
            state | {"start": self._start, "clock_units": self._learner.clock_units}, arrays
        )

    def finish(self, ending: str) -> results.Result:
        """Exports the best weights, with the edges under which they were validated."""
        run, policy, seen = self._run, self._policy, self._play.seen
        run.plot(stopping.STEPS, [stopping.TRAINING, stopping.RETURN])
        if self._settings.refit and self._play.edges:
            edges = vocabularies.Vocabulary(refitting.edges_in(run.best_arrays))
            edges.save(run.directory / results.VOCABULARY)
            policy, seen = self._build(edges), self._play.refitter.rows
        checked = seen if self._settings.export else None
        return self._journal.finish(policy, stopping.RETURN, checked, ending)


def _with_rows(network: networks.PolicyNetwork) -> dict[str, object]:
    return {name: networks.with_rows(spec) for name, spec in network.input_tensor_spec.items()}
