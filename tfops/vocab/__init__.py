"""Vocabularies: what each column of a table holds, fitted in one pass and merged across shards.

>>> from tfops import vocab
>>> vocab.fit({"x": [1, 2, 3, 4, 5, 6, 7, 8]}, num_quantiles=4)["x"].edges
array([2.75, 4.5 , 6.25])
"""

from tfops.vocab.dates import Dates
from tfops.vocab.drift import Drift, measure_drift
from tfops.vocab.feature import Feature
from tfops.vocab.files import fit_files, fit_table
from tfops.vocab.health import Health, check_health
from tfops.vocab.sketch import Sketch, fit
from tfops.vocab.vocabulary import Vocabulary, load
from tfops.vocab.words import Words

__all__ = [
    "Dates",
    "Drift",
    "Feature",
    "Health",
    "Sketch",
    "Vocabulary",
    "Words",
    "check_health",
    "fit",
    "fit_files",
    "fit_table",
    "load",
    "measure_drift",
]
