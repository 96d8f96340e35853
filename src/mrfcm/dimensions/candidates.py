"""Which measures are worth trying, judged from the training bags alone and without the label."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np
from msgspec import structs

from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.fields import (
    CALENDAR,
    DAY,
    counted_fields,
    date_fields,
    list_fields,
    near_fields,
)
from mrfcm.dimensions.graph import UNDATED
from mrfcm.dimensions.history import against_the_usual, half_lives, of_results, over_time
from mrfcm.dimensions.measures import Facet, Family
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Field, depth_of
from mrfcm.dimensions.vocabulary import Vocabulary
from mrfcm.parallel import in_threads

MAX_LEVELS = 4_000
FEW_LEVELS = 100
# Where a field is joined with another, or fades with time, it keeps fewer categories.
JOINED_LEVELS = 24
DECAYED_LEVELS = 12
MAX_JOINED_CELLS = 48
MAX_CONDITIONS = 8
# How many families of each kind of join one dimension gets, those on its nearest fields first.
MAX_TALLIES = 40
MAX_CONDITIONED = 20
MAX_PRODUCTS = 10
MAX_JOINED_NUMBERS = 40
# Past this depth a dimension gets plain measures only.
DEPTH_OF_JOINS = 2
ENTITIES_OF_A_HUB = 100
MAX_RATIOS = 15
# The cut-offs must span a year to tell a trend from a season, and two to tell a season from a date.
MIN_DAYS = {"days": 365, "month": 2 * 365}

TALLIES: tuple[str, ...] = ("count", "share")
LEVELS: tuple[str, ...] = ("mean", "lowest", "highest")


def propose(pooler: Pooler) -> list[Family]:
    """Plain measures come first, so that they win over a join that says the same."""
    graph, dimension = pooler.bags.graph, pooler.bags.dimension
    vocabulary = Vocabulary(pooler)
    fields = list_fields(graph, dimension)
    families = [Family(("count",), (0,))] if dimension.steps else []
    if dimension.single:
        families += _of_one_row(vocabulary, fields + date_fields(graph, dimension))
        families += (_summary(field, ("mean",)) for field in _ratios(vocabulary, fields))
    elif dimension.is_peer_group or dimension.match:
        fields = [field for field in fields + date_fields(graph, dimension) if not field.via]
        families += of_results(vocabulary, fields)
        families += against_the_usual(vocabulary, fields)
        if dimension.table != graph.target.name:
            families += over_time(vocabulary, fields)
    elif depth_of(dimension.steps) > DEPTH_OF_JOINS:
        families += _plain(vocabulary, fields)
    else:
        fields += counted_fields(graph, dimension)
        families += _plain(vocabulary, fields + _dates_of_bags(pooler.bags))
        families += over_time(vocabulary, fields)
        families += _decayed(vocabulary, fields)
        families += of_results(vocabulary, fields + date_fields(graph, dimension))
        families += against_the_usual(vocabulary, fields + date_fields(graph, dimension))
        if not graph.is_one_way(dimension.steps[-1]):
            families += _joined(vocabulary, fields, near_fields(graph, dimension))
    exact = {field for field in fields if vocabulary.needs_precision(field)}
    return [
        structs.replace(family, precise=True) if exact & {family.field, family.times} else family
        for family in families
        if len(family)
    ]


def _dates_of_bags(bags: Bags) -> list[Field]:
    """A hub's rows run round the clock, so their calendar would only tell the entity's own."""
    is_hub = len(bags.anchors) > ENTITIES_OF_A_HUB * (len(bags.starts) - 1)
    found = date_fields(bags.graph, bags.dimension)
    return [field for field in found if not (is_hub and field.part in CALENDAR)]


def _of_one_row(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    levels, told = _levels_each(vocabulary, fields), _calendar_told(vocabulary.pooler)
    for field in fields:
        if not told.get(field.part, True):
            continue
        if vocabulary.is_numeric(field):
            yield _summary(field, ("mean",))
        elif facet := vocabulary.facet(field, levels):
            # Of two categories, one says it all.
            most = 1 if facet.is_pair else MAX_LEVELS
            yield _by_cell(vocabulary, (facet,), ("share",), most)


def _ratios(vocabulary: Vocabulary, fields: Sequence[Field]) -> list[Field]:
    """Each pair of a row's amounts, unless they are so many that the choice would be arbitrary."""
    own = (f for f in fields if not f.part and vocabulary.is_numeric(f) and vocabulary.adds_up(f))
    amounts = [f for f in own if (facet := vocabulary.facet(f, 0)) and facet.edges[0] > 0]
    pairs = list(combinations(amounts, 2))
    return [Field(a.column, over=b.column) for a, b in pairs if len(pairs) <= MAX_RATIOS]


def _plain(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    if vocabulary.pooler.is_long:  # The vocabulary keeps what it has read.
        in_threads(lambda field: vocabulary.facets([field], 0), fields)
    for field in fields:
        if vocabulary.is_numeric(field):
            yield _summary(field, (*LEVELS, *_total(vocabulary, field), "spread", "filled"))
    for facet in vocabulary.facets(fields, _levels_each(vocabulary, fields)):
        yield _by_cell(vocabulary, (facet,), TALLIES, MAX_LEVELS)
        if facet.levels:
            yield _summary(facet.field, ("distinct",))


def _decayed(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    for half_life in half_lives(vocabulary.pooler):
        if half_life:
            yield Family(("count",), (0,), half_life=half_life)
        for field in fields:
            if vocabulary.is_numeric(field) and not field.part:
                yield _summary(
                    field, ("mean", *(_total(vocabulary, field) if half_life else ())), half_life
                )
        for facet in vocabulary.facets(fields, JOINED_LEVELS):
            if facet.levels:
                yield _by_cell(vocabulary, (facet,), ("share",), DECAYED_LEVELS, None, half_life)


def _joined(
    vocabulary: Vocabulary, fields: Sequence[Field], near: Sequence[Field]
) -> Iterator[Family]:
    """Measures of two fields of a row, or of a row and its neighbours."""
    facets = vocabulary.facets(fields, JOINED_LEVELS)
    # Among very many numbers, the few pairs that there is room for would be arbitrary ones.
    if sum(bool(facet.edges) for facet in facets) > MAX_JOINED_NUMBERS:
        facets = [facet for facet in facets if facet.levels]
    behind = vocabulary.facets(near, JOINED_LEVELS)
    tallies: list[tuple[Facet, ...]] = [*combinations(facets, 2), *product(behind, facets)]
    for start, end in product(behind, facets):
        alike = (start.field.column, start.field.counted) == (end.field.column, end.field.counted)
        if alike and end.field.via:
            tallies += ((start, link, end) for link in facets if not link.field.via)
    tallies.sort(key=lambda join: sum(len(each.field.via) + bool(each.edges) for each in join))
    for join in tallies[:MAX_TALLIES]:
        yield _by_cell(vocabulary, join, TALLIES, MAX_JOINED_CELLS)

    numeric = [facet.field for facet in facets if facet.edges and not facet.field.part]
    conditioned = list(product((facet for facet in facets if facet.levels), numeric))
    conditioned.sort(key=lambda join: len(join[0].field.via) + len(join[1].via))
    for facet, field in conditioned[:MAX_CONDITIONED]:
        yield _by_cell(
            vocabulary, (facet,), (*LEVELS, *_total(vocabulary, field)), MAX_CONDITIONS, field
        )

    products = sorted(
        combinations(filter(vocabulary.adds_up, numeric), 2),
        key=lambda two: len(two[0].via) + len(two[1].via),
    )
    for field, times in products[:MAX_PRODUCTS]:
        yield Family(("sum", "mean"), (0, 0), field=field, times=times)


def _levels_each(vocabulary: Vocabulary, fields: Sequence[Field]) -> int:
    """The columns with many categories share the dimension's allowance."""
    many = sum(
        len(facet.levels) > FEW_LEVELS for facet in vocabulary.facets(fields, FEW_LEVELS + 1)
    )
    return max(FEW_LEVELS, MAX_LEVELS // max(many, 1))


def _total(vocabulary: Vocabulary, field: Field) -> tuple[str, ...]:
    return ("sum",) if vocabulary.adds_up(field) else ()


def _summary(field: Field, aggregates: tuple[str, ...], half_life: float | None = None) -> Family:
    return Family(aggregates, (0,) * len(aggregates), field=field, half_life=half_life)


def _by_cell(
    vocabulary: Vocabulary,
    facets: tuple[Facet, ...],
    aggregates: tuple[str, ...],
    most: int,
    field: Field | None = None,
    half_life: float | None = None,
) -> Family:
    common = vocabulary.common_cells(facets, most)
    cells = tuple(cell for cell in common for _ in aggregates)
    return Family(aggregates * len(common), cells, facets, field, half_life=half_life)


def _calendar_told(pooler: Pooler) -> dict[str, bool]:
    """Whether the cut-offs are many and long enough for a part of a date to mean what it says."""
    cutoffs = pooler.bags.cutoffs
    days = np.unique([] if cutoffs is None else cutoffs[cutoffs > UNDATED] // DAY)
    if not len(days):
        return {}
    told = {part: bool(np.ptp(days) >= least) for part, least in MIN_DAYS.items()}
    return told | {"weekday": bool(len(days) > 2 * 7 and np.median(np.diff(days)) < 7)}
