"""The whole job: adapt the encoder, cut the folds, train, and put the model together."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from tfops import layers, schema, vocab
from tfops.arguments import require_count
from tfops.data import blocks
from tfops.data.options import once
from tfops.layers.backend.framework import BACKEND, NOT_TENSORFLOW, keras
from tfops.tabular import folds as folding
from tfops.tabular.rows import Rows
from tfops.tabular.table import Table
from tfops.tabular.targets import Head, Targets
from tfops.tabular.training import Network, Outcome, Plan, Progress, Trainer

_STEPS_WITH_NO_TEST = 60
# A column may carry a trend if this share of the latest rows lie beyond all the earlier ones.
_SHARE_BEYOND = 0.25
_ROWS_FOR_TRENDS = 50_000


@dataclasses.dataclass(frozen=True)
class Test:
    """A network, and how it did on rows that it never trained on."""

    network: Network
    outcome: Outcome
    folds: np.ndarray
    trend: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Fit:
    """A trained model. `test` is None for a table that is too small to hold rows out."""

    table: Table
    targets: Targets
    model: keras.Model
    encoder: layers.TableEncoder
    vocabulary: vocab.Vocabulary
    test: Test | None

    def errors(self) -> dict[str, dict[str, float]]:
        """The errors on unseen rows, of the "model" and of the best "constant"."""
        if self.test is None:
            return {}
        outcome, targets = self.test.outcome, self.targets
        constant = targets.constant(np.flatnonzero(self.test.folds != folding.EVERY_MEMBER))
        return {
            "model": targets.errors(outcome.rows, outcome.predicted),
            "constant": targets.errors(outcome.rows, constant),
        }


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
    if "group" in table.roles and "time" in table.roles:
        raise ValueError("The folds can follow a group or a time. Received both.")
    notice: Callable[[str], object] = once(table.options.get("notice", warnings.warn))
    table = dataclasses.replace(table, options={**table.options, "notice": notice})
    table.require_roles()
    encoder = _adapted(table, None, (), members, seed)
    fitted = encoder.vocabulary
    if fitted is None or not any(_varies(fitted, name) for name in encoder.schema):
        raise ValueError("Every input is the same in all rows, so there is nothing to learn from.")
    if not isinstance(head, Head):
        head = _after_ensemble(encoder.head(str(table.roles["label"]), head))
    rows = Rows.read(table, encoder)
    targets = Targets.of(table, rows.roles, head, notice)
    plan = Plan.for_rows(int((targets.weights > 0).sum()))
    plan = Plan(plan.hidden if hidden is None else (*hidden,), plan.batch_size, steps or plan.steps)
    job = _Job(table, fitted, targets, plan, members, seed, progress)
    network, test = job.run(encoder, rows)
    inputs = network.encoder.inputs()
    model = keras.Model(inputs, head(network.ensemble(network.encoder(inputs))))
    return Fit(table, targets, model, network.encoder, fitted, test)


@dataclasses.dataclass(frozen=True)
class _Job:
    table: Table
    fitted: vocab.Vocabulary
    targets: Targets
    plan: Plan
    members: int
    seed: int
    progress: Progress

    def run(self, encoder: layers.TableEncoder, rows: Rows) -> tuple[Network, Test | None]:
        if (self.targets.weights > 0).sum() < folding.FEWEST_TO_TEST:
            return self._on_all_rows(encoder, rows, min(_STEPS_WITH_NO_TEST, self.plan.steps)), None
        folds = self._folds(rows.roles)
        if "time" not in rows.roles:
            test = self._tested(encoder, rows, folds)
            return test.network, test
        # The latest rows matter most to a forecast, so once they have served as the test, the
        # model is trained again with them.
        test = self._best_forecast(folds)
        if test.trend:
            encoder = _adapted(self.table, self.fitted, test.trend, self.members, self.seed)
            rows = Rows.read(self.table, encoder)
        return self._on_all_rows(encoder, rows, test.outcome.step), test

    def _folds(self, roles: dict[str, np.ndarray]) -> np.ndarray:
        used, random = self.targets.weights > 0, np.random.default_rng(self.seed)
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
        fitted, some = self.fitted, np.flatnonzero(self.targets.weights > 0)
        some = some[:: -(-len(some) // _ROWS_FOR_TRENDS)]
        ordered = [
            n for n, rule in fitted.schema.items() if rule.kind in (schema.NUMBER, schema.DATE)
        ]
        sample = self.table.sample(fitted.schema.select(ordered), some) if ordered else {}
        is_late = folds[some] == folding.EVERY_MEMBER
        moving = [name for name, values in sample.items() if _moves_on(values, is_late)]
        if moving:
            # Fitted to the early rows alone, so that the late ones are as new as a forecast's.
            early = blocks.take({name: sample[name] for name in moving}, ~is_late)
            fitted |= vocab.fit_table(early, kinds=fitted.schema.select(moving))
        tests = []
        for trend in [[], moving] if moving else [[]]:
            encoder = _adapted(self.table, fitted, trend, self.members, self.seed)
            test = self._tested(encoder, Rows.read(self.table, encoder), folds)
            tests.append(dataclasses.replace(test, trend=trend))
        return min(tests, key=lambda test: test.outcome.loss)

    def _tested(self, encoder: layers.TableEncoder, rows: Rows, folds: np.ndarray) -> Test:
        network = self._network(encoder)
        trainer = Trainer(network, rows, self.targets, folds, self.plan, self.seed)
        return Test(network, trainer.run_until_best(self.progress), folds)

    def _on_all_rows(self, encoder: layers.TableEncoder, rows: Rows, steps: int) -> Network:
        network = self._network(encoder)
        folds = np.full(len(rows.positions), folding.NO_MEMBER, np.int16)
        trainer = Trainer(network, rows, self.targets, folds, self.plan, self.seed)
        trainer.run_for(steps, self.progress)
        return network

    def _network(self, encoder: layers.TableEncoder) -> Network:
        activation = "softmax" if self.targets.has_classes else None
        shape = self.targets.head.width, self.plan.hidden, self.members
        return Network(encoder, layers.Ensemble(*shape, activation=activation, seed=self.seed))


def _adapted(
    table: Table, fitted: vocab.Vocabulary | None, trend: Sequence[str], members: int, seed: int
) -> layers.TableEncoder:
    encoder = layers.TableEncoder(
        fitted, exclude=table.left_out, members=members, trend=trend, seed=seed
    )
    encoder.adapt(table.source, **table.options)
    return encoder


def _after_ensemble(head: Head) -> Head:
    """The same head, but with no weights of its own."""
    takes = "probabilities" if isinstance(head, layers.ClassHead) else "scores"
    return type(head).from_config({**head.get_config(), "takes": takes})


def _varies(fitted: vocab.Vocabulary, name: str) -> bool:
    entry = fitted.entry(name)
    entry = entry.seconds if isinstance(entry, vocab.Dates) else entry
    return entry.distinct != 1 or bool(entry.missing)


def _moves_on(values: np.ndarray, is_late: np.ndarray) -> bool:
    known = np.ma.filled(values == values, False)
    if values.ndim > 1 or not (known & is_late).any() or not (known & ~is_late).any():
        return False
    early, late = (np.ma.getdata(values)[known & side] for side in (~is_late, is_late))
    beyond = (late < early.min()) | (late > early.max())
    return bool(early.min() < early.max() and beyond.mean() >= _SHARE_BEYOND)
