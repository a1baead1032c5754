"""The widest model that is exported. Up to here, time and memory follow the columns."""

import gc
from pathlib import Path

MAX_INPUTS = 5_000
# A SavedModel and a TFLite file each end at 2 GB, and an edge may bring a row and its slopes.
MAX_EDGES = 25_000_000


def check_inputs(count: int) -> None:
    """Refuses too many named inputs."""
    if count > MAX_INPUTS:
        raise ValueError(
            f"An export has at most {MAX_INPUTS:,} inputs. Received {count:,}. Pass the features "
            "as one matrix: FeatureEncoder takes their columns in the order of their names."
        )


def check_edges(count: int) -> None:
    """Refuses encodings whose tables would be too large."""
    if count > MAX_EDGES:
        raise ValueError(
            f"An export has at most {MAX_EDGES:,} edges in all. Received {count:,}. "
            "Fit fewer for each column, with `num_quantiles`."
        )


def free_graphs(folder: Path) -> None:
    """Frees the spent copies of a large graph, which refer to themselves and so would linger."""
    if (folder / "saved_model.pb").stat().st_size > 1 << 24:
        gc.collect()
