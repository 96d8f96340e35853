"""Fitting and predicting on copies of Mutagenesis, beside getML and featuretools.

Keys are text, and encoding them counts on both sides.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from benchmarks.speed.bench import Bench, Data
from benchmarks.speed.cost import Cost
from benchmarks.speed.peers import EVERY_JOIN, FEATURETOOLS, FIT_ONLY, GETML, Peer
from benchmarks.speed.rows import Row, at_least, at_most, named


def rows(bench: Bench) -> Iterator[Row]:
    yield from _hundred_copies(bench, bench.generated("mutagenesis", 0.1, "csv"))
    yield from _thousand_copies(bench, bench.generated("mutagenesis", 1, "csv"))


def _hundred_copies(bench: Bench, data: Data) -> Iterator[Row]:
    fit, getml = bench.call("fit", data), _peer(bench, GETML, data, predict=True)
    yield _beside(bench, "fit", data, fit, GETML, getml.get("fit"), 15)
    for work, call, target in (
        ("predict in bulk", "predict", 40),
        ("predict one entity", "predict_one", 20),
    ):
        yield _beside(bench, work, data, bench.call(call, data), GETML, getml.get(call), target)
    if theirs := _peer(bench, FEATURETOOLS, data):
        yield _beside(bench, "fit", data, fit, FEATURETOOLS, theirs["fit"], 50)
    # The copies of a molecule fall in different folds, so its score would flatter.
    evaluation = replace(bench.call("evaluate", data), score="")
    outcome = at_most(bench.ratio(evaluation, fit), 6)
    yield Row("evaluate, 10 folds", data.title, evaluation, named("one fit", fit), outcome)


def _thousand_copies(bench: Bench, data: Data) -> Iterator[Row]:
    fit, getml = bench.call("fit", data), _peer(bench, GETML, data).get("fit")
    yield _beside(bench, "fit", data, fit, GETML, getml, 20)
    if getml is not None and not getml.failure and fit.is_whole:
        ratio = getml.megabytes / fit.megabytes
        outcome = at_least(ratio, 5, "times less memory", not getml.finished)
        yield Row("fit, peak memory", data.title, fit, named(GETML.title, getml), outcome)


def _peer(bench: Bench, peer: Peer, data: Data, predict: bool = False) -> dict[str, Cost]:
    if bench.peers is None:
        return {}
    limit = bench.peer_limit
    costs = bench.peers.measure(peer, data.folder, limit, FIT_ONLY, EVERY_JOIN, predict=predict)
    keys = bench.call("encode_keys", data)
    return costs | {
        work: replace(cost, wall=cost.wall + keys.wall, cpu=cost.cpu + keys.cpu)
        for work in ("fit", "predict")
        if not (cost := costs[work]).failure
    }


def _beside(
    bench: Bench, work: str, data: Data, ours: Cost, peer: Peer, theirs: Cost | None, target: float
) -> Row:
    if theirs is None:
        return Row(work, data.title, ours)
    outcome = at_least(bench.ratio(theirs, ours), target, is_bound=not theirs.finished)
    return Row(work, data.title, ours, named(peer.title, theirs), outcome)
