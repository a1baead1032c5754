"""Opens a TableEncoder that was saved in format version 2, which had no schema."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfops import schema
from tfops.layers.table.labels import CLASSES, Label

Json = dict[str, Any]


def upgrade_config(config: Json) -> Json:
    """The config in the present format."""
    config = dict(config)
    options, classes, columns = dict(config["options"]), config.pop("classes"), config["columns"]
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
    fitted: Mapping[str, Json],
    own: schema.Schema,
    options: Mapping[str, Any],
) -> list[Any]:
    """The schema and the labels for weights that hold only classes and each feature's fit."""
    return [with_fits(own, fitted).to_json(), _labels(classes, options)]


def with_fits(rules: schema.Schema, fitted: Mapping[str, Json]) -> schema.Schema:
    """The rules, with the words and the order of dates that the features' layers hold."""
    changed = {}
    for name, rule in rules.items():
        words, dates = (fitted.get(name, {}).get(key) for key in ("values", "dates"))
        if rule.kind == schema.WORD and words and not set(words) <= set(rule.words or ()):
            changed[name] = rule.with_words(words)
        elif dates and dates.get("day_first") is not None:
            changed[name] = dataclasses.replace(rule, day_first=dates["day_first"])
    return rules | changed


def _labels(classes: Mapping[str, list[str] | None], options: Mapping[str, Any]) -> list[Json]:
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
