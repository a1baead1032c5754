"""Gives one of Keras' own layers each word in the one spelling that it has learnt."""

from collections.abc import Mapping

from tfops import schema
from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend.framework import keras, tf
from tfops.layers.backend.tracing import outside_graphs
from tfops.vocab.limits import EXACT_LIMIT

# No rule gives a word with spaces around it, so no layer has learnt this one.
_UNKNOWN = " unknown "


class Respelling:
    """A table in the graph, from each text of `words` to its word."""

    def __init__(self, words: Mapping[str, str], keeps_unknown: bool) -> None:
        self._keeps_unknown = keeps_unknown
        with outside_graphs():
            contents = tf.lookup.KeyValueTensorInitializer(list(words), list(words.values()))
            self.lookup = tf.lookup.StaticHashTable(contents, _UNKNOWN)

    def __call__(self, texts: Array) -> Array:
        words = tf.ensure_shape(self.lookup.lookup(texts), texts.shape)
        return tf.where(words == _UNKNOWN, texts, words) if self._keeps_unknown else words


def respelling_for(rule: schema.Rule, layer: keras.layers.Layer) -> Respelling | None:
    """The table for `layer`, or None if it would change nothing that the layer can tell."""
    words = rule.lookup()
    changes = {text: word for text, word in words.items() if text != word}
    # TFLite cannot choose between two strings. It need not, if all unknown words are alike.
    has_one_unknown = isinstance(layer, keras.layers.StringLookup) and layer.num_oov_indices == 1
    if not has_one_unknown or len(rule.words or ()) >= EXACT_LIMIT:
        return Respelling(changes, keeps_unknown=True) if changes else None
    # A layer that was adapted has only the rule's words, and gets them late when it is loaded.
    given = set(map(str, layer.get_vocabulary()))
    if not any(word or {text, word} & given for text, word in changes.items()):
        return None
    return Respelling({word: word for word in given} | words, keeps_unknown=False)
