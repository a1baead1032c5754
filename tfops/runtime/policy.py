"""A saved policy or model, evaluated with NumPy."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfops.outputs import atomic
from tfops.runtime import buffers, graph, manifest, masks, observations, spaces, storage
from tfops.runtime.observations import STEP_TYPE, Features, Input, Observation
from tfops.runtime.one_row import RowGraph
from tfops.runtime.operations import Node
from tfops.runtime.row_calls import RowCalls

if TYPE_CHECKING:
    from tfops.data.sources import Sources
    from tfops.runtime.columns import Columns
    from tfops.runtime.records import Predictor, Record

# An array for a policy or model with one output, and otherwise a list or a dict of them.
Outputs = np.ndarray | list[np.ndarray] | dict[str, np.ndarray]


class Policy:
    """Maps an observation to an action. Get one from `load` or `export.to_runtime`.

    Threads may share one, unless it has state.

    >>> import tensorflow as tf
    >>> from tfops import export, layers
    >>> inputs = {"users": tf.keras.Input([], dtype="int64", name="users")}
    >>> encoder = layers.FeatureEncoder({"users": [1, 2, 5, 9]})
    >>> policy = export.to_runtime(tf.keras.Model(inputs, encoder(inputs)))
    >>> policy({"users": [2, 40]})[:, 0].tolist()  # The first column is the quantile.
    [0.5, 1.0]
    >>> policy.predict({"users": "2"})["prediction_0"]
    0.5

    Attributes:
        inputs: The shape and type of each feature in one observation, by name.
        every_input: The same, with the step type and the parts of the state, if it has one.
        needed: Those of `inputs` that it reads. The others are discarded or pinned.
        parameters: The network's trainable variables in order, each raveled, as float32.
            Writing to it changes the policy.
        initial_state: The first value of each part of its state, by name. Empty if it has none.
        description: The inputs, nodes and outputs, as they are stored.
    """

    def __init__(self, description: storage.Description) -> None:
        self.parameters: np.ndarray = np.array(description["parameters"], np.float32)
        self.description: storage.Description = {**description, "parameters": self.parameters}
        nodes = description["nodes"]
        self._idle: list[RowCalls] = []
        self.initial_state: dict[str, np.ndarray] = description.get("state", {})
        self._state: dict[str, np.ndarray] | None = None
        carried = {STEP_TYPE, *self.initial_state} if self.initial_state else set()
        self.every_input = every = {
            spec["name"]: Input(tuple(spec["shape"]), np.dtype(spec["dtype"]))
            for spec in description["inputs"]
        }
        self.inputs = {name: spec for name, spec in every.items() if name not in carried}
        self._graph = graph.Graph(nodes, self.parameters)
        read = {node["name"] for node in nodes if node["op"] == "input"}
        self.needed = {name: spec for name, spec in self.inputs.items() if name in read}
        self._carried = {name: spec for name, spec in every.items() if name in carried}
        self._scores: Node = description["logits"] or description["outputs"][0]
        self._predictor: tuple[float | None, Predictor] | None = None

    def __call__(self, observation: Observation) -> Any:
        """The action for one observation, or the actions for a batch of them.

        An observation is a dict of arrays, a frame, or one array if the policy has one input.
        Its values may be raw, as in `predict`. Features that the policy does not read may be
        absent, and extra ones are ignored. A Keras model gives an array, a list or a dict.
        """
        features = observations.by_name(observation, self.inputs)
        if (values := self._quickly(features)) is not None:
            return self._structured(values)
        action, self._state = self.step(features, self._state)
        return action

    def _quickly(self, features: Features) -> list[np.ndarray] | None:
        """The outputs for one row that can take the path for one row, and otherwise None."""
        if self.initial_state:
            return None
        if "schema" not in self.description:
            return self._one_row(RowCalls.from_arrays, features)
        return self.outputs_of_record(features)

    def outputs_of_record(self, record: Features) -> list[np.ndarray] | None:
        """The outputs for a record with one raw cell for each input. None for anything else."""
        values = self._columns.record(record)
        return self._one_row(RowCalls.from_values, values) if values else None

    def predict(
        self,
        records: "Record | Sequence[Record] | Sources",
        *,
        threshold: float | None = None,
        columns: Sequence[str] = (),
        **options: Any,
    ) -> dict[str, Any]:
        """The columns that `tfops predict` writes, from raw values as JSON or Python give them.

        Each cell is read as it was in training, and None is a missing value. Columns that the
        model does not read are passed over.

        Args:
            records: One dict, which gives a dict of Python values. A list of dicts, a dict of
                arrays, a frame, or the path of a data file gives a dict of arrays.
            threshold: For two classes, the least probability at which the second is chosen.
            columns: For a model that takes one matrix, its columns in order.
            **options: Those of `data.read`, such as `separator` or `day_first`.
        """
        return self.predictor(threshold)(records, columns, options)

    def predictor(self, threshold: float | None = None) -> "Predictor":
        """What `predict` and `tfops predict` both run. The latest one is kept."""
        kept = self._predictor
        if kept is None or kept[0] != threshold:
            from tfops.runtime.records import Predictor

            self._predictor = kept = threshold, Predictor(self, self._columns, threshold)
        return kept[1]

    @property
    def mask(self) -> str | None:
        """The name of the feature that is nonzero for the allowed actions, if there is one."""
        return self._masks[0].feature if self._masks else None

    def reset(self) -> None:
        """Starts a new episode: a policy with state forgets the observations so far."""
        self._state = None

    def step(
        self, observation: Observation, state: Features | None = None
    ) -> tuple[Any, dict[str, np.ndarray]]:
        """The action and the next state, with no change to the policy itself.

        Args:
            observation: One observation, or one for each of several episodes.
            state: What the last step returned, or None at the start of an episode.
        """
        values = self.outputs(self._with_state(observation, state))
        acting = len(values) - len(self.initial_state)
        following = dict(zip(self.initial_state, values[acting:], strict=True))
        return self._structured(values[:acting]), following

    def outputs(self, features: Features) -> list[np.ndarray]:
        """The value of each output. A row whose mask allows no action is refused."""
        outputs = self.description["outputs"]
        values = self.evaluate(features, [*outputs, *(mask.wanted for mask in self._masks)])
        for mask, allowed in zip(self._masks, values[len(outputs) :], strict=True):
            mask.require_an_action(allowed)
        return values[: len(outputs)]

    def _structured(self, values: list[np.ndarray]) -> Outputs:
        if self.description["structure"] == "single":
            return values[0]
        if self.description["structure"] == "list":
            return values
        names = (output["name"] for output in self.description["outputs"])
        return dict(zip(names, values, strict=False))

    def _with_state(self, observation: Observation, state: Features | None) -> Features:
        features = observations.by_name(observation, self.inputs)
        if "schema" in self.description or not all(map(observations.is_numeric, features.values())):
            features = self._columns.read(features)
        if not self.initial_state:
            return features
        _, batch = observations.as_rows(features, self._given(features))
        step_type = observations.LATER_STEP if state else observations.FIRST_STEP
        filled = {**features, STEP_TYPE: np.full(batch, step_type)}
        for name, first in self.initial_state.items():
            shape = (*batch, *first.shape)
            filled[name] = state[name] if state else np.broadcast_to(first, shape)
            if np.shape(filled[name]) != shape:
                raise ValueError(
                    f"The state must have shape {list(shape)} for these observations. Received "
                    f"{list(np.shape(filled[name]))}. Call `reset` before a new batch of episodes."
                )
        return filled

    def _given(self, features: Features) -> dict[str, Input]:
        # With every feature pinned or discarded, the others still tell the batch's shape.
        return self.needed or {n: s for n, s in self.inputs.items() if n in features}

    def act(self, observation: Observation, mask: spaces.Nest = None) -> spaces.Nest:
        """The action for one observation, both as a Gymnasium environment spells them.

        The observation may be an array, a number, or a dict or tuple of these. The action is
        an int for a Discrete space, and otherwise an array within the space's bounds. A policy
        with state remembers it for the next call, until `reset`.

        Args:
            observation: What the environment's `reset` or `step` gave.
            mask: The allowed actions, or the `info` that holds them, if the environment gives
                them beside the observation.
        """
        action = self(spaces.as_inputs(observation, self.inputs, mask))
        # TF-Agents has no actions of float16 or bool, so such a Box gets its type back here.
        types = self.description.get("action_types")
        if types and isinstance(action, dict):
            parts = zip(action.items(), types, strict=False)
            action = {name: np.asarray(x, dtype)[()] for (name, x), dtype in parts}
        elif types:
            action = np.asarray(action, types[0])[()]
        return spaces.as_action(action)

    def logits(self, observation: Observation) -> np.ndarray:
        """The scores whose largest is the action, after any mask. A model gives its output."""
        return self.evaluate(self._with_state(observation, self._state), [self._scores])[0]

    def bind(
        self, layout: buffers.Layout, *, logits: bool = False
    ) -> Callable[[buffers.Buffer], Any]:
        """Returns `decide(buffer)`, the fastest way to make one decision at a time.

        `layout` lists the features in the order in which a buffer holds them, with no gaps.
        An entry is `(name, dtype, shape)`, or only a name for a feature that is as in
        `inputs`. An unknown name stands for one int64, and is skipped. `decide` takes bytes
        or an array, and returns an int for a single action, or the scores if `logits` is
        set. It follows `set_parameters`. Each thread needs a `decide` of its own.

            decide = policy.bind(["callee_users", "edge_count"])
            decide(np.array([1, 740]))
        """
        record = buffers.record_type(layout, self.inputs, self.needed)
        needed = self.needed
        as_declared = all(record[name].base == needed[name].dtype != object for name in needed)
        if as_declared and not self.initial_state and self.description["structure"] == "single":
            row_graph = RowGraph(self.description, record, () if logits else self._masks)
            return row_graph.bound(self._scores if logits else self.description["outputs"][0])

        def decide(buffer: buffers.Buffer) -> Outputs | int:
            row = np.ndarray((), record, buffers.as_bytes(buffer, record))
            features = {name: row[name].reshape(spec.shape) for name, spec in needed.items()}
            action = self.logits(features) if logits else self(features)
            single = isinstance(action, np.ndarray | np.generic) and action.size == 1
            return action.item() if single and action.dtype.kind in "iu" else action

        return decide

    def set_parameters(self, parameters: buffers.Buffer) -> None:
        """Overwrites the parameters in place, from an array or from raw float32 bytes."""
        if isinstance(parameters, bytes | bytearray | memoryview):
            if (size := memoryview(parameters).nbytes) != self.parameters.nbytes:
                raise ValueError(
                    f"The policy has {self.parameters.size:,} parameters, which take "
                    f"{self.parameters.nbytes:,} bytes. Received {size:,} bytes."
                )
            parameters = np.frombuffer(parameters, "<f4")
        with np.errstate(over="ignore"):
            values = np.asarray(parameters, np.float32)
        if values.shape != self.parameters.shape:
            raise ValueError(
                f"The policy has {self.parameters.size:,} parameters in one flat vector. "
                f"Received shape {list(values.shape)}."
            )
        if not (finite := np.isfinite(values)).all():
            at = finite.argmin()
            raise ValueError(f"Parameters must be finite. Received {values[at]} at index {at}.")
        self.parameters[:] = values

    def copy(self) -> "Policy":
        """The same policy, with parameters of its own."""
        return Policy(self.description)

    def to_bytes(self) -> bytes:
        """The content of the runtime's file, for `from_bytes`."""
        return storage.dumps(self.description)

    def save(self, directory: atomic.StrPath) -> None:
        """Writes the runtime's file, and no other form of the policy, into `directory`."""
        path = Path(directory, storage.FILE_NAME)
        if path.is_file() and not storage.is_ours(path):
            raise FileExistsError(f"{path} was not written by tfops. Move it away first.")
        atomic.write_bytes(path, self.to_bytes())

    def __reduce__(self) -> tuple[Callable[[bytes], "Policy"], tuple[bytes]]:
        # Copying the attributes one by one would cut the views loose from `parameters`.
        return from_bytes, (self.to_bytes(),)

    def evaluate(self, features: Features, wanted: Sequence[Node]) -> list[np.ndarray]:
        """The value of each wanted `{"node": index, "shape": shape}`, after the batch axes."""
        arrays, batch = observations.as_rows(features, self._given(features) | self._carried)
        results = self._graph.evaluate(arrays, math.prod(batch), wanted)
        return [result.reshape((*batch, *result.shape[1:]))[()] for result in results]

    @functools.cached_property
    def _masks(self) -> list[masks.Mask]:
        return masks.find(self.description["nodes"])

    @functools.cached_property
    def _columns(self) -> "Columns":
        from tfops.runtime.columns import Columns  # A policy that gets numbers never needs it.

        # With every feature pinned or discarded, the others still count the rows.
        return Columns(self.description, self.needed or self.inputs)

    def _one_row(
        self, call: Callable[[RowCalls, Features], list[np.ndarray] | None], row: Features
    ) -> list[np.ndarray] | None:
        """Makes a call of `RowCalls` on arrays that no other thread is using."""
        try:
            arrays = self._idle.pop()
        except IndexError:
            arrays = RowCalls(self.description, self.needed, self._masks)
        try:
            return call(arrays, row)
        finally:
            self._idle.append(arrays)


def from_bytes(content: bytes, source: str = "The policy") -> Policy:
    """Reverses `Policy.to_bytes`.

    >>> import tensorflow as tf
    >>> from tfops import export, runtime
    >>> model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Rescaling(2)])
    >>> content = export.to_runtime(model).to_bytes()
    >>> runtime.from_bytes(content)([21.0]).tolist()
    [42.0]

    Args:
        content: What `to_bytes` gave, or the content of a `policy.tfops` file.
        source: What errors call the content.
    """
    description, version = storage.loads(bytes(content), source)
    try:
        if version < storage.VERSION:
            from tfops.runtime import upgrade

            description = upgrade.upgraded(description, version)
        return Policy(description)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{source} does not describe a policy: {error!r}") from error


def load(directory: atomic.StrPath) -> Policy:
    """Opens the policy in an export's or a run's folder. Loading runs no code from it.

    >>> import tensorflow as tf
    >>> from tfops import export, runtime
    >>> model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Rescaling(2)])
    >>> export.to_runtime(model).save("model")
    >>> runtime.load("model")([21.0]).tolist()
    [42.0]

    Args:
        directory: A folder from `export.save`, `agents.PolicySaver` or a training run, or the
            `policy.tfops` file in one.
    """
    path = Path(directory)
    if not path.is_file():
        path = manifest.locate(path, storage.FILE_NAME) / storage.FILE_NAME
    with atomic.reading(path.parent):
        if not path.is_file():
            is_export = (path.parent / manifest.FILE_NAME).is_file()
            if is_export and (reason := manifest.read(path.parent).skipped.get("NumPy")):
                raise FileNotFoundError(f"{path.parent} was exported without {path.name}. {reason}")
            raise manifest.not_found(path)
        return from_bytes(path.read_bytes(), str(path))
