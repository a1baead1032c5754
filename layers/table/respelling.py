"""Gives one of Keras' own layers each word in the one spelling that it has learnt."""

from collections.abc import Mapping

from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend.framework import keras, tf
from tfops.layers.backend.tracing import outside_graphs

# No rule gives a word with spaces around it, so no layer has learnt this one.
_UNKNOWN = " unknown "


class Respelling:
    """A table in the graph, from each text of `words` to its word."""

    def __init__(self, words: Mapping[str, str], layer: keras.layers.Layer) -> None:
        # TFLite cannot choose between two strings. It need not, if all unknown words are alike.
        self._keeps_unknown = not _has_one_unknown(layer)
        if not self._keeps_unknown:
            words = {word: word for word in map(str, layer.get_vocabulary())} | dict(words)
        with outside_graphs():
            contents = tf.lookup.KeyValueTensorInitializer(list(words), list(words.values()))
            self.lookup = tf.lookup.StaticHashTable(contents, _UNKNOWN)

    def __call__(self, texts: Array) -> Array:
        words = tf.ensure_shape(self.lookup.lookup(texts), texts.shape)
        return tf.where(words == _UNKNOWN, texts, words) if self._keeps_unknown else words


def respelling_for(words: Mapping[str, str], layer: keras.layers.Layer) -> Respelling | None:
    """The table for `layer`, or None if it would change nothing that the layer can tell."""
    changes = {text: word for text, word in words.items() if text != word}
    if _has_one_unknown(layer):
        known = set(map(str, layer.get_vocabulary()))
        changes = {text: word for text, word in changes.items() if {text, word} & known}
    return Respelling(changes, layer) if changes else None


def _has_one_unknown(layer: keras.layers.Layer) -> bool:
    return isinstance(layer, keras.layers.StringLookup) and layer.num_oov_indices == 1
