"""Every registered loss: its gradient and its prior agree with its value."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from mrfcm.levels.losses import LOSSES

SIZE = 200


def sample(loss):
    random = np.random.default_rng(0)
    outputs = {
        "regression": random.beta(2, 3, (SIZE, 1)),
        "binary": 1.0 * (random.random((SIZE, 1)) < 0.3),
        "multiclass": np.eye(3)[random.integers(3, size=SIZE)],
    }[loss.task]
    return outputs, random.normal(size=outputs.shape), random.uniform(0.5, 1.5, SIZE)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_compiled_gradient_is_that_of_the_value(loss):
    outputs, scores, weights = sample(loss)
    found = np.empty((SIZE, outputs.shape[1] + 1), np.float32)
    loss.gradient_hessian(outputs, weights, scores, np.arange(SIZE, dtype=np.int32), found)
    numeric = approx_fprime(
        scores.ravel(), lambda flat: loss.value(outputs, flat.reshape(scores.shape), weights), 1e-6
    )
    assert found[:, :-1].ravel() == pytest.approx(-numeric, abs=1e-4)
    assert found[:, :-1] == pytest.approx(weights[:, None] * loss.residuals(outputs, scores), 1e-5)
    assert (found[:, -1] > 0).all()


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_prior_is_the_best_constant(loss):
    outputs, scores, weights = sample(loss)

    def value(constant):
        return loss.value(outputs, np.broadcast_to(constant, scores.shape), weights)

    best = minimize(value, np.zeros(scores.shape[1])).fun
    assert value(loss.prior(outputs, weights)) == pytest.approx(best, rel=1e-4)
