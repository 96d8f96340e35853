"""The scored public sets: one fit beside the fastest peer, and ten folds beside one fit."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.speed.bench import Bench, Data
from benchmarks.speed.peers import FIT_ONLY
from benchmarks.speed.race import fastest_peer
from benchmarks.speed.rows import Row, at_least, at_most, named

SETS = (
    *("mutagenesis", "mutagenesis_regression", "financial", "f1_dnf", "f1_position"),
    *("biodegradability", "carcinogenesis", "bzr", "proteins", "genes"),
    *("mondial", "musk1", "cora", "chinook", "northwind"),
)


def rows(bench: Bench) -> Iterator[Row]:
    leads, folds = [], []
    for data in map(Data.public, bench.sets):
        fit = bench.call("fit", data)
        if bench.peers is None:
            yield Row("fit", data.title, fit)
        else:
            name, best = fastest_peer(bench, data, bench.peer_limit, FIT_ONLY)
            leads.append(bench.ratio(best, fit))
            outcome = at_least(leads[-1], 1 / 1.5, is_bound=not best.finished)
            yield Row("fit", data.title, fit, named(name, best), outcome)
        evaluation = bench.call("evaluate", data)
        folds.append(bench.ratio(evaluation, fit))
        yield Row("evaluate, 10 folds", data.title, evaluation, "one fit", at_most(folds[-1], 6))
    if known := list(filter(None, leads)):
        title = f"geometric mean of {len(known)} sets"
        yield Row(
            "fit", title, None, "the fastest peer on each", at_least(geometric_mean(known), 2)
        )
    if known := list(filter(None, folds)):
        title = f"geometric mean of {len(known)} sets"
        yield Row("evaluate, 10 folds", title, None, "one fit", at_most(geometric_mean(known), 6))
