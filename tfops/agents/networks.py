"""Builds the Keras network and the TF-Agents policy that a description stands for."""

import contextlib
import dataclasses
import inspect
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf
from tf_agents import networks, policies, specs

from tfops import arguments, layers
from tfops.agents import choosing, encoders
from tfops.agents.encoders import Layer, Ops
from tfops.envs import actions as kinds
from tfops.envs.policies import columns
from tfops.envs.policies import network as descriptions
from tfops.outputs import atomic

# Builds Keras layers on the encoded features, and may take the `mask` too.
OwnNetwork = Callable[..., tf.Tensor]
Tensors = Mapping[str, tf.Tensor]


@dataclasses.dataclass(frozen=True, eq=False)
class Form:
    """What training must know of a network besides its layers.

    Attributes:
        hidden, activation: Those of PPO's value network.
        width: The encoder's columns.
        selection: Which of them each candidate's score reads, or None if there are no candidates.
    """

    actions: kinds.AnyActions
    mask: str | None
    hidden: tuple[int, ...]
    activation: str | None
    width: int
    selection: np.ndarray | None = None

    def allowed(self, mask: tf.Tensor) -> tf.Tensor:
        """A flag for each score, from rows of the mask."""
        flags = tf.cast(tf.reshape(mask, [-1, self.actions.mask_size]), tf.bool)
        if isinstance(self.actions, kinds.Actions):
            return flags
        return tf.gather(flags, self.actions.mask_positions, axis=1)


class PolicyNetwork(networks.Sequential):
    """An encoder, and then the layers that give the scores.

    It takes any batch axes, such as [batch, time], as TF-Agents' other networks do.
    """

    def __init__(self, layers: Sequence[Layer], input_spec: Tensors, form: Form) -> None:
        super().__init__(layers, input_spec, "policy")
        self.form = form

    @property
    def is_flat(self) -> bool:
        return all(isinstance(layer, tf.keras.layers.Dense) for layer in self.layers[1:])

    def call(
        self, inputs: Tensors, network_state: tuple[()] = (), training: bool = False
    ) -> tuple[tf.Tensor, tuple[()]]:
        rows = {name: tf.convert_to_tensor(inputs[name]) for name in self.input_tensor_spec}
        name, spec = next(iter(self.input_tensor_spec.items()))
        squash = networks.utils.BatchSquash(rows[name].shape.rank - spec.shape.rank)
        rows = tf.nest.map_structure(squash.flatten, rows)
        mask = self.form.mask
        allowed = None if mask is None or self.is_flat else self.form.allowed(rows[mask])
        scores = self.scores(self.layers[0](rows, training=training), allowed, training)
        return squash.unflatten(scores), ()

    def scores(self, encoded: tf.Tensor, allowed: tf.Tensor | None, training: bool) -> tf.Tensor:
        """The layers after the encoder, on [rows, columns]."""
        values = encoded
        for layer in self.layers[1:]:
            if isinstance(layer, tf.keras.layers.Dense | ByCandidate):
                values = layer(values)
            else:
                values = layer(values, mask=allowed, training=training)
        return values

    def policy_entries(self) -> dict[str, object]:
        """What `load_policy` cannot tell from an export's nodes."""
        if self.is_flat:
            return {}
        kept = "hidden", "activation", "width", "selection"
        return {"network": {name: getattr(self.form, name) for name in kept}}


class ByCandidate(Layer):
    """Arranges [rows, columns] as [rows, candidates, the columns that one candidate reads]."""

    def __init__(self, selection: np.ndarray) -> None:
        super().__init__(dtype="float32")
        self._selection = selection

    def call(self, encoded: tf.Tensor) -> tf.Tensor:
        return tf.gather(encoded, self._selection, axis=1)


class Own(Layer):
    """A user's layers, and after them a dense layer that gives the scores."""

    def __init__(self, function: OwnNetwork, form: Form, seed: int) -> None:
        super().__init__(dtype="float32")
        outputs, keras = form.actions.outputs, tf.keras
        encoded = keras.Input((form.width,) if form.selection is None else form.selection.shape)
        masks = [] if form.mask is None else [keras.Input((outputs,), dtype=tf.bool)]
        takes_mask = "mask" in inspect.signature(function).parameters
        values = function(encoded, **({"mask": next(iter(masks), None)} if takes_mask else {}))
        if not type(values).__name__.endswith("KerasTensor") or values.shape.rank < 2:
            raise ValueError(
                "`network` must call Keras layers on the tensor that it is given, and return their "
                f"result, as in `lambda x: Dense(32, 'relu')(x)`. It returned {values!r:.200}."
            )
        if form.selection is not None and values.shape[1] == outputs:
            values = keras.layers.Reshape((outputs, -1))(values)
            units = 1
        else:
            values, units = keras.layers.Flatten()(values), outputs
        (last,) = dense_layers((), units, [seed, 0], "policy", None)
        if values.shape[1:] == (outputs, 1):  # They are scores already.
            last.kernel_initializer = keras.initializers.Ones()
        self.model = keras.Model([encoded, *masks], keras.layers.Flatten()(last(values)))

    def first_layers(self) -> list[Layer]:
        """The layers that read the encoded features."""
        return [node.layer for node in self.model.inputs[0].node.layer.outbound_nodes]

    def call(self, encoded: tf.Tensor, mask: tf.Tensor | None, training: bool) -> tf.Tensor:
        return self.model([encoded] if mask is None else [encoded, mask], training=training)


def make_policy(
    observation_spec: encoders.ObservationSpec,
    action_spec: object,
    vocab: columns.Edges | atomic.StrPath | None,
    *,
    hidden: Sequence[int] = (64, 32),
    activation: str = "relu",
    encoding: str = "quantile",
    ops: Ops | None = None,
    mask: str | None = None,
    network: str | OwnNetwork = "flat",
    seed: int = 0,
) -> policies.TFPolicy:
    """A policy that takes its best action: a FeatureEncoder, then dense layers.

    >>> import tensorflow as tf
    >>> policy = make_policy({"size": tf.TensorSpec([], tf.int64)}, 2, {"size": [1, 5, 40]})
    >>> int(policy.action_spec.maximum)
    1

    Args:
        observation_spec: A Gymnasium space, or a dict with a tensor spec or array spec for
            each feature, without batch axes.
        action_spec: A Gymnasium space, one TF-Agents spec, or the number of actions.
        vocab: A Vocabulary, its folder, or a dict of edges, as for `make_encoder`.
        hidden: The width of each hidden layer.
        activation: "relu" or "tanh", for the hidden layers.
        encoding: "quantile", "piecewise", "zscore", "raw", "centred" or "magnitude".
        ops: Layers for the features that should be encoded in another way.
        mask: The feature that is nonzero for the allowed actions.
        network: "flat", "shared" or a function, as for `clone`.
        seed: Decides the first weights, also those of layers in `ops` that are not yet built.
            After `keras.utils.set_random_seed`, that decides those of tfops' own layers.
    """
    arguments.require_counts(0, seed=seed)
    description = descriptions.Network.of(
        encoders.readings_of(observation_spec),
        kinds.of(action_spec),
        hidden,
        activation=activation,
        encoding=encoding,
        mask=mask,
        shared=descriptions.is_shared(network),
    )
    return build(description, columns.as_vocabulary(vocab), ops=ops, network=network, seed=seed)


def build(
    description: descriptions.Network,
    edges: columns.Edges,
    *,
    ops: Ops | None = None,
    network: str | OwnNetwork | None = None,
    seed: int = 0,
    weights: np.ndarray | None = None,
) -> policies.TFPolicy:
    """The greedy policy of a description. A function as `network` replaces its dense layers."""
    actions = description.actions
    mask = description.mask
    hidden = description.hidden
    inputs = specs_of(description.readings)
    if mask is not None:
        kinds.check_mask(actions, mask, math.prod(description.readings[mask].shape))
        ops = {mask: layers.Discard(), **(ops or {})}
    encoder = encoders.build(description.readings, edges, description.encoding, ops or {})
    with _seeded(ops or {}, seed):
        # A trace builds the encoder's weights and tells its width, and compiles nothing.
        rows = {name: with_rows(spec) for name, spec in inputs.items()}
        trace = tf.function(lambda features: encoder(features), autograph=False)
        width = trace.get_concrete_function(rows).structured_outputs.shape[-1]
        selection, body = None, []
        if description.candidates:
            selection = description.selection(encoders.columns_of(encoder))
            body.append(ByCandidate(selection))
        form = Form(actions, mask, hidden, description.activation, width, selection)
        if callable(network):
            body.append(Own(network, form, seed))
        elif description.candidates:
            own_seed = int(np.random.default_rng([seed, 0]).integers(2**30))
            body.append(
                layers.CandidateScorer(
                    hidden, description.activation, seed=own_seed, dtype="float32"
                )
            )
        else:
            body += dense_layers(hidden, actions.outputs, [seed, 0], "policy", form.activation)
        policy = assemble(inputs, [encoder, *body], form)
    if weights is not None:
        set_parameters(policy, weights)
    return policy


@contextlib.contextmanager
def _seeded(ops: Ops, seed: int) -> Iterator[None]:
    """Makes `seed` decide the first weights of the layers that are built in the block."""
    state = random.getstate()
    random.seed(int(seed))  # Keras draws from here for an initializer that has no seed.
    for _, outer in sorted(ops.items()):
        unbuilt = [each for each in (outer, *outer.submodules) if not getattr(each, "built", True)]
        for layer in unbuilt:
            for key, value in list(vars(layer).items()):
                is_initializer = isinstance(value, tf.keras.initializers.Initializer)
                if is_initializer and (config := value.get_config()).get("seed", 0) is None:
                    config["seed"] = random.getrandbits(31)
                    setattr(layer, key, value.from_config(config))
    try:
        yield
    finally:
        random.setstate(state)


def dense_layers(
    hidden: Sequence[int], outputs: int, seed: Sequence[int], name: str, activation: str | None
) -> list[tf.keras.layers.Dense]:
    """A network whose outputs start near 0, so that a new policy tries every action."""
    seeds = np.random.default_rng(seed).integers(2**31, size=len(hidden) + 1).tolist()
    return [
        tf.keras.layers.Dense(
            units,
            activation=activation if depth < len(hidden) else None,
            kernel_initializer=tf.keras.initializers.VarianceScaling(
                1.0 if depth < len(hidden) else 1e-3, seed=seeds[depth]
            ),
            dtype="float32",
            name=f"{name}_{depth}",
        )
        for depth, units in enumerate([*hidden, outputs])
    ]


def specs_of(readings: encoders.Readings) -> dict[str, tf.TensorSpec]:
    """Specs that are each named for their feature, as LLVM's input names require."""
    return {name: tf.TensorSpec(each.shape, each.dtype, name) for name, each in readings.items()}


def with_rows(spec: tf.TensorSpec) -> tf.TensorSpec:
    return tf.TensorSpec([None, *spec.shape], spec.dtype)


def assemble(
    inputs: Mapping[str, tf.TensorSpec], stack: Sequence[Layer], form: Form
) -> policies.TFPolicy:
    """The greedy policy over the scores that `stack` gives."""
    network = PolicyNetwork(stack, dict(inputs), form)
    # `create_variables` would sample the spec, which it cannot do for bool.
    network(specs.zero_spec_nest(dict(inputs), [1]))
    return choosing.greedy_policy(network, form.actions, form.mask)


def network_of(policy: policies.TFPolicy) -> PolicyNetwork:
    """The network of a policy from `make_policy`: `logits, _ = network(observation)`.

    Its `layers` are the encoder and then those that give the logits. A flat network's logits are
    not masked. For a Box action they are the action's means, which are -1 and 1 at the bounds.

    >>> import tensorflow as tf
    >>> from tfops import agents
    >>> policy = agents.make_policy({"size": tf.TensorSpec([])}, 3, {"size": [1, 5, 40]})
    >>> network_of(policy)({"size": tf.constant([2.0, 90.0])})[0].shape
    TensorShape([2, 3])

    Args:
        policy: A policy from `make_policy`, `load_policy`, `clone` or `train_ppo`.
    """
    network = getattr(getattr(policy, "wrapped_policy", policy), "_q_network", None)
    if network is None:
        raise ValueError(f"The policy must come from `make_policy`. Received {policy!r}.")
    return network


def get_parameters(policy: policies.TFPolicy) -> np.ndarray:
    """The trainable variables in order, each raveled, as `tfops.runtime` holds them."""
    return np.concatenate([v.numpy().ravel() for v in network_of(policy).trainable_variables])


def set_parameters(policy: policies.TFPolicy, parameters: np.ndarray) -> None:
    """Reverses `get_parameters`."""
    variables = network_of(policy).trainable_variables
    ends = np.cumsum([variable.shape.num_elements() for variable in variables])
    if np.shape(parameters) != (ends[-1],):
        raise ValueError(
            f"The policy has {ends[-1]:,} parameters in one flat vector. "
            f"Received shape {list(np.shape(parameters))}."
        )
    for variable, values in zip(variables, np.split(parameters, ends[:-1]), strict=True):
        variable.assign(values.reshape(variable.shape).astype(np.float32))


def moving_variables(network: networks.Network) -> list[tf.Variable]:
    """What training changes without a gradient, such as BatchNormalization's means."""
    return [v for v in network.non_trainable_variables if isinstance(v, tf.Variable)]


def snapshot(policy: policies.TFPolicy) -> dict[str, np.ndarray]:
    """All the variables of a policy, as a run keeps those of its best."""
    moving = enumerate(moving_variables(network_of(policy)))
    return {"parameters": get_parameters(policy), **{f"moving_{i}": v.numpy() for i, v in moving}}


def restore(policy: policies.TFPolicy, arrays: Mapping[str, np.ndarray]) -> None:
    """Reverses `snapshot`."""
    set_parameters(policy, arrays["parameters"])
    for i, variable in enumerate(moving_variables(network_of(policy))):
        variable.assign(arrays.get(f"moving_{i}", variable))
