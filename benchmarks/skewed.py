"""Seeded tables of 35 skewed features, shaped like a compiler's inlining features."""

import numpy as np

FEATURES = 35


def integers(rows: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Mostly small counts with many zeros; a few flags, constants and wide-ranging sizes."""
    random = np.random.default_rng(seed)
    kinds = [
        lambda: random.lognormal(0.5, 1.2, rows),
        lambda: 5 * np.floor(random.lognormal(0, 1.5, rows)) - 55,
        lambda: (random.random(rows) < 0.1) * random.geometric(0.3, rows),
        lambda: random.lognormal(2, 1.5, rows),
        lambda: random.random(rows) < 0.3,
        lambda: 25 * random.poisson(0.7, rows),
    ]
    columns = [kinds[index % len(kinds)]() for index in range(FEATURES - 5)]
    columns += [random.lognormal(6.5, 1, rows) for _ in range(2)] + [np.zeros(rows)] * 3
    return _named([column.astype(np.int64) for column in columns])


def floats(rows: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Long tails on one side or both, over scales from 0.001 to 1,000."""
    random = np.random.default_rng(seed)
    kinds = [
        lambda: random.lognormal(0, 2, rows),
        lambda: random.standard_t(3, rows),
        lambda: random.pareto(1.5, rows),
        lambda: random.exponential(1, rows) - 0.1,
    ]
    return _named(
        [(kinds[at % 4]() * 10.0 ** (at % 7 - 3)).astype(np.float32) for at in range(FEATURES)]
    )


def lognormal(rows: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Positive floats with one long tail."""
    return _named(list(np.random.default_rng(seed).lognormal(0, 2, (FEATURES, rows)).astype("f4")))


def edges(table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """999 edges a feature. Each is one of its values, so float32 peers hold them exactly."""
    shares = np.arange(1, 1000) / 1000
    return {
        name: np.quantile(column, shares, method="lower").astype(np.float64)
        for name, column in table.items()
    }


def _named(columns: list[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"feature_{index:02}": column for index, column in enumerate(columns)}
