"""Every shape at a tenth of its size beside the fastest peer, with both held-out scores."""

from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.peers import HOLDOUT
from benchmarks.speed.race import fastest_peer
from benchmarks.speed.rows import Row, at_least, named


def rows(bench: Bench) -> Iterator[Row]:
    for shape in bench.shapes if bench.peers else ():
        data = bench.generated(shape, 0.1, "csv")
        ours = bench.call("holdout", data)
        name, best = fastest_peer(bench, data, bench.peer_limit, HOLDOUT)
        outcome = at_least(bench.ratio(best, ours), 10, is_bound=not best.finished)
        yield Row("fit", data.title, ours, named(name, best), outcome)
