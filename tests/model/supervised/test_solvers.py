import numpy as np
import pytest
from sklearn.linear_model import Lasso, Ridge

from mrfcm.model.supervised.associations import LEAST_PENALTY, associations
from mrfcm.model.supervised.krylov import RidgePaths


def test_ridge_paths_match_a_direct_solver():
    random = np.random.default_rng(0)
    values, wanted = random.normal(size=(12, 60)), random.normal(size=(1, 2, 60))
    priors, weights = random.uniform(0.5, 2, (1, 12)), random.uniform(0, 2, (1, 60))
    given = (each.astype(np.float32) for each in (values, priors, np.sqrt(weights), wanted))
    paths = RidgePaths(*given, np.array([3.0, 40.0]))
    for index, penalty in enumerate([3.0, 40.0]):
        direct = Ridge(penalty, fit_intercept=False)
        direct.fit(values.T * np.sqrt(priors), wanted[0].T, weights[0])
        expected = (direct.coef_ * np.sqrt(priors)).T
        assert paths.points(index)[:, 0] == pytest.approx(expected, abs=1e-4)


def test_associations_match_a_direct_lasso():
    random = np.random.default_rng(0)
    states = random.normal(size=(4, 20_000))
    states[1] += states[0] - 0.5 * states[2]
    states = (states - states.mean(axis=1, keepdims=True)) / states.std(axis=1, keepdims=True)
    found = associations(states, np.full(20_000, 1 / 20_000))
    direct = Lasso(LEAST_PENALTY, tol=1e-10).fit(states[[0, 2, 3]].T, states[1])
    assert found[[0, 2, 3], 1] == pytest.approx(direct.coef_, abs=1e-6)
    assert not found[3].any()
