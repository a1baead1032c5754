"""The widest model that is exported. Up to here, time and memory follow the columns."""

MAX_INPUTS = 5_000
# A SavedModel and a TFLite file each end at 2 GB, and an edge takes up to about 60 bytes there.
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
