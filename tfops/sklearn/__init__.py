"""tfops in scikit-learn: two estimators and a transformer for whole tables, and three for numbers.

Importing this loads no TensorFlow, and only the two estimators ever do. scikit-learn is optional:
run `pip install "scikit-learn>=1.6"`.
"""

from tfops.sklearn.columns import PiecewiseLinear, QuantileNormalize, QuantileTransform
from tfops.sklearn.estimators import TableClassifier, TableRegressor
from tfops.sklearn.table_transformer import TableTransformer

__all__ = [
    "PiecewiseLinear",
    "QuantileNormalize",
    "QuantileTransform",
    "TableClassifier",
    "TableRegressor",
    "TableTransformer",
]
