"""The side of a PPO run that needs no TensorFlow: episodes, edges and validation."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfops import runtime, training
from tfops import vocab as vocabularies
from tfops.agents import results
from tfops.agents.ppo_settings import Settings
from tfops.envs import actions as kinds
from tfops.envs import collector, player, rows
from tfops.envs.policies import columns, nodes
from tfops.envs.policies import network as descriptions
from tfops.envs.spaces import Spaces
from tfops.training import refitting, runs

_SEEN = "seen."
# A teacher's clone is sure of every choice, and so would try no other. Its scores are scaled down
# until its best action has about this probability.
_CLONES_CONFIDENCE = 0.7

Arrays = Mapping[str, np.ndarray]


class Play:
    """Plays a runtime policy, whose parameters the learner sets.

    Attributes:
        players: Where episodes are played. It may be changed between calls.
        seen: Observations of the first episodes.
        steps: The environment steps of training so far.
        first_episodes: Those of a new run, played at random or by the starting policy.
        network: The description, unless a starting policy brings its own network.
        edges: Those that the policy was built with.
        following: For each feature whose edges follow the policy, how it is encoded.
        policy: None until `Loop` gives it, if only Keras can build it.
        encoder: Gives the policy's columns, if any edges follow it.
    """

    def __init__(
        self,
        run: runs.Run,
        players: collector.Collector,
        settings: Settings,
        spaces: Spaces,
        is_control: bool,
        softens: bool = False,
    ) -> None:
        self._run, self.players, self.settings = run, players, settings
        self._spaces, self.is_control, self._softens = spaces, is_control, softens
        self.first_episodes: list[player.Episode] = []
        self.network: descriptions.Network | None = None
        self.refitter: training.Refitter | None = None
        self.following: dict[str, columns.Define] = {}
        self.policy: runtime.Policy | None = None
        self.encoder: runtime.Policy | None = None
        self.first_row: dict[str, float] = {}
        self._ahead: collector.Harvest | None = None

    def open(self, limits: training.Stopping) -> None:
        """Does all that can be done before there is a learner."""
        saved, settings = self._run.checkpoint, self.settings
        if settings.initial_policy is not None:
            self.policy = runtime.load(settings.initial_policy)
        if saved:
            self.steps = int(saved.state[training.stopping.STEPS])
            self.seen = {n[len(_SEEN) :]: x for n, x in saved.arrays.items() if n.startswith(_SEEN)}
        else:
            self.first_episodes = self._collect(0).episodes
            self.steps = sum(map(len, self.first_episodes))
            self.seen = rows.stack([episode.observations for episode in self.first_episodes])
        if self.policy is None:
            self._describe()
        elif self._softens and not saved:
            _soften(self.policy, self._spaces, results.sample(self.seen))
        if self.policy is not None and not saved:
            self.first_row = self.validate()
            if limits.share_done(self._run, self.steps) < 1 and not limits.budget.reached(
                self._run
            ):
                self._ahead = self._collect(1)

    def _describe(self) -> None:
        settings, spaces, ops = self.settings, self._spaces, self.settings.ops or {}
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

    def _fixed_edges(self, values: Arrays) -> columns.Edges:
        folder, given = self._run.directory / results.VOCABULARY, self.settings.vocab
        if self._run.checkpoint:
            return columns.as_vocabulary(folder if given is None and folder.exists() else given)
        if given is None and values:
            given = vocabularies.fit(values, self.settings.num_quantiles)
        if edges := columns.as_vocabulary(given):
            edges.save(folder)
        return edges

    def _collect(self, iteration: int, spread: np.ndarray | float = 1.0) -> collector.Harvest:
        settings, policy = self.settings, self.policy and self.policy.to_bytes()
        size = settings.episodes_per_round, settings.min_steps
        return self.players.collect(policy, iteration, *size, spread, settings.side_by_side)

    def collect(self, spread: np.ndarray | float) -> collector.Harvest:
        """The episodes of the run's present iteration."""
        harvest, self._ahead = self._ahead or self._collect(self._run.step, spread), None
        self.steps += sum(map(len, harvest.episodes))
        return harvest

    def refit(self, seen: rows.Features) -> tuple[np.ndarray, np.ndarray] | None:
        """Takes in observations. If the edges move, gives the sample's old and new columns."""
        if not (self.following and self.refitter.add(seen)):
            return None
        before, edges = self.encoder(self.refitter.rows), self.refitter.edges
        self.policy = self._with_edges(self.policy, edges)
        self.encoder = self._with_edges(self.encoder, edges)
        return before, self.encoder(self.refitter.rows)

    def _with_edges(self, policy: runtime.Policy, edges: columns.Edges) -> runtime.Policy:
        defined = {
            name: columns.encodings_of(name, self.network.readings[name].shape, edges, define)
            for name, define in self.following.items()
        }
        return nodes.with_encodings(policy, defined)

    def _validator(self) -> training.Validator:
        least = 32 if self.is_control else 20
        # A decision for 32 episodes costs little more than one for 8.
        width = collector.WIDEST if self.settings.side_by_side >= 8 else self.settings.side_by_side
        episodes = self.settings.validation_episodes
        return training.Validator(self._run, self.players, self._policy_of, episodes, least, width)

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
        edges = self.refitter.edge_arrays() if self.refitter else {}
        return self._validator().validate(
            {"parameters": self.policy.parameters, **edges}, self.steps
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold."""
        seen = {_SEEN + name: values for name, values in self.seen.items()}
        return seen | (self.refitter.arrays() if self.refitter else {})


def _soften(policy: runtime.Policy, spaces: Spaces, seen: rows.Features) -> None:
    """Scales down the last layer, which leaves the best action as it is."""
    actions = spaces.actions
    if not isinstance(actions, kinds.Actions | kinds.MultiActions):
        return
    at = nodes.scores_node(policy)
    (scores,) = policy.evaluate(seen, [{"node": at, "shape": actions.padding.shape}])
    allowed = actions.allowed(seen[spaces.mask]) if spaces.mask else actions.padding == 0
    scores = np.where(allowed, scores, kinds.FORBIDDEN).astype(np.float64)
    has_choice = (scores > kinds.FORBIDDEN).sum(-1) > 1
    gaps = (scores - scores.max(-1, keepdims=True))[has_choice]
    for scale in np.geomspace(1, 1e-3, 32):
        if not gaps.size or np.mean(1 / np.exp(scale * gaps).sum(-1)) <= _CLONES_CONFIDENCE:
            break
    policy.parameters[policy.description["nodes"][at]["kernel"] :] *= scale
