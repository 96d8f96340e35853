"""Which measures are worth trying, judged from the training bags alone and without the label."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from mrfcm.dimensions.fields import DAY, counted_fields, list_fields, near_fields
from mrfcm.dimensions.measures import Aggregate, Facet, Family
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Field, depth_of
from mrfcm.dimensions.vocabulary import Vocabulary

MOST_LEVELS = 4_000
RANGES = 5
# Where a field is joined with another, or fades with time, it is split more coarsely.
JOINED_LEVELS = 24
JOINED_RANGES = 3
FADING_LEVELS = 12
MOST_JOINED_CELLS = 48
MOST_CONDITIONS = 8
# How many families of each kind of join one dimension gets, those on its nearest fields first.
MOST_TALLIES = 40
MOST_CONDITIONED = 20
MOST_PRODUCTS = 10
# Past this depth a dimension gets plain measures only.
DEPTH_OF_JOINS = 2
# Half-lives, as shares of the time that a typical bag spans.
HALF_LIVES = (1 / 16, 1 / 4)

TALLIES: tuple[Aggregate, ...] = ("count", "share")
JT = TALLIES
CA = ("mean", "sum", "lowest", "highest")


def propose(pooler: Pooler) -> list[Family]:
    """Plain measures come first, so that they win over a join that says the same."""
    graph, dimension = pooler.bags.graph, pooler.bags.dimension
    vocabulary = Vocabulary(pooler)
    fields = list_fields(graph, dimension)
    families = [Family(("count",), (0,))] if dimension.steps else []
    if dimension.single:
        families += _of_one_row(vocabulary, fields)
    elif depth_of(dimension.steps) > DEPTH_OF_JOINS:
        families += _plain(vocabulary, fields)
    else:
        fields += counted_fields(graph, dimension)
        families += _plain(vocabulary, fields)
        families += _fading(vocabulary, fields)
        families += _joined(vocabulary, fields, near_fields(graph, dimension))
    return [family for family in families if len(family)]


def _of_one_row(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    for field in fields:
        if vocabulary.is_numeric(field):
            yield _summary(field, ("mean",))
        elif facet := vocabulary.facet(field, MOST_LEVELS, RANGES):
            # Of two categories, one says it all.
            most = 1 if len(facet.levels) == 2 else MOST_LEVELS
            yield _by_cell(vocabulary, (facet,), ("share",), most)


def _plain(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    for field in fields:
        if vocabulary.is_numeric(field):
            total: tuple[Aggregate, ...] = () if field.part else ("sum",)
            yield _summary(field, ("mean", "lowest", "highest", *total, "spread", "filled"))
    for facet in vocabulary.facets(fields, MOST_LEVELS, RANGES):
        yield _by_cell(vocabulary, (facet,), TALLIES, MOST_LEVELS)
        if facet.levels:
            yield _summary(facet.field, ("distinct",))


def _fading(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    for half_life in _half_lives(vocabulary.pooler):
        if half_life:
            yield Family(("count",), (0,), half_life=half_life)
        for field in fields:
            if vocabulary.is_numeric(field) and not field.part:
                yield _summary(field, ("mean", "sum") if half_life else ("mean",), half_life)
        for facet in vocabulary.facets(fields, JOINED_LEVELS, JOINED_RANGES):
            if facet.levels:
                yield _by_cell(vocabulary, (facet,), ("share",), FADING_LEVELS, None, half_life)


def _joined(
    vocabulary: Vocabulary, fields: Sequence[Field], near: Sequence[Field]
) -> Iterator[Family]:
    """Measures of two fields of a row, or of a row and its neighbours."""
    facets = vocabulary.facets(fields, JOINED_LEVELS, JOINED_RANGES)
    behind = vocabulary.facets(near, JOINED_LEVELS, JOINED_RANGES)
    tallies: list[tuple[Facet, ...]] = [*combinations(facets, 2), *product(behind, facets)]
    for start, end in product(behind, facets):
        alike = (start.field.column, start.field.counted) == (end.field.column, end.field.counted)
        if alike and end.field.via:
            tallies += ((start, link, end) for link in facets if not link.field.via)
    tallies.sort(key=lambda join: sum(len(each.field.via) + bool(each.edges) for each in join))
    for join in tallies[:MOST_TALLIES]:
        yield _by_cell(vocabulary, join, JT, MOST_JOINED_CELLS)

    numeric = [facet.field for facet in facets if facet.edges and not facet.field.part]
    conditioned = list(product((facet for facet in facets if facet.levels), numeric))
    conditioned.sort(key=lambda join: len(join[0].field.via) + len(join[1].via))
    for facet, field in conditioned[:MOST_CONDITIONED]:
        yield _by_cell(vocabulary, (facet,), CA, MOST_CONDITIONS, field)

    products = sorted(combinations(numeric, 2), key=lambda two: len(two[0].via) + len(two[1].via))
    for field, times in products[:MOST_PRODUCTS]:
        yield Family(("sum", "mean"), (0, 0), field=field, times=times)


def _summary(
    field: Field, aggregates: tuple[Aggregate, ...], half_life: float | None = None
) -> Family:
    return Family(aggregates, (0,) * len(aggregates), field=field, half_life=half_life)


def _by_cell(
    vocabulary: Vocabulary,
    facets: tuple[Facet, ...],
    aggregates: tuple[Aggregate, ...],
    most: int,
    field: Field | None = None,
    half_life: float | None = None,
) -> Family:
    common = vocabulary.common_cells(facets, most)
    cells = tuple(cell for cell in common for _ in aggregates)
    return Family(aggregates * len(common), cells, facets, field, half_life=half_life)


def _half_lives(pooler: Pooler) -> list[float]:
    """In days, rounded to one digit. Zero stands for the latest rows alone."""
    slices, cutoffs = pooler.bags.slices, pooler.bags.cutoffs
    filled = slices.sizes > 0
    if slices.times is None or cutoffs is None or not filled.any():
        return []
    span = np.median(cutoffs[filled] - slices.times[slices.firsts[filled]]) / DAY
    return [0.0, *(float(f"{span * share:.1g}") for share in HALF_LIVES if np.isfinite(span))]
