"""Reads traces into `Decisions`: which column is the action, and which are features."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from tfops import arguments
from tfops.agents.decisions import Decisions
from tfops.data import frames, sources
from tfops.data.options import Options
from tfops.envs import rows
from tfops.envs.spaces import Reading
from tfops.formats import llvm_policy
from tfops.runtime import observations
from tfops.runtime.spaces import features
from tfops.schema import NUMBER

# A recording of the compiler holds both. Where one is the action, the other gives it away.
COMPILERS_ANSWERS = ("inlining_default", llvm_policy.INLINING)
_ELEMENT = re.compile(r"(.+)\[(\d+)\]")


@dataclasses.dataclass(frozen=True)
class Roles:
    """What the columns of the traces are for.

    Attributes:
        parts: The paths of a Tuple or Dict action, whose columns are named `action/path`.
        exclude: Columns that are no inputs, and must exist.
        ignore: Columns that are no inputs, if they exist.
        episode: The column that tells episodes apart, if it exists. With None, no episodes are
            known, whatever the format.
        readings: If given, the only inputs, with their shapes and types.
        mask: The mask's name, if it exists.
        regroups: Whether the columns `x[0]`, `x[1]` and so on become one feature `x`.
    """

    action: str
    parts: Sequence[str] = ()
    exclude: Collection[str] = ()
    ignore: Collection[str] = ()
    episode: str | None = None
    readings: Mapping[str, Reading] | None = None
    mask: str | None = None
    regroups: bool = True

    @property
    def action_columns(self) -> list[str]:
        return [f"{self.action}/{path}" for path in self.parts] or [self.action]


def read(traces: sources.Sources, roles: Roles) -> Decisions:
    """`traces` is what `tfops.data.read` takes, or a dict of arrays, which may be nested."""
    batches, episodes, episode_count = [], [], 0
    for batch, lengths in _batches(traces, roles):
        if roles.episode in batch:
            names = np.ma.getdata(batch.pop(roles.episode))
            episodes.append(names.astype(str) if names.dtype == object else names)
        elif lengths is not None and roles.episode:
            episodes.append(episode_count + np.repeat(np.arange(len(lengths)), lengths))
            episode_count += len(lengths)
        batches.append(_chosen(batch, roles))
    columns = rows.stack(batches) if batches else {}
    if not len(next(iter(columns.values()), ())):
        raise ValueError(f"There are no decisions in {traces!r:.200}.")
    parts = [_actions(name, columns.pop(name)) for name in roles.action_columns]
    actions = np.hstack([x.reshape(len(x), -1) for x in parts]) if roles.parts else parts[0]
    if not columns:
        raise ValueError(f"The traces hold no feature besides the action {roles.action!r}.")
    # Where only some files have episodes, the rows of the others are told apart by nothing.
    numbers = np.concatenate(episodes) if len(episodes) == len(batches) else None
    for name, values in (columns | ({} if numbers is None else {roles.episode: numbers})).items():
        if len(values) != len(actions):
            raise ValueError(
                f"Feature {name!r} must have a row for each of {len(actions):,} actions. "
                f"Received {len(values):,}."
            )
    if roles.readings:
        inputs = {
            n: observations.Input(each.shape, each.dtype) for n, each in roles.readings.items()
        }
        columns = observations.as_rows(columns, inputs)[0]
    return Decisions(columns, actions, numbers)


def _batches(
    traces: sources.Sources, roles: Roles
) -> Iterator[tuple[rows.Features, Sequence[int] | None]]:
    """Blocks of columns, each with the lengths of its episodes if the format has them."""
    if isinstance(traces, Mapping):
        yield features(traces), None
        return
    found = sources.resolve(traces, Options())
    for chunk in sources.chunks(found, _options(found, roles) if roles.regroups else Options()):
        yield dict(chunk.batch), chunk.episode_lengths


def _options(found: Sequence[sources.Source], roles: Roles) -> Options:
    """Asks for the columns that have a role, but that a reader skips as text or as empty."""
    found = [each.kept() if isinstance(each, frames.Stream) else each for each in found]
    quiet = Options().silenced()
    numeric = next(sources.chunks(found, quiet)).batch
    skipped = set(sources.names(found, quiet)) - numeric.keys()
    text = {name for name in skipped if {name, _array_of(name)} & {roles.episode, *roles.exclude}}
    needed = {*map(_array_of, numeric), *roles.action_columns, roles.mask}
    numbers = {name for name in skipped - text if _array_of(name) in needed}
    options = Options(text=sorted(text))
    if not numbers:
        return options
    # Given `kinds`, a reader would also take the other columns, as words and dates.
    unused = sorted(skipped - text - numbers)
    for name in unused:
        options.notice(f"Skipped column {name!r} of {found[0]}: it holds no numbers.")
    kinds = dict.fromkeys([*numeric, *sorted(numbers)], NUMBER)
    return dataclasses.replace(options, kinds=kinds, exclude=unused)


def _array_of(column: str) -> str:
    match = _ELEMENT.fullmatch(column)
    return match[1] if match else column


def _chosen(batch: rows.Features, roles: Roles) -> rows.Features:
    """The action's columns and the features, as arrays of numbers."""
    groups = _groups(batch, {*roles.exclude, *(roles.readings or ())}) if roles.regroups else {}
    members = {column for group in groups.values() for column in group}
    known = {name: [name] for name in batch if name not in members} | groups
    arguments.require_known("`action`", roles.action_columns, known)
    arguments.require_known("`exclude`", {*roles.exclude} - {*roles.ignore}, known)
    arguments.require_known("The policy", roles.readings or (), known)
    inputs = roles.readings or known.keys() - {*roles.exclude, *roles.ignore}
    return {
        name: np.stack([_numbers(each, batch[each]) for each in group], axis=1)
        if name in groups
        else _numbers(name, batch[name])
        for name, group in known.items()
        if name in inputs or name in roles.action_columns
    }


def _groups(names: Collection[str], apart: Collection[str]) -> dict[str, list[str]]:
    """Each array whose elements are columns, unless one of those columns is among `apart`."""
    found: dict[str, dict[int, str]] = {}
    for name in names:
        if match := _ELEMENT.fullmatch(name):
            found.setdefault(match[1], {})[int(match[2])] = name
    groups = {}
    for array, columns in found.items():
        if array in names or any(name in apart for name in columns.values()):
            continue
        positions = range(min(min(columns), 1), max(columns) + 1)
        if len(positions) != len(columns):
            gap = next(at for at in positions if at not in columns)
            raise ValueError(
                f"The traces have {columns[max(columns)]!r} but no column '{array}[{gap}]'. An "
                "array's columns must be numbered from 0 or 1, with no gaps."
            )
        groups[array] = [columns[at] for at in positions]
    return groups


def _numbers(name: str, values: np.ndarray) -> np.ndarray:
    """Integers with missing cells become floats with NaN, which the encoders know."""
    array = np.ma.filled(values.astype(np.float64), np.nan) if np.ma.is_masked(values) else values
    array = np.asarray(array)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ValueError(
            f"Feature {name!r} must hold a number for each row. Received {array.ravel()[:1]}."
        )
    return array


def _actions(name: str, values: np.ndarray) -> np.ndarray:
    """Whole numbers become int64, and then one number a row loses its axis."""
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"The action {name!r} must be finite. Received {values[~finite][0]}.")
    if (values % 1).any() or abs(values.astype(np.float64)).max() > 2**53:
        return values
    return values.astype(np.int64).reshape(-1 if values.size == len(values) else values.shape)
