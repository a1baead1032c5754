import numpy as np
import pytest
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer

from tfops import es


def changes(optimizer, gradients):
    moments, found = {}, []
    for gradient in gradients:
        change, moments = optimizer.ascend(np.array(gradient, float), moments)
        found.append(change)
    return np.array(found)


def test_momentum_gathers_speed():
    # Velocities are 1, 1.5 and -1.25.
    assert changes(es.Momentum(0.1, 0.5), [1, 1, -2]) == pytest.approx([0.1, 0.15, -0.125])


def test_the_rate_halves_in_a_half_life():
    found = changes(es.Momentum(8, 0, half_life=2), [1] * 5)
    assert found[::2] == pytest.approx([8, 4, 2])


def test_adam_agrees_with_scikit_learn():
    gradients = np.random.default_rng(0).normal(size=(30, 4))
    weights = [np.zeros(4)]
    peer = AdamOptimizer(weights, 0.05, 0.8, 0.99, 1e-12)
    for gradient in gradients:
        peer.update_params(weights, [-gradient])
    ours = changes(es.Adam(0.05, 0.8, 0.99, 1e-12), gradients)
    assert ours.sum(axis=0) == pytest.approx(weights[0])


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (es.Adam, "learning_rate", -1),
        (es.Adam, "beta2", 1),
        (es.Adam, "half_life", 0),
        (es.Momentum, "momentum", 1.5),
    ],
)
def test_a_wrong_setting_is_named_with_its_value(kind, name, value):
    with pytest.raises(ValueError, match=f"`{name}` .* Received {value}"):
        kind(**{name: value})
