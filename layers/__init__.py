"""Keras layers that turn raw, skewed features into a network's inputs.

They subclass `tf.keras.layers.Layer`, so they run under Keras 3 and legacy Keras alike.
Importing this package registers them, so a saved model loads with no `custom_objects`.
"""

from tfops.layers.bag import Bag
from tfops.layers.calendar import Calendar
from tfops.layers.candidate_scorer import CandidateScorer
from tfops.layers.category import Category
from tfops.layers.class_head import ClassHead
from tfops.layers.discard import Discard
from tfops.layers.ensemble import Ensemble
from tfops.layers.feature_encoder import FeatureEncoder
from tfops.layers.identity import Identity
from tfops.layers.learned_bins import LearnedBins
from tfops.layers.number_head import NumberHead
from tfops.layers.piecewise_linear import PiecewiseLinear
from tfops.layers.quantile_normalize import QuantileNormalize
from tfops.layers.quantile_transform import QuantileTransform
from tfops.layers.table_encoder import TableEncoder
from tfops.layers.tabulated import Tabulated

__all__ = [
    "Bag",
    "Calendar",
    "CandidateScorer",
    "Category",
    "ClassHead",
    "Discard",
    "Ensemble",
    "FeatureEncoder",
    "Identity",
    "LearnedBins",
    "NumberHead",
    "PiecewiseLinear",
    "QuantileNormalize",
    "QuantileTransform",
    "TableEncoder",
    "Tabulated",
]
