import numpy as np
import pytest
from sklearn import metrics as reference

from mrfcm.evaluation.metrics import calibration, estimates, metrics_of, resample, scorer
from mrfcm.levels.examples import Examples
from mrfcm.levels.losses import to_probabilities


def examples(labels, classes=0, weights=None):
    task = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    weights = np.ones(len(labels)) if weights is None else weights
    rows = np.arange(len(labels))
    return Examples("y", task, tuple(range(classes)), rows, np.asarray(labels, float), weights)


def intervals(tested, scores, clusters=None):
    (figures,) = resample([scorer(tested, scores)], tested.weights, clusters, 0)
    return estimates(figures, tested)


@pytest.mark.parametrize("classes", [2, 4])
def test_class_metrics_match_scikit_learn_with_weights_and_ties(classes):
    random = np.random.default_rng(0)
    y, w = random.integers(classes, size=200), random.uniform(0.1, 3, 200)
    scores = (np.eye(classes)[y] + random.normal(size=(200, classes))).round(1)
    scores = scores[:, 1:] if classes == 2 else scores
    p = to_probabilities(scores)
    expected = {
        "accuracy": reference.accuracy_score(y, p.argmax(1), sample_weight=w),
        "balanced_accuracy": reference.balanced_accuracy_score(y, p.argmax(1), sample_weight=w),
        "log_loss": reference.log_loss(y, p, sample_weight=w),
    }
    if classes == 2:
        expected["roc_auc"] = reference.roc_auc_score(y, scores, sample_weight=w)
        expected["average_precision"] = reference.average_precision_score(
            y, scores, sample_weight=w
        )
        expected["brier"] = reference.brier_score_loss(y, p[:, 1], sample_weight=w)
    else:
        expected["macro_f1"] = reference.f1_score(y, p.argmax(1), average="macro", sample_weight=w)
        expected["brier"] = np.average(((p - np.eye(classes)[y]) ** 2).sum(1), weights=w)
    found = metrics_of(examples(y, classes, w), scores)
    assert {name: each for name, each in found.items() if name != "ks"} == pytest.approx(expected)


def test_number_metrics_match_scikit_learn_far_from_zero():
    random = np.random.default_rng(0)
    y, w = 1e9 + random.normal(size=100), random.uniform(0.1, 3, 100)
    guess = y + random.normal(0, 0.5, 100)
    expected = {
        "r2": reference.r2_score(y, guess, sample_weight=w),
        "rmse": reference.root_mean_squared_error(y, guess, sample_weight=w),
        "mae": reference.mean_absolute_error(y, guess, sample_weight=w),
    }
    assert metrics_of(examples(y, 0, w), guess[:, None]) == pytest.approx(expected)


def test_a_figure_that_is_undefined_is_absent():
    found = metrics_of(examples([0, 0, 0], 2), np.array([[-1.0], [1.0], [-2.0]]))
    assert "roc_auc" not in found
    assert found["accuracy"] == pytest.approx(2 / 3)


def test_intervals_cover_the_true_roc_auc_about_as_often_as_they_say():
    random, truth = np.random.default_rng(1), 0.7602  # of two unit normals that lie 1 apart
    covered = 0
    for _ in range(40):
        y = (random.random(120) < 0.3).astype(int)
        found = intervals(examples(y, 2), (y + random.normal(size=120))[:, None])["roc_auc"]
        covered += found.low <= truth <= found.high
        assert found.high - found.low < 0.3
    assert covered >= 35


def test_copies_of_an_entity_do_not_narrow_an_interval():
    random = np.random.default_rng(0)
    y = random.normal(size=50).repeat(9)
    guess = (y + random.normal(size=50).repeat(9))[:, None]
    apart, together = (intervals(examples(y), guess, c)["mae"] for c in (None, np.arange(450) // 9))
    assert (together.high - together.low) / (apart.high - apart.low) == pytest.approx(3, rel=0.25)


def test_ten_right_out_of_ten_is_not_certainty():
    y = np.arange(10) % 2
    found = intervals(examples(y, 2), (2.0 * y - 1)[:, None])["accuracy"]
    assert (found.value, found.low) == pytest.approx((1, 0.7225), abs=1e-4)


def test_calibration_sets_predictions_against_outcomes():
    y = np.r_[np.arange(100) < 30, np.arange(100) < 90]
    points = calibration(examples(y, 2), np.log([0.25, 4]).repeat(100)[:, None])
    found = [(each.predicted, each.observed, each.count) for each in points]
    np.testing.assert_allclose(found, [(0.2, 0.3, 100), (0.8, 0.9, 100)])


def test_the_interval_of_auc_covers_the_truth_with_six_events():
    random, y = np.random.default_rng(0), np.arange(300) < 6
    truth, covered = 0.921, 0  # of two normal curves that are two deviations apart
    for _ in range(30):
        found = intervals(examples(y, 2), (random.normal(size=300) + 2 * y)[:, None])["roc_auc"]
        covered += found.low <= truth <= found.high
    assert covered >= 28


def test_the_interval_of_rmse_allows_for_a_skewed_targets_unseen_tail():
    random, mean = np.random.default_rng(0), np.exp(1.5**2 / 2)
    truth, covered = mean * np.sqrt(np.exp(1.5**2) - 1), 0
    for _ in range(40):
        found = intervals(examples(random.lognormal(0, 1.5, 500)), np.full((500, 1), mean))["rmse"]
        covered += found.low <= truth <= found.high
    assert covered >= 33
    even = intervals(examples(random.normal(size=2000)), np.zeros((2000, 1)))["rmse"]
    assert even.high - even.low < 0.08
