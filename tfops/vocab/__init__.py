"""Quantile vocabularies: fitted in one pass, merged across shards, kept as `.buckets` files.

>>> fit({"x": [1, 2, 3, 4, 5, 6, 7, 8]}, num_quantiles=4)["x"].edges
array([2.75, 4.5 , 6.25])
"""

from tfops.vocab.drift import Drift, measure_drift
from tfops.vocab.feature import Feature
from tfops.vocab.files import fit_files
from tfops.vocab.health import Health, check_health
from tfops.vocab.sketch import Sketch, fit
from tfops.vocab.vocabulary import Vocabulary, load

__all__ = [
    "Drift",
    "Feature",
    "Health",
    "Sketch",
    "Vocabulary",
    "check_health",
    "fit",
    "fit_files",
    "load",
    "measure_drift",
]
