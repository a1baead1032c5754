"""What a TableEncoder knows of its table, besides each feature's layer."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tfops import schema, vocab
from tfops.data import frames, sources
from tfops.layers.table import labels
from tfops.layers.table.columns import Column, Respelling
from tfops.layers.table.labels import Label
from tfops.layers.table.reading import LAYOUT, Kind, Source

# These options of `adapt` are about that one call, or about its inputs by name.
_NOT_KEPT = ("notice", "text", "kinds")


@dataclasses.dataclass
class Table:
    """Kept in one object, which Keras does not scan or wrap as it does a layer's dicts.

    Attributes:
        left_out: The columns that are no inputs.
        given: The constructor's vocabulary, and `fitted` that with what `adapt` added.
        options: The reading options of `adapt`, and `source` what it read.
        declared: The kinds that `adapt` was told for columns that are left out.
        labels: Each label that has been asked for. Finding one takes a pass over `source`.
        other_rules: Those found for other columns, by the name and the kind that was asked for.
        respellings: For the columns of words that go to one of Keras' own layers.
    """

    left_out: list[str]
    given: vocab.Vocabulary
    trend: list[str]
    fitted: vocab.Vocabulary | None = None
    columns: dict[str, Column] = dataclasses.field(default_factory=dict)
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    declared: dict[str, Kind] = dataclasses.field(default_factory=dict)
    labels: dict[str, Label] = dataclasses.field(default_factory=dict)
    other_rules: dict[tuple[str, str | None], schema.Rule] = dataclasses.field(default_factory=dict)
    respellings: dict[str, Respelling] = dataclasses.field(default_factory=dict)
    source: Source | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": None}

    def leaves_out(self, name: str) -> bool:
        return str(name).casefold() in map(str.casefold, self.left_out)

    def options_for(self, source: sources.Sources) -> dict[str, Any]:
        """The options of the last `adapt`, as far as they apply to `source`."""
        unfit = LAYOUT if frames.has_names(source) else ()
        return {key: each for key, each in self.options.items() if key not in unfit}

    def remember(self, source: Source, options: Mapping[str, Any], keep_labels: bool) -> None:
        """Notes what `adapt` has read."""
        self.source, self.other_rules = source, {}
        self.options = {key: each for key, each in options.items() if key not in _NOT_KEPT}
        if isinstance(self.options.get("day_first"), Mapping):
            del self.options["day_first"]
        kinds = options.get("kinds")
        asked = kinds.items() if isinstance(kinds, Mapping) else ()
        self.declared = {name.casefold(): kind for name, kind in asked if self.leaves_out(name)}
        self.labels = {
            name: label.continued(self._find(name, source, label.rule)) if name in source else label
            for name, label in self.labels.items()
            if keep_labels
        }

    def open(
        self, source: sources.Sources, options: Mapping[str, Any], also: Sequence[str] = ()
    ) -> Source:
        """Refuses a table that lacks an input, and names the columns that nothing reads."""
        layout = {key: each for key, each in self.options_for(source).items() if key in LAYOUT}
        opened = Source(source, layout | dict(options))
        opened.require(self.columns, "is an input")
        opened.require(also, "is a label or a weight")
        adapted = self.source.names if self.source else ()
        expected = {name.casefold() for name in (*self.columns, *also, *adapted, *self.left_out)}
        if others := [name for name in opened.names if name.casefold() not in expected]:
            opened.options.notice(
                f"Skipped the columns {others!r:.200} of {opened}: they are no inputs."
            )
        return opened

    def label(self, name: str, other_source: Source | None = None) -> Label:
        """A label as the table that `adapt` read holds it, or else as `other_source` does."""
        self.require_no_input([name])
        if name in self.labels:
            return self.labels[name]
        source = self.source if self.source and name in self.source else other_source
        if name in self.given.words or (name in self.given.schema and source is None):
            self.labels[name] = labels.describe(name, self.given, (), is_declared=False)
        elif source is not None:
            self.labels[name] = self._find(name, source, self.declared.get(name.casefold()))
        elif self.source:
            self.source.require([name], "is the label")
        else:
            raise ValueError(
                f"This encoder does not know the label {name!r}. Call `adapt` on a table that has "
                "this column."
            )
        return self.labels[name]

    def saved_labels(self) -> list[dict[str, Any]]:
        return [label.to_json() for label in self.labels.values()]

    def labels_with(self, saved: Sequence[Mapping[str, Any]]) -> dict[str, Label]:
        """These labels and the saved ones, unless a dataset may have numbered a class otherwise."""
        found = {each["name"]: Label.from_json(each) for each in saved}
        for name, label in found.items():
            if name in self.labels and self.labels[name].words != label.words:
                raise ValueError(
                    f"These weights were trained on the classes {label.words!r:.200} of {name!r}. "
                    f"The encoder was adapted on the classes {self.labels[name].words!r:.200}."
                )
        return self.labels | found

    def require_no_input(self, names: Collection[str]) -> None:
        for name in names:
            if name.casefold() in map(str.casefold, self.columns):
                raise ValueError(
                    f"The label {name!r} is also an input, so the model would only copy it. Pass "
                    f"`exclude=[{name!r}]` to TableEncoder."
                )

    def rule_of(self, name: str, other_source: Source, kind: str | None = None) -> schema.Rule:
        """The rule for any column, such as one of sample weights."""
        known = self.columns.get(name) or self.labels.get(name)
        if known and kind in (None, known.rule.kind):
            return known.rule
        if (name, kind) not in self.other_rules:
            source = self.source if self.source and name in self.source else other_source
            fitted = source.fit(name, kind or self.declared.get(name.casefold()), self.options)
            self.other_rules[name, kind] = fitted.schema[name]
        return self.other_rules[name, kind]

    def _find(self, name: str, source: Source, kind: Kind) -> Label:
        fitted = source.fit(name, kind, self.options)
        blocks = (chunk.batch[name] for chunk in source.read(fitted.schema))
        return labels.describe(name, fitted, blocks, is_declared=kind is not None)
