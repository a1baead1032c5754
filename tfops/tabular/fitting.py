"""The whole job: adapt the encoder, cut the folds, train, and put the model together."""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np

from tfops import layers, schema, vocab
from tfops.arguments import require_count
from tfops.data import blocks
from tfops.data.options import once
from tfops.layers.backend.framework import BACKEND, NOT_TENSORFLOW, keras
from tfops.layers.table import report
from tfops.layers.table.labels import is_known
from tfops.layers.table.reading import Source
from tfops.tabular import folds as folding
from tfops.tabular.table import Table
from tfops.tabular.targets import Head, Targets
from tfops.tabular.training import Network, Plan, Progress, Test, Trainer

_STEPS_WITH_NO_TEST = 60
# A column may carry a trend if this share of the latest rows lie beyond all the earlier ones.
_SHARE_BEYOND = 0.25
_ROWS_FOR_TRENDS = 50_000


@dataclasses.dataclass(frozen=True)
class Fit:
    """A trained model. `test` is None for a table that is too small to hold rows out."""

    targets: Targets
    model: keras.Model
    network: Network
    vocabulary: vocab.Vocabulary
    test: Test | None

    def errors(self) -> dict[str, dict[str, float]]:
        """The errors on unseen rows, of the "model" and of the best "constant"."""
        if self.test is None:
            return {}
        test, targets = self.test, self.targets
        constant = targets.constant(np.flatnonzero(test.folds != folding.EVERY_MEMBER))
        answers = {"model": test.predicted, "constant": constant}
        return {name: targets.errors(test.rows, each) for name, each in answers.items()}


def fit(
    table: Table,
    head: Head | str | None,
    *,
    members: int = 5,
    hidden: Sequence[int] | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: Progress = lambda share, detail: None,
) -> Fit:
    """Trains an ensemble on a table.

    Args:
        head: For a label that is a column, the `kind` of `TableEncoder.head`. For one that is an
            array, the head itself, which must take the ensemble's output.
        hidden, steps: In place of those that the number of rows calls for.
    """
    if NOT_TENSORFLOW:
        raise RuntimeError(
            f"This trains on TensorFlow, not {BACKEND}. Set KERAS_BACKEND=tensorflow."
        )
    require_count("members", members, least=2)
    require_count("max_steps", 1 if steps is None else steps)
    table = dataclasses.replace(table, options={**table.options, "notice": once(table.notice)})
    _require_roles(table)
    encoder = _adapted(table, None, (), members, seed)
    fitted = encoder.vocabulary
    if fitted is None or not any(_varies(fitted, name) for name in encoder.schema):
        raise ValueError("Every input is the same in all rows, so there is nothing to learn from.")
    _name_ids(table, fitted)
    if not isinstance(head, Head):
        own = encoder.head(str(table.roles["label"]), head)
        has_classes = isinstance(own, layers.ClassHead)
        head = own.copy_with(takes="probabilities" if has_classes else "scores")
    roles = table.read_roles(encoder)
    targets = Targets.of(table, roles, head)
    plan = Plan.for_rows(int(targets.used.sum()))
    plan = Plan(plan.hidden if hidden is None else (*hidden,), plan.batch_size, steps or plan.steps)
    job = _Job(table, fitted, targets, plan, members, seed, progress)
    network, test = job.run(encoder, roles)
    inputs = network.encoder.inputs()
    model = keras.Model(inputs, head(network.ensemble(network.encoder(inputs))))
    return Fit(targets, model, network, fitted, test)


@dataclasses.dataclass(frozen=True)
class _Job:
    table: Table
    fitted: vocab.Vocabulary
    targets: Targets
    plan: Plan
    members: int
    seed: int
    progress: Progress

    def run(self, encoder: layers.TableEncoder, roles: blocks.Batch) -> tuple[Network, Test | None]:
        if self.targets.used.sum() < folding.FEWEST_TO_TEST:
            return self._on_all_rows(encoder, min(_STEPS_WITH_NO_TEST, self.plan.steps)), None
        if "time" not in roles:
            test = self._trainer(encoder, self._folds(roles)).run_until_best(self.progress)
            return test.network, test
        # The latest rows matter most to a forecast, so once they have served as the test, the
        # model is trained again with them.
        test = self._best_forecast(self._folds(roles))
        if test.trend:
            encoder = _adapted(self.table, self.fitted, test.trend, self.members, self.seed)
        return self._on_all_rows(encoder, test.step), test

    def _folds(self, roles: dict[str, np.ndarray]) -> np.ndarray:
        used = self.targets.used
        random = np.random.default_rng(self.seed)
        folds = np.full(len(used), folding.NO_MEMBER, np.int16)
        if "time" in roles:
            folds[used] = folding.by_time(roles["time"][used], self.table.describe("time"))
        elif "group" in roles:
            subject = self.table.describe("group")
            folds[used] = folding.by_group(roles["group"][used], self.members, random, subject)
        else:
            folds[used] = folding.at_random(self.targets.values[used], self.members, random)
        return folds

    def _best_forecast(self, folds: np.ndarray) -> Test:
        """Tests a model that stays level beyond the training range, and one that goes on."""
        fitted = self.fitted
        some = np.flatnonzero(self.targets.used)
        some = some[:: -(-len(some) // _ROWS_FOR_TRENDS)]
        kinds = schema.NUMBER, schema.DATE
        ordered = [name for name, rule in fitted.schema.items() if rule.kind in kinds]
        sample = self.table.sample(fitted.schema.select(ordered), some) if ordered else {}
        is_late = folds[some] == folding.EVERY_MEMBER
        moving = [name for name, values in sample.items() if _moves_on(values, is_late)]
        trends: list[list[str]] = [[]]
        if moving:
            trends.append(moving)
            # Fitted to the early rows alone, so that the late ones are as new as a forecast's.
            early = blocks.take({name: sample[name] for name in moving}, ~is_late)
            fitted |= vocab.fit_table(early, kinds=fitted.schema.select(moving))
        tests = []
        for trend in trends:
            encoder = _adapted(self.table, fitted, trend, self.members, self.seed)
            test = self._trainer(encoder, folds).run_until_best(self.progress)
            tests.append(dataclasses.replace(test, trend=trend))
        return min(tests, key=lambda test: test.loss)

    def _on_all_rows(self, encoder: layers.TableEncoder, steps: int) -> Network:
        trainer = self._trainer(encoder, np.full(len(self.targets.used), folding.NO_MEMBER))
        trainer.run_for(steps, self.progress)
        return trainer.network

    def _trainer(self, encoder: layers.TableEncoder, folds: np.ndarray) -> Trainer:
        activation = "softmax" if self.targets.has_classes else None
        shape = self.targets.head.width, self.plan.hidden, self.members
        network = Network(encoder, layers.Ensemble(*shape, activation=activation, seed=self.seed))
        return Trainer(network, self.targets, folds, self.plan, self.seed)


def _require_roles(table: Table) -> None:
    """Refuses a role's column that the table lacks, and folds that would follow the label."""
    if "group" in table.roles and "time" in table.roles:
        raise ValueError("The folds can follow a group or a time. Received both.")
    label = table.named.get("label", "")
    for role, name in table.named.items():
        Source(table.source, table.options).require([name], f"is the {role}")
        if role in ("group", "time") and name.casefold() == label.casefold():
            raise ValueError(f"The {role} must be another column than the label {label!r}.")


def _adapted(
    table: Table, fitted: vocab.Vocabulary | None, trend: Sequence[str], members: int, seed: int
) -> layers.TableEncoder:
    with warnings.catch_warnings(action="ignore", category=report.IdWarning):
        encoder = layers.TableEncoder(
            fitted, exclude=table.left_out, members=members, trend=trend, seed=seed
        )
        encoder.adapt(table.source, **table.options)
    return encoder


def _name_ids(table: Table, fitted: vocab.Vocabulary) -> None:
    """Gives the encoder's warnings as notices. A time is rightly different in every row."""
    for name, rule in fitted.schema.items():
        message = report.warning(name, rule, fitted.entry(name))
        if message and name.casefold() != table.named.get("time", "").casefold():
            table.notice(message)


def _varies(fitted: vocab.Vocabulary, name: str) -> bool:
    entry = fitted.entry(name)
    entry = entry.seconds if isinstance(entry, vocab.Dates) else entry
    return entry.distinct != 1 or bool(entry.missing)


def _moves_on(values: np.ndarray, is_late: np.ndarray) -> bool:
    known = is_known(values)
    if values.ndim > 1 or not (known & is_late).any() or not (known & ~is_late).any():
        return False
    early, late = (np.ma.getdata(values)[known & side] for side in (~is_late, is_late))
    beyond = (late < early.min()) | (late > early.max())
    return bool(early.min() < early.max() and beyond.mean() >= _SHARE_BEYOND)
