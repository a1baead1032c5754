"""Opens the encoders of format versions 1 and 2, which froze no feature and had no schema."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from tfops import schema
from tfops.layers.base.exact import Config, ExactLayer
from tfops.layers.table.labels import CLASSES, Label


def thaw_if_mixed(fitted: Iterable[ExactLayer]) -> None:
    """`trainable` had no effect then, so frozen features lie in the same weights as the others."""
    learned = [layer for layer in fitted if layer._embeddings.learned]
    if any(layer.trainable for layer in learned):
        for layer in learned:
            layer.trainable = True


def upgrade_config(config: Config) -> Config:
    """A TableEncoder's config in the present format."""
    config = dict(config)
    options = dict(config["options"])
    classes = config.pop("classes")
    columns = config["columns"]
    rules = schema.upgrade(
        {each["column"]: each["found"] for each in columns},
        options.get("missing"),
        options.get("decimal"),
    )
    fitted = {each["feature"]: each["fitted"] or each["op"] or {} for each in config["features"]}
    config["schema"] = with_fits(rules, fitted).to_json()
    config["columns"] = [{**each, "extras": []} for each in columns]
    config["labels"] = _labels(dict(classes), options)
    config["exclude"] = list(dict.fromkeys([*config["exclude"], *config.pop("discarded")]))
    config["features"] = [f for f in config["features"] if f["feature"] not in config["exclude"]]
    return config


def upgrade_state(
    classes: Mapping[str, list[str] | None],
    fitted: Mapping[str, Config],
    own: schema.Schema,
    options: Mapping[str, Any],
) -> list[Any]:
    """The schema and the labels for weights that hold only classes and each feature's fit."""
    return [with_fits(own, fitted).to_json(), _labels(classes, options)]


def with_fits(rules: schema.Schema, fitted: Mapping[str, Config]) -> schema.Schema:
    """The rules, with the words and the order of dates that the features' layers hold."""
    changed = {}
    for name, rule in rules.items():
        words, dates = (fitted.get(name, {}).get(key) for key in ("values", "dates"))
        if rule.kind == schema.WORD and words and not set(words) <= set(rule.words or ()):
            changed[name] = rule.with_words(words)
        elif dates and dates.get("day_first") is not None:
            changed[name] = dataclasses.replace(rule, day_first=dates["day_first"])
    return rules | changed


def _labels(classes: Mapping[str, list[str] | None], options: Mapping[str, Any]) -> list[Config]:
    found = {
        name: {"kind": schema.WORD if words else schema.NUMBER} for name, words in classes.items()
    }
    rules = schema.upgrade(found, options.get("missing"), options.get("decimal"))
    labels = [
        Label(name, rules[name].with_words(words), words, kind=CLASSES)
        if words
        else Label(name, dataclasses.replace(rules[name], unit=None))
        for name, words in classes.items()
    ]
    return [label.to_json() for label in labels]
