"""Saves a policy in the forms that LLVM and `tfops.runtime` load."""

import dataclasses
import logging
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow as tf
from numpy.typing import ArrayLike
from tf_agents.policies import greedy_policy, policy_saver, tf_policy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import TimeStep, policy_step

from tfops.export import Report, action_notes, model_adapter, saving, translation, verification
from tfops.export.type_names import Nest
from tfops.formats import llvm_policy
from tfops.outputs import atomic
from tfops.runtime import manifest

_logger = logging.getLogger(__name__)


class PolicySaver:
    """Writes a SavedModel, model.tflite, output_spec.json and the NumPy runtime's file.

    >>> from tfops import agents, runtime
    >>> import tensorflow as tf
    >>> policy = agents.make_policy({"users": tf.TensorSpec([1], tf.int64)}, 2, {"users": [1, 5]})
    >>> agents.PolicySaver(policy).save("policy", verify=False)
    >>> runtime.load("policy").act({"users": 3}) in (0, 1)
    True

    Each `save` takes the policy's weights and edges as they are then. A policy that
    samples is saved as its most likely action.

    Args:
        policy: A TF-Agents policy. One with state is saved with its initial state.
        output_name: The decision's name in output_spec.json. The default is the name of the
            action spec, or if it has none, "inlining_decision" for a single choice by a
            policy with no state and "action" for any other.
        pinned: A constant for each feature to fold in, by name. Its input stays.
        batch_size: The rows that the `action` signature takes: 1, as LLVM needs, or None
            for any number.
        train_step: A variable to save as TF-Agents' train step.
        metadata: More variables to save, by name.
        description: More entries for the runtime's `description`, as JSON values and arrays.
    """

    def __init__(
        self,
        policy: tf_policy.TFPolicy,
        *,
        output_name: str | None = None,
        pinned: Mapping[str, ArrayLike] | None = None,
        batch_size: int | None = 1,
        train_step: tf.Variable | None = None,
        metadata: dict[str, tf.Variable] | None = None,
        description: Mapping[str, object] | None = None,
    ) -> None:
        if not isinstance(policy, tf_policy.TFPolicy):
            raise ValueError(
                f"`policy` must be a TF-Agents TFPolicy. Received {type(policy).__name__}. "
                "Save a Keras model with tfops.export.save."
            )
        if batch_size not in (None, 1):
            raise ValueError(f"`batch_size` must be 1 or None. Received {batch_size!r}.")
        self._adapter = model_adapter.describe(policy, pinned=pinned)
        state = list(self._adapter.state)
        features = list(self._adapter.inputs)[: -len(state) - 1 if state else None]
        if taken := llvm_policy.TIME_STEP.keys() & features:
            raise ValueError(
                f"A feature cannot be called {min(taken)!r}: that is the time step's input."
            )
        _, names = model_adapter.output_names(policy.action_spec)
        actions = tf.nest.flatten(policy.action_spec)
        own_names = [action_notes.Noted.read(spec.name).name for spec in actions]
        keys = [own or name for own, name in zip(own_names, names, strict=True)]
        one_index = len(actions) == 1 and _is_index(actions[0])
        default = llvm_policy.INLINING if one_index and not state else "action"
        keys[0] = output_name or own_names[0] or default
        self._signature = saving.Signature(
            "action",
            saving.keys_for(self._adapter.inputs),
            dict(zip([*names, *state], saving.keys_for([*keys, *state]).values(), strict=True)),
        )
        self._widen = one_index and keys[0] in llvm_policy.FEATURES
        self._batch_size, self._description = batch_size, description
        self._options = {"train_step": train_step, "metadata": metadata}

    def save(
        self,
        directory: atomic.StrPath,
        verify: bool = True,
        data: Nest = None,
        *,
        name: str = "model",
        tolerance: float = verification.TOLERANCE,
    ) -> Report | None:
        """Exports the policy, and returns the report of its check unless `verify` is false.

        `data` and `tolerance` are as in `export.verify`, and `name` as in `export.save`.

        Raises:
            export.VerificationError: The check failed. An earlier export is left as it was.
        """
        atomic.check_directory(directory, manifest.POLICY_OUTPUT)
        traced = self._trace(self._adapter.owner)
        if traced.draws_random_numbers():
            _logger.warning("The policy samples. %s holds its most likely action.", directory)
            try:
                traced = self._trace(greedy_policy.GreedyPolicy(self._adapter.owner))
            except NotImplementedError as error:
                raise ValueError(
                    f"{type(self._adapter.owner).__name__} is random and has no most likely "
                    "action. Save the agent's `policy`, not its `collect_policy`."
                ) from error

        def write(folder: Path) -> None:
            deployed = _Deployed(traced, self._signature, self._batch_size)
            # AutoGraph recompiles TF-Agents' source, which Python warns about.
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                saver = policy_saver.PolicySaver(
                    deployed, self._batch_size, use_nest_path_signatures=False, **self._options
                )
            # A saved distribution would make TensorFlow Probability necessary for loading.
            del saver.policy.distribution
            saver.save(str(folder))

        return saving.publish(
            traced,
            self._signature,
            write,
            directory,
            name=name,
            verify=verify,
            data=data,
            tolerance=tolerance,
            description=self._description,
        )

    def _trace(self, policy: tf_policy.TFPolicy) -> translation.Trace:
        adapter = model_adapter.describe(policy, pinned=self._adapter.pinned)

        def widened(inputs: Nest) -> Nest:
            outputs = adapter.function(inputs)
            action, *state = tf.nest.flatten(outputs)
            return tf.nest.pack_sequence_as(outputs, [tf.cast(action, tf.int64), *state])

        return translation.trace(
            dataclasses.replace(adapter, function=widened) if self._widen else adapter
        )


def _is_index(spec: tf.TensorSpec) -> bool:
    return bool(spec.dtype.is_integer and spec.shape.num_elements() == 1)


def _renamed(spec: tf.TensorSpec, name: str, dtype: tf.DType | None = None) -> tf.TensorSpec:
    if tensor_spec.is_bounded(spec):
        return tensor_spec.BoundedTensorSpec(
            spec.shape, dtype or spec.dtype, spec.minimum, spec.maximum, name
        )
    return tf.TensorSpec(spec.shape, dtype or spec.dtype, name)


class _Deployed(tf_policy.TFPolicy):
    """The specialized policy, with its specs named as LLVM binds them."""

    def __init__(
        self, traced: translation.Trace, signature: saving.Signature, batch_size: int | None
    ) -> None:
        adapter = traced.adapter
        policy = adapter.owner
        function, self._held = saving.folded(traced, batch_size)
        step, state = policy.time_step_spec, policy.policy_state_spec
        dtypes = (tensor.dtype for tensor in function.outputs)

        def named(nest: Nest, *details: Iterable[object]) -> Nest:
            return tf.nest.pack_sequence_as(
                nest, list(map(_renamed, tf.nest.flatten(nest), *details))
            )

        super().__init__(
            TimeStep(
                observation=named(step.observation, signature.inputs.values()),
                **{
                    key: tf.TensorSpec([], dtype, key)
                    for key, dtype in llvm_policy.TIME_STEP.items()
                },
            ),
            named(policy.action_spec, signature.outputs.values(), dtypes),
            named(state, [signature.inputs[name] for name in adapter.state]),
            clip=False,
        )
        # Closures, because a SavedModel would take in whatever an attribute holds.
        self._act = lambda *tensors: function(*tensors)
        self._variables = lambda: policy.variables()
        self._get_initial_state = lambda batch_size: policy.get_initial_state(batch_size)

    @tf.autograph.experimental.do_not_convert
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> policy_step.PolicyStep:
        state = tf.nest.flatten(policy_state)
        carried = [time_step.step_type, *state] if state else []
        outputs = self._act(*tf.nest.flatten(time_step.observation), *carried)
        specs = self.action_spec, self.policy_state_spec
        return policy_step.PolicyStep(*tf.nest.pack_sequence_as(specs, outputs))

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> policy_step.PolicyStep:
        """TF-Agents' saver always traces this. `PolicySaver.save` then drops it."""
        return self._action(time_step, policy_state)
