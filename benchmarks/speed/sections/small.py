"""The scored public sets: one fit beside the fastest peer, and refits beside one fit."""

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
# Each call, its title, and how many fits it may take.
REFITS = ("evaluate", "evaluate, 10 folds", 6), ("report", "report with intervals", 10)


def rows(bench: Bench) -> Iterator[Row]:
    leads = []
    in_fits: dict[tuple[str, str, int], list[float | None]] = {each: [] for each in REFITS}
    for data in map(Data.public, bench.sets):
        fit = bench.call("fit", data)
        if bench.peers is None:
            yield Row("fit", data.title, fit)
        else:
            name, best = fastest_peer(bench, data, bench.peer_limit, FIT_ONLY)
            leads.append(bench.ratio(best, fit))
            outcome = at_least(leads[-1], 1, is_bound=not best.finished)
            yield Row("fit", data.title, fit, named(name, best), outcome)
        for (call, work, most), ratios in in_fits.items():
            cost = bench.call(call, data)
            ratios.append(bench.ratio(cost, fit))
            yield Row(work, data.title, cost, "one fit", at_most(ratios[-1], most))
    if known := list(filter(None, leads)):
        title = f"geometric mean of {len(known)} sets"
        yield Row(
            "fit", title, None, "the fastest peer on each", at_least(geometric_mean(known), 3)
        )
    for (_, work, most), ratios in in_fits.items():
        if known := list(filter(None, ratios)):
            title = f"geometric mean of {len(known)} sets"
            yield Row(work, title, None, "one fit", at_most(geometric_mean(known), most))
