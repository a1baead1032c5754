"""The largest vocabularies that are fitted, written and read."""

import numbers
from collections.abc import Collection, Mapping

MAX_FEATURES = 100_000
MAX_NAME_LENGTH = 1_000
MAX_EDGES = 1_000_000
MAX_TOTAL_EDGES = 100_000_000
MAX_BUCKETS_BYTES = 64 << 20
MAX_MANIFEST_BYTES = 512 << 20
# Past these, a stream's column is summarised and not refused: its distinct values, and the
# characters in its distinct words.
EXACT_LIMIT = 65_536
MAX_WORD_CHARACTERS = 4_000_000


def check(amount: int, limit: int, unit: str, where: str) -> None:
    if amount > limit:
        raise ValueError(f"The limit is {limit:,} {unit}. Received {amount:,} in {where}.")


def check_edges(columns: int, num_quantiles: int) -> None:
    """Refuses a fit that would give too many features or edges."""
    check(columns, MAX_FEATURES, "features", "the data")
    check(columns * (num_quantiles - 1), MAX_TOTAL_EDGES, "edges in all", f"{columns:,} features")


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise ValueError(f"A feature's name must be a string. Received {name!r}.")
    check(len(name), MAX_NAME_LENGTH, "characters a name", f"feature {name[:40]!r}")


def check_columns(names: Mapping[str, Collection[str]]) -> None:
    """Refuses too many columns, or a name that is listed under two kinds."""
    check(sum(map(len, names.values())), MAX_FEATURES, "features", "the vocabulary")
    kinds: dict[str, str] = {}
    for kind, listed in names.items():
        for name in listed:
            check_name(name)
            if kinds.setdefault(name, kind) != kind:
                raise ValueError(f"Feature {name!r} cannot hold both {kinds[name]} and {kind}.")


def check_num_quantiles(num_quantiles: object) -> None:
    whole = isinstance(num_quantiles, numbers.Integral) and int(num_quantiles)
    if not 2 <= whole <= MAX_EDGES + 1:
        raise ValueError(
            f"`num_quantiles` must be an integer from 2 to {MAX_EDGES + 1:,}. "
            f"Received {num_quantiles!r}."
        )
