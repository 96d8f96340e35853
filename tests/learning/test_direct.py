import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from threadpoolctl import ThreadpoolController

from mrfcm.learning.direct import target
from mrfcm.learning.direct.target import TargetFit
from mrfcm.learning.learn import learn_map


@pytest.mark.parametrize(
    ("rule", "gain"),
    [("kosko", 5), ("kosko", 1), ("kosko", 2), ("modified", 1), ("modified", 2.7), ("rescaled", 3)],
)
def test_weights_rule_and_gain_are_recovered_without_being_told(planted, rule, gain):
    series, weights = planted(8, rule=rule, gain=gain)
    learned = learn_map(series)
    assert (learned.rule, learned.transfer, learned.scaling) == (rule, "logistic", None)
    assert learned.gain == pytest.approx(gain)
    assert learned.weights == pytest.approx(weights, abs=1e-6)
    assert np.array_equal(learned.confidence, weights != 0)
    assert learned.bias == pytest.approx(0, abs=1e-5)


def test_another_transfer_and_a_bias_are_recovered(planted):
    series, weights = planted(rule="modified", gain=1, curve=lambda x: np.tanh(x - 0.4))
    learned = learn_map(series)
    assert learned.transfer == "tanh"
    assert learned.weights == pytest.approx(weights, abs=1e-6)
    assert learned.bias == pytest.approx(-0.4, abs=1e-5)


def test_a_sparse_map_is_found_from_fewer_steps_than_concepts(planted):
    series, weights = planted(140, runs=120, rows=2)
    assert np.abs(learn_map(series).weights - weights).mean() < 1e-3


def test_rounded_values_keep_the_gain(planted):
    for seed in range(4):
        series, _ = planted(20, runs=30, seed=seed)
        assert learn_map([run.round(4) for run in series]).gain == 5


def test_noise_and_values_at_the_bounds_do_little_harm(planted):
    series, weights = planted(10, runs=60, noise=0.02)
    assert np.isin(series, (0, 1)).mean() > 0.05
    learned = learn_map(series)
    assert np.abs(learned.weights - weights).mean() < 0.03
    assert np.mean(learned.weights[weights == 0] == 0) > 0.6
    assert (weights[learned.confidence >= 0.8] != 0).all()


def test_columns_of_zeros_and_ones_are_not_taken_for_an_exact_fit():
    switch = np.random.default_rng(0).integers(2, size=200)
    learned = learn_map(pd.DataFrame({"switch": switch, "lamp": np.roll(switch, 1)}))
    assert learned.held_out.by_concept["lamp"] < 0.05


def test_pure_noise_gives_no_confident_edge():
    noise = np.random.default_rng(0).random((10, 5, 21, 10))
    assert sum(learn_map(series).confidence.max() < 0.8 for series in noise) >= 9


def test_a_given_gain_bounds_the_fit(planted):
    series, weights = planted()
    learned = learn_map(series, gain=2)
    assert learned.gain == 2
    strong = np.abs(weights) > 0.7
    assert learned.weights[strong] == pytest.approx(np.sign(weights[strong]), abs=0.1)


def test_a_given_rule_is_made_up_for_by_self_loops(planted):
    series, weights = planted()
    learned = learn_map(series, rule="modified")
    assert learned.weights == pytest.approx(weights - np.eye(6), abs=1e-6)


def test_selection_gives_the_ridge_solution_on_the_true_edges():
    random = np.random.default_rng(0)
    sources = random.normal(size=(100, 6))
    table = np.column_stack([sources, sources @ [2, 0, 0, -1, 0, 0] + random.normal(size=100)])
    prior = np.array([[-3.0], [4], [-9], [9]]).repeat(6, axis=1)
    chosen, result = np.array([0, 1, 1, 0, 0, 0], bool), np.empty((target.RESULT_FIELDS, 6))
    target.select(table.T @ table, prior, chosen, result)
    used = sources[:, [0, 3]]
    covariance = np.linalg.inv(used.T @ used + np.eye(2) / 4)
    assert np.flatnonzero(chosen).tolist() == [0, 3]
    assert result[target.SLOPE, chosen] == pytest.approx(covariance @ used.T @ table[:, -1])
    assert result[target.STD_ERROR, chosen] == pytest.approx(np.sqrt(covariance.diagonal()))


def test_an_interrupt_keeps_the_rounds_so_far(planted, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(TargetFit, "linearised", interrupt)
    series, weights = planted(noise=0.005)
    learned = learn_map(series)
    assert learned.stopped == "interrupted"
    assert np.corrcoef(learned.weights.ravel(), weights.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(("size", "auroc", "precision"), [(10, 0.686, 0.362), (100, 0.723, 0.122)])
def test_dream4_edges_are_ranked_better_than_by_dyngenie3(data, size, auroc, precision):
    scores = []
    for network in (1, 2):
        learned = learn_map(data / f"series/insilico_size{size}_{network}_timeseries.tsv")
        gold = data / f"series/DREAM4_GoldStandard_InSilico_Size{size}_{network}.tsv"
        edges = pd.read_csv(gold, sep="\t", header=None)
        weights = np.abs(
            learned.weights[edges[0].map(learned.position), edges[1].map(learned.position)]
        )
        scores.append(
            [score(edges[2], weights) for score in (roc_auc_score, average_precision_score)]
        )
    assert (np.mean(scores, axis=0) > [auroc, precision]).all()


@pytest.mark.parametrize("allowed", ["1", "2"])
def test_threads_obey_omp_num_threads_and_change_no_weight(planted, monkeypatch, allowed):
    series, _ = planted(32, runs=30, noise=0.01)
    alone = learn_map(series)
    threads, blas_threads, refit = set(), set(), TargetFit.refit

    def watched(fit, *arguments):
        threads.add(threading.current_thread())
        if fit.target == 0:
            libraries = ThreadpoolController().select(user_api="blas").info()
            blas_threads.update(each["num_threads"] for each in libraries)
        refit(fit, *arguments)

    monkeypatch.setattr(TargetFit, "refit", watched)
    monkeypatch.setattr("mrfcm.learning.direct.fit.MIN_THREADED_CELLS", 0)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", allowed)
    assert np.array_equal(learn_map(series).weights, alone.weights)
    assert (threads == {threading.current_thread()}) == (allowed == "1")
    assert min(blas_threads, default=1) == 1
