"""Values past the exact limit, held in Apache DataSketches' t-digest.

The library's KLL sketch tosses coins that cannot be seeded; its t-digest repeats exactly.
The digest averages float64 values, so it is given integer keys that sort as the values
do. Averages of keys cannot overflow, and one huge value cannot drag them far.
"""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from tfops.vocab import counts
from tfops.vocab.counts import Counts

# One value in STRIDE, in sorted order, reaches the digest. That moves a rank by STRIDE / 2
# at most, out of the 60,000 or more values that are added at a time: under 0.03%.
STRIDE = 32
_K = 16_384
_POINTS_AT_ONCE = 1 << 16
# float64 rounds an int64 key to a multiple of this, at worst.
_KEY_ROUNDING = 1 << 11
_BAND_BITS = 52
_INT64 = np.iinfo(np.int64)
_LARGEST_KEY = np.nextafter(2.0**63, 0)
# The library's cross-language format: a header, then the centroids. It has no other way
# to list them, and its own quantiles interpolate between values that are tied.
_HEADER_BYTES = 32
_CENTROID = np.dtype([("mean", "<f8"), ("weight", "<i8")])

# Whether the keys stand for floats, and the key that is stored as zero.
_Scale = tuple[bool, int]


@dataclasses.dataclass(frozen=True)
class Digest:
    """Serialised t-digests, one for each scale in use. Most features need one."""

    parts: Mapping[_Scale, bytes] = dataclasses.field(default_factory=dict)

    def add(self, added: Counts) -> "Digest":
        """This digest with the finite values `added`."""
        import datasketches

        parts, total = dict(self.parts), added.total
        floats = added.values.dtype.kind == "f"
        for start in range(STRIDE // 2, total, STRIDE * _POINTS_AT_ONCE):
            stop = min(total, start + STRIDE * _POINTS_AT_ONCE)
            points = added.at(np.arange(start, stop, STRIDE))
            keys = flip_negatives(points.view(np.int64)) if floats else points
            for origin, band in _bands(keys):
                if (floats, origin) in parts:
                    digest = datasketches.tdigest_double.deserialize(parts[floats, origin])
                else:
                    digest = datasketches.tdigest_double(_K)
                digest.update((band - origin).astype(np.float64))
                parts[floats, origin] = digest.serialize()
        return Digest(parts)

    def merge(self, other: "Digest") -> "Digest":
        """The digest of both inputs."""
        parts = {**self.parts, **other.parts}
        for scale in self.parts.keys() & other.parts.keys():
            import datasketches

            digest = datasketches.tdigest_double.deserialize(self.parts[scale])
            digest.merge(datasketches.tdigest_double.deserialize(other.parts[scale]))
            parts[scale] = digest.serialize()
        return Digest(parts)

    def centroids(self) -> Counts:
        """Weighted values whose ranks are close to those of the values added."""
        found = []
        for (floats, origin), stored in sorted(self.parts.items()):
            if len(stored) <= _HEADER_BYTES:  # A lone point is stored bare, and moves no rank.
                continue
            centroids = np.frombuffer(stored, _CENTROID, offset=_HEADER_BYTES)
            keys = origin + np.rint(centroids["mean"]).clip(max=_LARGEST_KEY).astype(np.int64)
            values = _floats(keys) if floats else keys
            found.append(counts.collapse(values, centroids["weight"] * STRIDE))
        return counts.combine(*found)


def flip_negatives(bits: np.ndarray) -> np.ndarray:
    """Turns the bits of floats into integers in the same order, and back."""
    flipped = bits >> 63
    flipped &= _INT64.max
    flipped ^= bits
    return flipped


def _floats(keys: np.ndarray) -> np.ndarray:
    # Rounding may have pushed the largest floats' keys among those of infinity and NaN.
    largest = np.float64(np.finfo(np.float64).max).view(np.int64)
    return flip_negatives(np.clip(keys, -largest - 1, largest)).view(np.float64) + 0.0


def _bands(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Splits sorted keys by origin. Keys that float64 would blur get an origin of their own."""
    gaps = np.diff(keys).view(np.uint64)
    bands = keys >> _BAND_BITS
    blurred = np.unique(bands[1:][(gaps > 0) & (gaps < _KEY_ROUNDING)])
    blurred = blurred[np.abs(blurred) > 1]
    for band in blurred:
        yield int(band) << _BAND_BITS, keys[bands == band]
    rest = keys[~np.isin(bands, blurred)] if blurred.size else keys
    if rest.size:
        yield 0, rest
