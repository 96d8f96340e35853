"""The learners of flat maps: Hebbian rules against FCMpy, and `direct` on known networks.

    MRFCM_DATA=... python benchmarks/series.py [--largest 1000] [--dense]

dynGENIE3 is not a package that can be installed, so the peer here is a plain reimplementation of
it on scikit-learn's random forests: 100 trees a gene, on one thread.
"""

import argparse
import json
import logging
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import average_precision_score, roc_auc_score

from mrfcm import Map
from mrfcm.learning.learn import learn_map

# Concepts, density, series of five rows each.
PROBLEMS = [
    (5, 0.4, 10),
    (10, 0.4, 20),
    (20, 0.2, 40),
    (40, 0.2, 60),
    (100, 0.2, 150),
    (1000, 0.01, 500),
]
CONFIDENT = 0.8


def table(*header):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    return lambda *cells: print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def hebbian_cases(data):
    """Each case of FCMpy's reference results, with the map learned under its conventions."""
    reference = json.loads((data / "reference/fcmpy_hebbian.json").read_text())
    tank = json.loads((data / "reference/maps.json").read_text())["maps"]["tank5"]
    for case in reference["cases"]:
        settings = {"rate": case["learning_rate"], "decay": 1 - case["decay"]}
        if case["algorithm"] == "AHL":
            settings |= {"decay": case["decay"], "order": case["activation_pattern"]}
        if case.get("auto_learn"):
            settings |= {"rate": case["b1"], "rate_fading": case["lbd1"]}
            settings |= {"decay": case["b2"], "decay_fading": case["lbd2"]}
        learned = learn_map(
            learner=case["algorithm"].lower(), expert=Map(tank["W"], gain=case["l"]),
            start=tank["A0"], targets=reference["doc_values"], iterations=case["iterations"],
            fcmpy=True, **settings,
        )  # fmt: skip
        yield case, learned


def hebbian(data):
    worst = {"NHL": [], "AHL": []}
    for case, learned in hebbian_cases(data):
        worst[case["algorithm"]].append(np.abs(learned.weights - case["W"]).max())
    row = table("learner", "cases", "largest difference from FCMpy")
    for name, differences in worst.items():
        row(name, len(differences), f"{max(differences):.1e}")


def usual_problem(size, density, runs, noise, seed, gain=None):
    """sigmoid(gain A W) from uniform starts. Noise is added to the observations, and cut to [0, 1].

    Unless it is given, the gain is drawn from 1 to 10, evenly in its logarithm.
    """
    random = np.random.default_rng(seed)
    gain = gain or 10 ** np.random.default_rng([seed, size]).random()
    weights = random.uniform(-1, 1, (size, size)) * (random.random((size, size)) < density)
    weights[np.abs(weights) <= 0.05] = 0
    np.fill_diagonal(weights, 0)
    states = [random.random((runs, size))]
    for _ in range(4):
        states.append(1 / (1 + np.exp(-gain * states[-1] @ weights)))
    observed = np.stack(states, axis=1) + noise * random.normal(size=(runs, 5, size))
    return [pd.DataFrame(run) for run in observed.clip(0, 1)], weights, gain


def ss_mean(truth, weights):
    real, found = np.abs(truth) >= 0.05, np.abs(weights) >= 0.05
    sensitivity, specificity = found[real].mean(), 1 - found[~real].mean()
    return 2 * sensitivity * specificity / (sensitivity + specificity)


def synthetic(problems):
    """Each problem is learned twice: with the gain left to the learner, and with it given."""
    figures = "model error / SS mean", "the same, gain given", "seconds"
    row = table("concepts", "density", "series", "noise", "maps", *figures)
    for size, density, runs in problems:
        for noise in (0, 0.01, 0.1) if size <= 100 else (0, 0.01) if density < 0.1 else (0,):
            scores = []
            for seed in range(100, 110 if size <= 40 else 101):
                series, truth, gain = usual_problem(size, density, runs, noise, seed)
                seconds, guessed = timed(learn_map, series)
                found = guessed.weights, learn_map(series, gain=gain).weights
                pairs = [(np.abs(each - truth).mean(), ss_mean(truth, each)) for each in found]
                scores.append((*pairs[0], *pairs[1], seconds))
            means = np.mean(scores, axis=0)
            cells = (f"{error:.3f} / {ss:.3f}" for error, ss in means[:4].reshape(2, 2))
            row(size, density, runs, noise, len(scores), *cells, f"{means[4]:.2f}")


def pure_noise():
    row = table(
        "concepts", "series x rows", f"runs of 20 with no confidence of {CONFIDENT} or more"
    )
    for size, runs, rows in (5, 1, 30), (10, 5, 21), (30, 10, 10):
        series = np.random.default_rng(size).random((20, runs, rows, size))
        clean = sum(learn_map(each).confidence.max() < CONFIDENT for each in series)
        row(size, f"{runs} x {rows}", clean)


def autoregressive(slopes, rows, seed):
    random = np.random.default_rng(seed)
    return 50 + 5 * lfilter([1], [1, *-np.array(slopes)], random.normal(size=rows + 500))[500:]


def long_memory():
    """Each is scored on its last fifth, against the autoregression that does best right there."""
    fractional = np.cumprod([0.45, *((lag - 1.45) / lag for lag in range(2, 200))])
    kinds = {
        "fractional noise, d = 0.45": fractional,
        "a cycle like the sunspots'": [1.15, -0.38, -0.17, 0.14, -0.1, 0.02, 0.04, -0.08, 0.25],
        "a season of 12": [0.3, *[0] * 10, 0.6],
    }
    row = table("series", "order 1", "`order=12`", "the same, worst of five")
    for name, slopes in kinds.items():
        ratios = []
        for seed in range(100, 105):
            values = autoregressive(slopes, 600, seed)
            best = min(least_squares_error(values, order) for order in range(1, 13))
            maps = (learn_map(pd.DataFrame({"x": values}), order=order) for order in (1, 12))
            ratios.append([each.held_out.by_concept["x"] / best for each in maps])
        row(
            name, *(f"{each:.3f}" for each in (*np.mean(ratios, axis=0), np.max(ratios, axis=0)[1]))
        )


def least_squares_error(values, order):
    """The mean absolute error, one step ahead on the last fifth, of a fit to the rest."""
    windows = np.lib.stride_tricks.sliding_window_view(values, order + 1)
    design, held = np.c_[np.ones(len(windows)), windows[:, :-1]], len(values) // 5
    slopes = np.linalg.lstsq(design[:-held], windows[:-held, -1])[0]
    return np.abs(design[-held:] @ slopes - windows[-held:, -1]).mean()


def total_weights(learned):
    """The size of each edge, summed over its lags."""
    size = len(learned.measured)
    return np.abs(learned.weights[:, :size]).reshape(-1, size, size).sum(axis=0)


def dyngenie3(runs):
    """Rank each gene's regulators by their importance to a forest that predicts its production."""
    before, after = (part.reshape(-1, runs.shape[2]) for part in (runs[:, :-1], runs[:, 1:]))
    fall = np.log(np.maximum(runs.max(axis=1), 1e-6) / np.maximum(runs.min(axis=1), 1e-6))
    decay = (fall / np.abs(runs.argmax(axis=1) - runs.argmin(axis=1))).max(axis=0)
    forest = RandomForestRegressor(100, max_features="sqrt", random_state=0)
    production = after - before + decay * before
    scores = np.transpose([forest.fit(before, gene).feature_importances_ for gene in production.T])
    np.fill_diagonal(scores, 0)
    return scores / scores.sum(axis=0)


def dream(data):
    row = table("genes", "method", "AUROC", "average precision", "dynGENIE3's time / this")
    for size in (10, 100):
        results = {"direct": [], "direct, order=3": [], "dynGENIE3, reimplemented": []}
        for network in (1, 2):
            path = data / f"series/insilico_size{size}_{network}_timeseries.tsv"
            gold = data / f"series/DREAM4_GoldStandard_InSilico_Size{size}_{network}.tsv"
            edges = pd.read_csv(gold, sep="\t", names=["source", "target", "real"])
            at = tuple(edges[end].str[1:].astype(int) - 1 for end in ("source", "target"))
            runs = pd.read_csv(path, sep="\t").to_numpy()[:, 1:].reshape(-1, 21, size)
            fits = (
                timed(lambda file: learn_map(file).weights, path),
                timed(lambda file: total_weights(learn_map(file, order=3)), path),
                timed(dyngenie3, runs),
            )
            for found, (seconds, weights) in zip(results.values(), fits, strict=True):
                ranked = edges.real, np.abs(weights[at])
                found.append((roc_auc_score(*ranked), average_precision_score(*ranked), seconds))
        means = np.mean(list(results.values()), axis=1)
        for name, (auroc, precision, seconds) in zip(results, means, strict=True):
            row(size, name, f"{auroc:.3f}", f"{precision:.3f}", f"{means[-1, 2] / seconds:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=int, default=1000, help="the most concepts to try")
    parser.add_argument("--dense", action="store_true", help="add 1,000 concepts at density 0.2")
    arguments = parser.parse_args()
    logging.getLogger("mrfcm").setLevel(logging.ERROR)
    folder = Path(os.environ["MRFCM_DATA"])
    learn_map(usual_problem(5, 0.4, 10, 0.1, 0)[0])  # compiles
    hebbian(folder)
    chosen = PROBLEMS + [(1000, 0.2, 1500)] * arguments.dense
    synthetic([problem for problem in chosen if problem[0] <= arguments.largest])
    pure_noise()
    long_memory()
    dream(folder)
