"""Writes digests of dm-clrs's batches, so that the tests can check every hint without it.

Run as `python -m benchmarks.clrs_digests`, in the environment of `make clrs-check`.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from tfops.outputs import atomic

PATH = Path(__file__).parent.parent / "testdata" / "clrs" / "dm-clrs-2.0.3-digests.json"
LENGTHS = (4, 16, 32)


def digest(library: Any, name: str, length: int) -> str:
    """A hash of the probes of six seeded samples. float32 hides a processor's last bit."""
    features, outputs = library.build_sampler(name, 6, length, seed=length)[0].next()
    total = hashlib.sha256(features.lengths.astype("<i4").tobytes())
    for point in (*features.inputs, *features.hints, *outputs):
        total.update(f"{point.name} {point.location} {point.type_} {point.data.shape}".encode())
        # Adding zero turns -0.0 into 0.0.
        total.update(np.asarray(point.data + 0.0, "<f4").tobytes())
    return total.hexdigest()[:16]


def main() -> None:
    import clrs

    names = clrs.specs.CLRS_30_ALGS
    digests = {name: [digest(clrs, name, length) for length in LENGTHS] for name in names}
    atomic.write_text(PATH, json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    main()
