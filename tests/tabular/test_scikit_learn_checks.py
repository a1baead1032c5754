"""The two estimators, under scikit-learn's own checks."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from tfops.sklearn import TableClassifier, TableRegressor


@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
def test_it_passes(kind):
    check_estimator(kind(members=2, hidden=[16], max_steps=40), on_skip=None)
