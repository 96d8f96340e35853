"""How long explaining 100,000 entities takes beside predicting them, and how exact it is.

With --quality: how much of a model its flat maps keep, and which edges the bootstrap calls stable.
"""

import argparse
import logging
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.model.stability import bootstrap

CASES = [
    ("binary", False, "supervised"),
    ("binary", True, "supervised"),
    ("multiclass", False, "supervised"),
    ("regression", False, "supervised"),
    ("binary", False, "nhl-rcga"),
]
TRAINED_ON = 2_000
PLANTED = ("customers", "orders", "tickets")
SETS = ["mutagenesis", "financial", "northwind", "f1_dnf", "mondial", "genes", "cora"]


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The least wall time of some runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--quality", action="store_true")
    options = parser.parse_args()
    logging.disable()
    if options.quality:
        flat_maps()
        stable_edges()
    else:
        timings(options.entities, options.repeats)


def timings(entities: int, repeats: int) -> None:
    print("| target | dated | learner | predict (s) | explain (s) | ratio | largest error |")
    print("|---|---|---|---|---|---|---|")
    for task, timed, learner in CASES:
        model = mrfcm.fit(make_planted(TRAINED_ON, task, timed=timed).database, learner=learner)
        # Reading and indexing, which both share, are done before either is timed.
        db = model.open(make_planted(entities, task, timed=timed, seed=1).database)
        table = model.explain_all(db)
        total = table["base"] + table.filter(regex="^contribution_|^rest$").sum(axis=1)
        parts = table["base"] + table.filter(regex="^from_").sum(axis=1)
        scores = model.scores(db).max(axis=1)
        error = max(np.abs(each - scores).max() for each in (total, parts))
        predict, explain = (
            seconds(partial(work, db), repeats) for work in (model.predict, model.explain_all)
        )
        times = f"{predict:.2f} | {explain:.2f} | {explain / predict:.2f}"
        print(f"| {task} | {'yes' if timed else 'no'} | {learner} | {times} | {error:.0e} |")


def reproduced(model: mrfcm.Model, db: mrfcm.Database, flat: mrfcm.Map) -> float:
    """The share of the scores' variance that a flat map's weighted concepts give."""
    graph, scores = Graph.of(db), model.scores(db)
    states = np.zeros((len(scores), len(flat.concepts)))
    for low in model.levels.low:
        degrees = low.concept_values(
            low.pool(collect_bags(graph, low.dimension, np.arange(len(scores))))
        )
        for concept in np.argsort(low.spreads * np.linalg.norm(low.weights * low.gains, axis=1)):
            if (name := low.concept_name(concept)) in flat.concepts:
                states[:, flat.position(name)] = degrees[concept]
    summed = (states @ flat.weights * flat.gain)[:, -scores.shape[1] :]
    return float(1 - (scores - summed).var(axis=0).sum() / scores.var(axis=0).sum())


def flat_maps() -> None:
    print("| data | concepts in the model | variance reproduced |\n|---|---|---|")
    for name in SETS:
        db = mrfcm.Database.open(Path(os.environ["MRFCM_DATA"], "relational", name))
        model = mrfcm.fit(db)
        share = reproduced(model, db, model.to_map())
        print(f"| {name} | {len(model.concepts()):,} | {share:.0%} |")


def stable_edges() -> None:
    found: dict[bool, list[bool]] = {True: [], False: []}
    for noise, seed in product((0.5, 1e5), range(8)):
        db = make_planted(300, noise=noise, seed=seed).database
        for edge in bootstrap(mrfcm.fit(db), db, 20).stability.edges:
            if edge.target == "churned = yes":
                found[noise < 1 and edge.source in PLANTED].append(edge.stable)
    print("\n| edges into the target | in the models | called stable |\n|---|---|---|")
    for real, stable in found.items():
        print(f"| {'planted' if real else 'noise'} | {len(stable)} | {sum(stable)} |")


if __name__ == "__main__":
    main()
