"""Which measures are worth trying, judged from the training bags alone and without the label."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.fields import DAY, counted_fields, list_fields, near_fields
from mrfcm.dimensions.measures import Aggregate, Facet, Family
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Field
from mrfcm.tables.encoded import Categories

MOST_LEVELS = 4_000
RANGES = 5
FEWEST_ROWS = 3
# Where a field is joined with another, or fades with time, it is split more coarsely.
JOINED_LEVELS = 24
JOINED_RANGES = 3
MOST_JOINS = 60
MOST_CELLS = 48


def propose(pooler: Pooler, fields: Sequence[Field] | None = None) -> list[Family]:
    bags = pooler.bags
    graph, dimension = bags.graph, bags.dimension
    fields = list_fields(graph, dimension)
    single = dimension.single
    counted = []
    if dimension.descent:
        counted = counted_fields(graph, dimension, ())
        for step in graph.steps_up(dimension.table):
            if step.parent == dimension.steps[-1].parent and not step.undoes(dimension.steps[-1]):
                counted += counted_fields(graph, dimension, (step,))
    fields = fields + counted
    fine = {f: facet for f in fields if (facet := _facet(pooler, f, MOST_LEVELS, RANGES))}
    numeric = [f for f in fields if not isinstance(pooler.read(f), Categories)]
    families = [Family(("count",), (0,))] if dimension.steps else []
    if single:
        families += (Family(("mean",), (0,), field=f) for f in numeric)
        families += (
            _tally(pooler, (fine[f],), ("share",), MOST_LEVELS) for f in fine if f not in numeric
        )
        return [f for f in families if len(f)]
    for f in numeric:
        aggregates = ("mean", "lowest", "highest", "spread", "filled") + (
            () if f.part else ("sum",)
        )
        families.append(Family(aggregates, (0,) * len(aggregates), field=f))
    for f, facet in fine.items():
        if f.part != "age":
            families.append(_tally(pooler, (facet,), ("count", "share"), MOST_LEVELS))
        if facet.levels:
            families.append(Family(("distinct",), (0,), field=f))
    coarse = {
        f: facet
        for f in fine
        if f.part != "age" and (facet := _facet(pooler, f, JOINED_LEVELS, JOINED_RANGES))
    }
    for h in _half_lives(pooler):
        if h:
            families.append(Family(("count",), (0,), half_life=h))
        for f in numeric:
            if not f.part:
                aggregates = ("mean", "sum") if h else ("mean",)
                families.append(Family(aggregates, (0,) * len(aggregates), field=f, half_life=h))
        for f, facet in coarse.items():
            if facet.levels:
                families.append(_tally(pooler, (facet,), ("share",), 12, half_life=h))
    near = near_fields(graph, dimension)
    if near:
        near += counted_fields(graph, dimension, near[0].via)
    near_facets = [
        facet
        for f in near
        if f.part != "age" and (facet := _facet(pooler, f, JOINED_LEVELS, JOINED_RANGES))
    ]
    own = list(coarse.values())
    joins = [*combinations(own, 2), *product(near_facets, own)]
    for a in near_facets:
        for b in own:
            if b.field.via and (b.field.column, b.field.counted) == (
                a.field.column,
                a.field.counted,
            ):
                joins += ((a, c, b) for c in own if not c.field.via)
    joins.sort(key=lambda j: sum(len(f.field.via) + (not f.levels) for f in j))
    for join in joins[:MOST_JOINS]:
        families.append(_tally(pooler, join, ("count", "share"), MOST_CELLS))
    plain = [f for f in numeric if not f.part]
    conds = [(a, f) for a in own if a.levels for f in plain]
    conds.sort(key=lambda j: len(j[0].field.via) + len(j[1].via))
    for a, f in conds[: MOST_JOINS // 3]:
        families.append(_tally(pooler, (a,), ("mean", "sum", "lowest", "highest"), 8, field=f))
    prods = sorted(combinations(plain, 2), key=lambda j: len(j[0].via) + len(j[1].via))
    for a, b in prods[: MOST_JOINS // 6]:
        families.append(Family(("sum", "mean"), (0, 0), field=a, times=b))
    return [f for f in families if len(f)]


def _seen(pooler, fields):
    timeline = pooler.timeline(fields)
    if timeline.order is None:
        return pooler.bags.seen
    seen = np.empty(len(timeline.order), bool)
    seen[timeline.order] = timeline.slices.coverage(len(seen)) > 0
    return seen


def _facet(pooler: Pooler, field: Field, levels: int, ranges: int) -> Facet | None:
    column, seen = pooler.read(field), _seen(pooler, [field])
    if isinstance(column, Categories):
        counts = np.bincount(column.codes[seen] + 1, minlength=len(column.labels) + 1)[1:]
        common = np.argsort(-counts, kind="stable")[: min(levels, np.count_nonzero(counts))]
        return Facet(field, tuple(column.labels[i] for i in common)) if len(common) > 1 else None
    values = np.sort(column.values[seen])
    values = values[: len(values) - np.isnan(values).sum()]
    if not len(values) or values[0] == values[-1]:
        return None
    distinct = values[:-1][values[:-1] < values[1:]]
    if len(distinct) > ranges + 2:
        distinct = np.unique(values[(np.arange(1, ranges) * len(values)) // ranges])
        distinct = distinct[distinct < values[-1]]
    return Facet(field, edges=tuple(distinct.tolist())) if len(distinct) else None


def _tally(pooler, facets, aggregates, most, field=None, half_life=None) -> Family:
    cells = pooler.cells(facets)[_seen(pooler, [f.field for f in facets])]
    widths = [f.width for f in facets]
    counts = np.bincount(cells + 1, minlength=int(np.prod(widths)) + 1)[1:].reshape(widths)
    for axis, facet in enumerate(facets):
        if facet.levels:
            np.moveaxis(counts, axis, 0)[-1] = 0
    counts = counts.ravel()
    fewest = FEWEST_ROWS if pooler.bags.dimension.descent or not pooler.bags.dimension.steps else 1
    common = np.argsort(-counts, kind="stable")[: min(most, int((counts >= fewest).sum()))].tolist()
    return Family(
        tuple(aggregates) * len(common),
        tuple(c for c in common for _ in aggregates),
        tuple(facets),
        field,
        None,
        half_life,
    )


def _half_lives(pooler: Pooler) -> list[float]:
    slices, cutoffs = pooler.bags.slices, pooler.bags.cutoffs
    if slices.times is None:
        return []
    full = slices.sizes > 0
    oldest = np.median(cutoffs[full] - slices.times[slices.firsts[full]]) / DAY
    if not np.isfinite(oldest):
        return [0.0]
    return [0.0, *(float(f"{oldest / k:.1g}") for k in (16, 4))]
