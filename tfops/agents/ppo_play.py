"""The side of a PPO run that needs no TensorFlow: episodes, edges and validation."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfops import runtime, training
from tfops import vocab as vocabularies
from tfops.agents import results, softening
from tfops.agents.ppo_settings import Settings
from tfops.envs import actions as kinds
from tfops.envs import collector, player, rows
from tfops.envs.policies import columns, nodes
from tfops.envs.policies import network as descriptions
from tfops.envs.spaces import Spaces
from tfops.training import checkpoints, refitting, runs, stopping

_SEEN = "seen."

Arrays = Mapping[str, np.ndarray]


class Play:
    """Plays a runtime policy, whose parameters the learner sets.

    Attributes:
        steps: The environment steps of training so far.
        seen: Observations of the run's first episodes, and `first_episodes` those of a new run.
        network, edges: What a new policy is built from. A starting policy has neither.
        following: For each feature whose edges follow the policy, how it is encoded.
        policy, encoder: The runtime forms of the policy and of its first part. Unless
            `has_policy`, only Keras can build them, and `Loop` sets them.
        first_row: The starting policy's validation, if `open` could play it.
    """

    network: descriptions.Network
    edges: columns.Edges
    refitter: training.Refitter
    policy: runtime.Policy
    encoder: runtime.Policy

    def __init__(
        self, run: runs.Run, players: collector.Collector, settings: Settings, spaces: Spaces
    ) -> None:
        self._run = run
        self._players = players
        self.settings = settings
        self.spaces = spaces
        self.first_episodes: list[player.Episode] = []
        self.following: dict[str, columns.Define] = {}
        self.has_policy = False
        self.first_row: dict[str, float] = {}
        # The first iteration's episodes, if `open` could play them.
        self._ahead: collector.Harvest | None = None

    def open(self, limits: training.Stopping) -> None:
        """Does all that can be done before there is a learner."""
        run, saved, settings = self._run, self._run.checkpoint, self.settings
        if settings.start is not None:
            self.policy = runtime.load(settings.start)
            self.has_policy = True
        if saved:
            self.steps = int(saved.state[stopping.STEPS])
            self.seen = checkpoints.under(_SEEN, saved.arrays)
        else:
            self.first_episodes = self._play(0).episodes
            self.steps = sum(map(len, self.first_episodes))
            self.seen = rows.stack([episode.observations for episode in self.first_episodes])
        if settings.start is None:
            self._describe()
        elif settings.teacher is not None and not saved:
            is_all_relu = settings.activation == "relu" and not (
                settings.ops or callable(settings.network)
            )
            softening.soften(self.policy, self.spaces, results.sample(self.seen), is_all_relu)
        if self.has_policy and not saved:
            self.first_row = self.validate()
            if limits.share_done(run, self.steps) < 1 and not limits.budget.reached(run):
                self._ahead = self._play(1)

    def _describe(self) -> None:
        settings = self.settings
        spaces = self.spaces
        ops = self.settings.ops or {}
        name = settings.action_name or spaces.actions.name or "action"
        self.network = network = descriptions.Network.of(
            spaces.readings or descriptions.readings_of(self.seen),
            dataclasses.replace(spaces.actions, name=name),
            mask=spaces.mask,
            shared=descriptions.is_shared(settings.network),
            **settings.given("hidden", "activation", "encoding", "pooled"),
        )
        names = network.fitted_beside(ops)
        if not settings.refit:
            self.edges = self._fixed_edges(network.entries(self.seen, names))
            return
        if network.encoding in columns.REFITTABLE:
            define = columns.ENCODINGS[network.encoding]
            self.following = {name: define for name in network.numbers if name not in ops}
        if ops:
            from tfops.agents import encoders

            self.following |= encoders.refittable(ops)
        self.refitter = training.Refitter(network.entries, names, {*names} - {*self.following})
        if self._run.checkpoint:
            self.refitter.restore(self._run.checkpoint.arrays)
        else:
            self.refitter.add(self.seen)
        self.edges = self.refitter.edges
        if not ops and not callable(settings.network):
            self.policy = nodes.build(network, self.edges, network.first_weights(settings.seed))
            self.encoder = nodes.build_encoder(network, self.edges)
            self.has_policy = True

    def _fixed_edges(self, values: Arrays) -> columns.Edges:
        folder = self._run.directory / results.VOCABULARY
        given = self.settings.vocab
        if self._run.checkpoint:
            return columns.as_vocabulary(folder if given is None and folder.exists() else given)
        if given is None and values:
            given = vocabularies.fit(values, **self.settings.given("num_quantiles"))
        if edges := columns.as_vocabulary(given):
            edges.save(folder)
        return edges

    def _play(self, iteration: int, spread: np.ndarray | float = 1.0) -> collector.Harvest:
        settings = self.settings
        policy = self.policy.to_bytes() if self.has_policy else None
        size = settings.episodes_per_round, settings.min_steps
        return self._players.collect(policy, iteration, *size, spread, settings.width)

    def collect(self, spread: np.ndarray | float) -> collector.Harvest:
        """The episodes of the run's present iteration."""
        harvest = self._ahead or self._play(self._run.step, spread)
        self._ahead = None
        self.steps += sum(map(len, harvest.episodes))
        return harvest

    def refit(self, seen: rows.Features) -> tuple[np.ndarray, np.ndarray] | None:
        """Takes in observations. If the edges move, gives the sample's old and new columns."""
        if not (self.following and self.refitter.add(seen)):
            return None
        before = self.encode(self.refitter.rows)
        edges = self.refitter.edges
        self.policy = self._with_edges(self.policy, edges)
        self.encoder = self._with_edges(self.encoder, edges)
        return before, self.encode(self.refitter.rows)

    def encode(self, features: Arrays) -> np.ndarray:
        """The columns under the present edges."""
        return np.asarray(self.encoder(features))

    def _with_edges(self, policy: runtime.Policy, edges: columns.Edges) -> runtime.Policy:
        defined = {
            name: columns.encodings_of(name, self.network.readings[name].shape, edges, define)
            for name, define in self.following.items()
        }
        return nodes.with_encodings(policy, defined)

    def _validator(self) -> training.Validator:
        least = 32 if is_control(self.spaces) else 20
        width = self.settings.width
        width = collector.WIDEST if width >= 8 else width
        episodes = self.settings.validation_episodes
        return training.Validator(self._run, self._players, self._policy_of, episodes, least, width)

    def _policy_of(self, arrays: Arrays) -> bytes:
        policy = self._with_edges(self.policy, refitting.edges_in(arrays))
        policy.set_parameters(arrays["parameters"])
        return policy.to_bytes()

    def validation_is_due(self) -> bool:
        if self.settings.validate_every:
            return self._run.step % self.settings.validate_every == 0
        return self._validator().is_due(self.steps)

    def validate(self) -> dict[str, float]:
        """Offers the policy to the run, and returns its columns for the curve."""
        edges = self.refitter.edge_arrays() if self.settings.refit else {}
        arrays = {"parameters": self.policy.parameters, **edges}
        return self._validator().validate(arrays, self.steps)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold."""
        seen = {_SEEN + name: values for name, values in self.seen.items()}
        return seen | (self.refitter.arrays() if self.settings.refit else {})


def is_control(spaces: Spaces) -> bool:
    """Whether an environment has Gymnasium's spaces, or an action that is not one choice."""
    return bool(spaces.readings) or not isinstance(spaces.actions, kinds.Actions)
