"""Every shape at a tenth of its size and whole, then on two cores."""

from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.rows import Outcome, Row, at_least, at_most, both, named


def rows(bench: Bench) -> Iterator[Row]:
    for shape in bench.shapes:
        tenth, whole = bench.generated(shape, 0.1), bench.generated(shape, 1)
        small, large = bench.call("holdout", tenth), bench.call("holdout", whole)
        growth = bench.ratio(large, small)
        memory = None if growth is None else large.megabytes / small.megabytes
        outcome = both(at_most(growth, 12), at_most(memory, 12, "times the memory"))
        yield Row("fit, ten times the rows", whole.title, large, named("a tenth", small), outcome)
        if large.failure:
            continue
        two = bench.call("holdout", whole, threads=2)
        if two.failure:
            yield Row("fit, two cores", whole.title, two)
            continue
        is_same = two.digest == large.digest
        same = Outcome("the same result" if is_same else "another result", "the same", is_same)
        outcome = both(at_least(large.wall / two.wall, 1.6), same)
        yield Row("fit, two cores", whole.title, two, "one core", outcome)
