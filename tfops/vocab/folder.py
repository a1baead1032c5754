"""A vocabulary on disk. The `.buckets` files define its numbers; the manifest holds the rest."""

import itertools
import os
import re
import unicodedata
import urllib.parse
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path

from tfops.outputs import atomic
from tfops.outputs.atomic import StrPath
from tfops.schema import Rule
from tfops.vocab import buckets, limits, manifest
from tfops.vocab.feature import Feature
from tfops.vocab.rules import Entry

# What some file system refuses, and the leading dot that would hide a file.
_UNSAFE = re.compile(r'^\.|[/\\:*?"<>|\x00-\x1f\x7f-\x9f\ud800-\udfff]')
_MAX_STEM_BYTES = 200


def _listed(root: Path) -> list[str]:
    """The files that the manifest lists, as this file system spells them."""
    listed = set(map(_composed, manifest.read(root / manifest.FILE_NAME)[0]))
    return [manifest.FILE_NAME, *(name for name in os.listdir(root) if _composed(name) in listed)]


# A `.buckets` file that is not ours would be loaded as a part of the new vocabulary.
OUTPUT = atomic.Output("vocabulary", ("*" + buckets.SUFFIX, manifest.FILE_NAME), _listed)


def write(entries: Mapping[str, Entry], rules: Mapping[str, Rule], directory: StrPath) -> None:
    """Replaces the vocabulary in `directory`, and leaves its other files alone."""
    if not entries:
        raise ValueError(
            f"A vocabulary needs a feature to be saved. Received none for {directory}."
        )
    features = {name: entry for name, entry in entries.items() if isinstance(entry, Feature)}
    files = _file_names(features)
    with atomic.new_directory(directory, OUTPUT) as staged:
        for name, feature in features.items():
            (staged / files[name]).write_bytes(buckets.to_text(feature.edges).encode())
        (staged / manifest.FILE_NAME).write_bytes(manifest.to_text(entries, files, rules).encode())


def read(directory: StrPath) -> tuple[dict[str, Entry], dict[str, Rule]]:
    """The columns in `directory`, and their rules. An edited or added file has edges alone."""
    root = Path(directory)
    if not root.is_dir():
        if root.exists():
            raise NotADirectoryError(f"A vocabulary is a folder. Received the file {root}.")
        raise FileNotFoundError(f"The vocabulary folder {root} does not exist.")
    with atomic.reading(root):
        described = root / manifest.FILE_NAME
        listed, others, rules = manifest.read(described) if described.is_file() else ({}, {}, {})
        features = _features(root, listed)
    if not (features or others):
        raise ValueError(f"A vocabulary is a folder of *.buckets files. Received none in {root}.")
    # A file that was added takes the place of a column of another kind.
    for name in sorted(features.keys() & others.keys()):
        warnings.warn(f"Feature {name!r} is read as numbers: {root} has its edges.", stacklevel=3)
    return {**others, **features}, rules


def _features(root: Path, listed: Mapping[str, manifest.Record]) -> dict[str, Feature]:
    paths = sorted(filter(_is_buckets, root.iterdir()))
    limits.check(len(paths), limits.MAX_FEATURES, "features", str(root))
    # Some file systems and archives respell accented names.
    records = {_composed(file): record for file, record in listed.items()}
    features: dict[str, Feature] = {}
    total = 0
    for path in paths:
        record = records.pop(_composed(path.name), None)
        name = record.name if record else path.name.removesuffix(buckets.SUFFIX)
        if name in features:
            raise ValueError(f"Feature {name!r} has two files. Received {path} as the second.")
        features[name] = _feature(path, record)
        total += features[name].edges.size
        limits.check(total, limits.MAX_TOTAL_EDGES, "edges in all", str(root))
    for file, record in records.items():
        warnings.warn(f"Feature {record.name!r} is left out: {root} has no {file}.", stacklevel=4)
    return features


def _feature(path: Path, record: manifest.Record | None) -> Feature:
    if not path.is_file():
        raise OSError(f"{path} must be a file. Received a broken link, a pipe or a device.")
    edges = buckets.read(path)
    if record is None:
        return Feature(edges)
    if manifest.checksum(edges) == record.checksum:
        return Feature(edges, **record.statistics)
    sizes = f"It has {edges.size:,} edges, and was saved with {record.num_edges:,}."
    if edges.size < record.num_edges and not path.read_bytes().endswith((b"\n", b"\r")):
        raise ValueError(f"{path} looks cut off. {sizes} If you edited it, end its last line.")
    warnings.warn(f"{path} has changed, so its statistics are left out. {sizes}", stacklevel=5)
    return Feature(edges)


def _is_buckets(path: Path) -> bool:
    # Hidden files are an editor's or macOS's own, such as "._x.buckets".
    return path.name.endswith(buckets.SUFFIX) and path.name[0] != "." and not path.is_dir()


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _file_names(names: Collection[str]) -> dict[str, str]:
    """A file for each name, apart even where case is ignored. A safe name is its own file."""
    stems = {name: _stem(name) for name in names}
    files: dict[str, str] = {}
    taken: set[str] = set()
    numbers = itertools.count(2)
    for name in sorted(names, key=lambda name: (stems[name] != name, name)):
        stem = stems[name]
        while (folded := _composed(_composed(stem).casefold())) in taken:
            stem = f"{stems[name]}~{next(numbers)}"
        taken.add(folded)
        files[name] = stem + buckets.SUFFIX
    return files


def _stem(name: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return urllib.parse.quote(match[0], safe="", errors="surrogatepass").replace(".", "%2E")

    return _UNSAFE.sub(escape, name).encode()[:_MAX_STEM_BYTES].decode(errors="ignore") or "_"
