"""Makes what a layer has fitted travel with its weights, which mean nothing without it.

The fitted state is no variable. Its size depends on the data, an optimizer or a TF-Agents target
network would average it, and a layer with no weights must work wherever variables cannot be made.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np

from tfops.layers.backend.framework import IS_LEGACY_KERAS, Array, keras, tf
from tfops.layers.backend.tracing import Calls
from tfops.layers.fused.embeddings import Embeddings

# What `adapt` sets, in JSON's types.
State = Any
_KEY = "fitted"
_DIGEST_BYTES = 64


class StatefulLayer(keras.layers.Layer):
    """A subclass implements `_state` and `_restore`. Keras' files and checkpoints then hold it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._calls = Calls()
        self._embeddings = Embeddings()

    def restore_state(self, saved: State) -> None:
        """Takes the fit that was saved with some weights, or says why it cannot."""
        if saved == json.loads(json.dumps(self._state())):
            return
        try:
            if self._calls.graphs:
                raise ValueError("The model has run, and its graphs would keep the old edges.")
            self._restore(saved)
        except ValueError as error:
            raise ValueError(
                f"Layer {self.name!r} was adapted on other data than these weights were trained "
                f"with, so its edges do not match the saved ones. {error} Load the weights into a "
                "new model that is adapted as the saved one was, or save the whole model."
            ) from None

    def _state(self) -> State:
        """What `adapt` sets, or None if the layer fits nothing."""
        return None

    def _restore(self, state: State) -> None:
        """Reverses `_state`, or raises ValueError if the layer's width would change."""
        raise ValueError("It takes no edges.")

    # `.keras` and `.weights.h5` files, whose arrays do not depend on what is frozen.

    def save_own_variables(self, store: MutableMapping[str, Array]) -> None:
        if self._embeddings.frozen:
            for at, array in enumerate(self._embeddings.as_if_none_were_frozen()):
                store[str(at)] = array
        else:
            super().save_own_variables(store)
        if state := self._state():
            store[_KEY] = np.frombuffer(pack(state), np.uint8)

    def load_own_variables(self, store: Mapping[str, Array]) -> None:
        arrays = {key: store[key] for key in list(store.keys())}
        if _KEY in arrays:
            self.restore_state(unpack(np.asarray(arrays.pop(_KEY)).tobytes()))
        if not self._embeddings.frozen:
            return super().load_own_variables(arrays)
        self._embeddings.load([np.asarray(arrays[str(at)]) for at in range(len(arrays))], self.name)

    # Every other route copies the variables as they lie.

    def carried_state(self) -> State:
        """The state, and anything else that the layout of the variables depends on."""
        return self._state()

    def take_carried_state(self, carried: State) -> None:
        if carried:
            self.restore_state(carried)

    # `tf.train.Checkpoint` and SavedModel. The state is a value of the layer itself, and not a
    # child of it, so that a checkpoint without one still passes `assert_consumed`.

    def _serialize_to_tensors(self) -> dict[str, Array]:
        carried = self.carried_state()
        return {_KEY: tf.constant(_digest(carried) + pack(carried))}

    def _restore_from_tensors(self, restored: Mapping[str, Array]) -> Any:
        saved = restored[_KEY]
        if tf.executing_eagerly():
            return self.take_carried_state(unpack(saved.numpy()[_DIGEST_BYTES:]))
        # A graph, such as a SavedModel's, cannot take other edges. It can only refuse them.
        is_own = tf.equal(tf.strings.substr(saved, 0, _DIGEST_BYTES), _digest(self.carried_state()))
        message = f"Layer {self.name!r} was adapted on other data than this checkpoint's."
        return tf.Assert(is_own, [message])

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)
        if not IS_LEGACY_KERAS:  # Keras 3 shows TensorFlow only the weights that are attributes.
            own = [*self._trainable_variables, *self._non_trainable_variables]
            children.update({each.name: each for each in own})
            # Nor does it show a checkpoint the layers in a list, such as an encoder's bags.
            children.update({f"layer{at}": each for at, each in enumerate(self._layers)})
        return children


def pack(state: State) -> bytes:
    return zlib.compress(json.dumps(state).encode(), 1)


def unpack(packed: bytes) -> State:
    return json.loads(zlib.decompress(packed))


def _digest(state: State) -> bytes:
    return hashlib.sha256(json.dumps(state).encode()).hexdigest().encode()
