"""The largest vocabularies that are fitted, written and read."""

import numbers

MAX_FEATURES = 100_000
MAX_NAME_LENGTH = 1_000
MAX_EDGES = 1_000_000
MAX_TOTAL_EDGES = 100_000_000
MAX_LINE_LENGTH = 1_000
MAX_BUCKETS_BYTES = 64 << 20
MAX_MANIFEST_BYTES = 512 << 20


def check(amount: int, limit: int, unit: str, where: str) -> None:
    """Refuses an `amount` past its `limit`."""
    if amount > limit:
        raise ValueError(f"The limit is {limit:,} {unit}. Received {amount:,} in {where}.")


def check_name(name: object) -> None:
    """Refuses what cannot name a feature."""
    if not isinstance(name, str):
        raise ValueError(f"A feature's name must be a string. Received {name!r}.")
    check(len(name), MAX_NAME_LENGTH, "characters a name", f"feature {name[:40]!r}")


def check_num_quantiles(num_quantiles: object) -> None:
    """Refuses a number of quantiles that gives no edges, or too many."""
    whole = isinstance(num_quantiles, numbers.Integral) and int(num_quantiles)
    if not 2 <= whole <= MAX_EDGES + 1:
        raise ValueError(
            f"`num_quantiles` must be an integer from 2 to {MAX_EDGES + 1:,}. "
            f"Received {num_quantiles!r}."
        )
