"""Reads LLVM's training logs into blocks: a context is an episode, and an observation a step."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from tfops.data import blocks, paths
from tfops.data.options import Selection
from tfops.formats import logformat


@dataclasses.dataclass
class _Episode:
    header: logformat.Header
    observations: list[bytes] = dataclasses.field(default_factory=list)
    outcomes: dict[int, bytes] = dataclasses.field(default_factory=dict)


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each observation, with its outcome, or 0, under the score's name."""
    group: list[_Episode] = []
    size = 0
    for episode in _episodes(path):
        if group and (size >= blocks.BLOCK_BYTES or episode.header is not group[0].header):
            yield _block(group, str(path), selection)
            group, size = [], 0
        group.append(episode)
        size += len(episode.observations) * episode.header.nbytes
    if group:
        yield _block(group, str(path), selection)


def _episodes(path: paths.File) -> Iterator[_Episode]:
    episode = None
    with path.open() as stream:
        if not stream.peek(1):
            return
        reader = logformat.Reader(stream.read, str(path))
        for kind, payload in reader:
            if kind == logformat.OBSERVATION:
                episode = episode or _Episode(reader.header)
                episode.observations.append(payload)
            elif kind == logformat.OUTCOME:
                if episode is None:
                    raise ValueError(
                        f"{path} has an outcome before any observation, in {reader.context!r}."
                    )
                episode.outcomes[len(episode.observations) - 1] = payload
            elif episode:
                yield episode
                episode = None
    if episode:
        yield episode


def _block(episodes: Sequence[_Episode], source: str, selection: Selection) -> blocks.Block:
    header = episodes[0].header
    observations = [step for episode in episodes for step in episode.observations]
    rows = len(observations)
    table = np.frombuffer(b"".join(observations), np.uint8).reshape(rows, header.nbytes)
    tensors = [
        (spec, table[:, header.offsets[name] :][:, : spec.nbytes])
        for name, spec in header.features.items()
    ]
    if header.score:
        zero = bytes(header.score.nbytes)
        scores = (e.outcomes.get(i, zero) for e in episodes for i in range(len(e.observations)))
        tensors.append((header.score, np.frombuffer(b"".join(scores), np.uint8).reshape(rows, -1)))
    columns: dict[str, blocks.Column] = {}
    for position, name in selection.choose([spec.name for spec, _ in tensors], source).items():
        spec, raw = tensors[position]
        values = raw.view(spec.dtype).copy()
        columns[name] = values[:, 0] if spec.size == 1 else values
    lengths = [len(episode.observations) for episode in episodes]
    return blocks.Block(source, lambda row: source, columns, rows, lengths)
