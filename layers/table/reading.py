"""Opens a table, so that a TableEncoder can read its columns again and again."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tfops import schema, vocab
from tfops.arguments import nearest
from tfops.data import sources
from tfops.data.options import Options, once
from tfops.vocab.files import sketch_files

# The options of `data.read` that say how a file is laid out. The others say what a cell means.
LAYOUT = ("format", "separator", "header_line", "encoding", "sheet")

# A kind's name, a rule, or None for the data to decide.
Kind = str | schema.Rule | None


class Source:
    """Files or data in memory. `names` are its columns."""

    def __init__(self, source: sources.Sources, options: Mapping[str, Any]) -> None:
        given = Options(**options)
        self.options = dataclasses.replace(given, notice=once(given.notice))
        self.parts = sources.resolve(source, self.options)
        if any(getattr(part, "once", False) for part in self.parts):
            raise ValueError(
                "TableEncoder reads its source more than once, so it cannot be an iterator. Pass a "
                "path, a frame, a list of dicts or a dataset."
            )
        self.names = sources.names(self.parts, self.options)
        self._folded = {name.casefold() for name in self.names}

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._folded

    def __str__(self) -> str:
        return str(self.parts[0])

    def require(self, names: Collection[str], role: str) -> None:
        """Refuses the lack of a column. `role` says who wants it."""
        for name in names:
            if not self.names:
                raise ValueError(f"{self} has no rows.")
            if name not in self:
                hint = nearest(name, set(self.names) - set(names))
                raise ValueError(f"{self} has no column {name!r}, which {role}.{hint}")

    def read(self, kinds: Mapping[str, Kind]) -> Iterator[sources.Chunk]:
        """The values of these columns, a block of rows at a time."""
        return sources.chunks(self.parts, self._only(kinds))

    def fit(self, name: str, kind: Kind, earlier: Mapping[str, Any]) -> vocab.Vocabulary:
        """The vocabulary of one column, whose cells mean what the `earlier` options say."""
        meaning = {key: each for key, each in earlier.items() if key not in LAYOUT}
        options = dataclasses.replace(self._only({name: kind}), **meaning)
        return sketch_files(self.parts, options).finish(2)

    def _only(self, kinds: Mapping[str, Kind]) -> Options:
        known = {name: kind for name, kind in kinds.items() if kind}
        return dataclasses.replace(self.options, columns=list(kinds), kinds=known or "all")
