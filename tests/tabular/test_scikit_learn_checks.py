"""The two estimators, under scikit-learn's own checks."""

import pytest
import tensorflow as tf
from sklearn.utils.estimator_checks import check_estimator

from tfops.sklearn import TableClassifier, TableRegressor


@pytest.fixture
def graphs_as_traced():
    """The checks make some 150 tiny fits, and optimizing a step takes longer than running it."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
def test_it_passes(kind, graphs_as_traced):
    check_estimator(kind(members=2, hidden=[16], max_steps=24), on_skip=None)
