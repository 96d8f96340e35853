import numpy as np
import pytest
from scipy.sparse.linalg import lsqr
from sklearn.linear_model import Lasso, Ridge

from mrfcm.dimensions.measures import Family
from mrfcm.levels.examples import Examples
from mrfcm.levels.supervised.assembly import MIN_PENALTY, associations
from mrfcm.levels.supervised.bins import Bins
from mrfcm.levels.supervised.boosting import L2_REGULARISATION, Booster
from mrfcm.levels.supervised.design import Candidates, Design
from mrfcm.levels.supervised.ridge import DIRECTIONS, RidgePaths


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


def test_with_more_terms_than_directions_lanczos_is_as_many_steps_of_lsqr():
    random = np.random.default_rng(0)
    values, wanted = random.normal(size=(20 * DIRECTIONS, 200)), random.normal(size=200)
    given = values, np.ones((1, len(values))), np.ones((1, 200)), wanted[None, None]
    paths = RidgePaths(*(each.astype(np.float32) for each in given), np.array([5.0, 300.0]))
    stopped = lsqr(values.T, wanted, damp=5**0.5, atol=0, btol=0, iter_lim=DIRECTIONS)[0]
    assert paths.points(0)[:, 0, 0] == pytest.approx(stopped, abs=2e-6)
    converged = Ridge(300, fit_intercept=False).fit(values.T, wanted)
    assert paths.points(1)[:, 0, 0] == pytest.approx(converged.coef_, abs=1e-5)


def test_associations_match_a_direct_lasso():
    random = np.random.default_rng(0)
    states = random.normal(size=(4, 20_000))
    states[1] += states[0] - 0.5 * states[2]
    states = (states - states.mean(axis=1, keepdims=True)) / states.std(axis=1, keepdims=True)
    found = associations(states, np.full(20_000, 1 / 20_000))
    direct = Lasso(MIN_PENALTY, tol=1e-10).fit(states[[0, 2, 3]].T, states[1])
    assert found[[0, 2, 3], 1] == pytest.approx(direct.coef_, abs=1e-6)
    assert not found[3].any()


def test_a_measures_gain_is_that_of_its_best_threshold_whether_it_is_sparse_or_not():
    random = np.random.default_rng(0)
    values = random.integers(1, 5, (2, 400)) * (random.random((2, 400)) < [[0.15], [0.9]])
    labels = values.sum(axis=0) + random.normal(size=400)
    bins = Bins.of(values.astype(np.float32))
    assert (bins.exceptions[0] >= 0).tolist() == [True, False]
    family = Family(("mean", "sum"), (0, 0))
    candidates = Candidates(
        [None], [[family]], values, bins, np.ones(2), np.zeros(2, int), np.zeros(2)
    )
    examples = Examples("y", "regression", (), np.arange(400), labels, np.ones(400))
    design, rows = Design.of(candidates, examples, None), np.arange(0, 400, 2)

    def worth(slopes):
        return slopes.sum() ** 2 / (len(slopes) + 4 * L2_REGULARISATION)

    slopes = design.outputs[rows, 0]
    expected = [
        max(worth(slopes[x <= cut]) + worth(slopes[x > cut]) - worth(slopes) for cut in range(4))
        for x in values[:, rows]
    ]
    assert Booster(design, rows, 0, 0.1).gains == pytest.approx(expected, rel=1e-4)


def test_a_small_penalty_on_a_few_terms_gives_the_exact_ridge():
    random = np.random.default_rng(0)
    values = random.integers(0, 4, (3, 5000)) - 1.5
    wanted = values[0] - 2 * values[2] + random.normal(size=5000)
    given = values, np.ones((1, 3)), np.ones((1, 5000)), wanted[None, None]
    paths = RidgePaths(*(each.astype(np.float32) for each in given), np.array([1e-3]))
    exact = Ridge(1e-3, fit_intercept=False).fit(values.T, wanted)
    assert paths.points(0)[:, 0, 0] == pytest.approx(exact.coef_, abs=1e-4)
