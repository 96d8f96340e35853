"""Many families of measures pooled at once, with a row for each entity and measure.

A bag's row is listed once for each family, under its cell, and the cells are totalled like anchors.
A table of constants says which aggregate of which cell each measure is. A cell that a bag lacks
gives no row, since its measures have the values of `baselines`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions import aggregates
from mrfcm.dimensions.aggregates import AGGREGATES
from mrfcm.dimensions.measures import Facet, Family
from mrfcm.sql.bags import Bags, ManyRows, OfManyRows, OfOneRow, Statistics
from mrfcm.sql.steps import Select, all_of, cases, number, ratio, when
from mrfcm.sql.totals import Reading, Totals

MIN_STACKED = 12  # Fewer measures are shorter as columns.
Stack = dict[int, Family]  # by the place of each one's first measure


def stacks_of(bags: Bags, families: Sequence[Family]) -> list[Stack]:
    """Families that read the same rows in the same way. The others are in no stack."""
    alike: dict[object, Stack] = defaultdict(dict)
    for first, family in zip(accumulate(map(len, families), initial=0), families, strict=False):
        if _can_stack(bags, family):
            statistics = bags.statistics(family, family.measure(0))
            reading = statistics.reading if isinstance(statistics, OfManyRows) else None
            alike[reading, bool(family.field), statistics.is_age][first] = family
    return [each for each in alike.values() if sum(map(len, each.values())) >= MIN_STACKED]


def _can_stack(bags: Bags, family: Family) -> bool:
    used = [AGGREGATES[name] for name in set(family.aggregates)]
    reads_whole_bag = any("{filled}" in each.sql or "{days}" in each.sql for each in used)
    return (
        bool(family.fields and used)
        and not (family.contrast or family.takes_categories)
        and (not reads_whole_bag or (isinstance(bags, ManyRows) and not family.facets))
        and (family.half_life is None or all(each.decays for each in used))
    )


def baselines(families: Sequence[Family]) -> Floats:
    """Each measure of a bag that has rows, but none in its cell."""
    absent = aggregates.Statistics(0.0, 0.0, 0.0, 1.0, np.nan, np.nan, np.nan, np.nan)
    return np.array([AGGREGATES[a].formula(absent) for each in families for a in each.aggregates])


def stacked(bags: Bags, words: str, stack: Stack) -> str:
    """A step with `entity`, `measure_id` and `pooled_value`, or NULL for a cell of no measure.

    A bag with none of a family's rows asks for minus its number, and so gets all its measures.
    """
    query, families = bags.tables.query, list(stack.values())
    used = {name: (each, m) for each in families for m, name in enumerate(each.aggregates)}
    starts = [*accumulate((len(each.layout[0]) for each in families[:-1]), initial=0)]
    table = [
        (first + m, at + 1, starts[at] + cell, [*used].index(name))
        for at, (first, family) in enumerate(stack.items())
        for m, (cell, name) in enumerate(zip(family.cells, family.aggregates, strict=True))
    ]
    constants = query.constants("measure_id family_id cell_id aggregate_id", table)
    about = "Aggregates: " + ", ".join(f"{at} is {name}" for at, name in enumerate(used))
    measures = query.add(words, "catalog", constants, about)
    numbers = query.constants("family_id first_cell", list(enumerate(starts, 1)))
    crossed = f" CROSS JOIN ({numbers}) AS f"
    listed = _listed(bags, words, families, crossed)
    bags.start()
    found: dict[str, Statistics]
    if isinstance(bags, ManyRows):
        asked = f"SELECT e.*, family_id FROM {bags.entities} AS e{crossed}"
        bags.select.source = f"{query.add(words, 'families', asked)} AS e"
        reading = OfManyRows(bags, families[0], families[0].measure(0)).reading
        cells = _Cells.joined(bags, words, listed, measures, reading)
        found = {name: _OfCell(bags, f, f.measure(m), cells=cells) for name, (f, m) in used.items()}
        cell = f"{cells.alias}.cell_id"
    else:
        bags.select.source = f"{listed} AS e"
        found = {name: _OfOwnCell(bags, f, f.measure(m)) for name, (f, m) in used.items()}
        cell = "e.cell_id"
    keyed = (
        "(SELECT measure_id, aggregate_id, CASE is_empty WHEN 0 THEN cell_id ELSE -family_id END "
        f"AS cell_id FROM {measures} CROSS JOIN (SELECT 0 AS is_empty UNION ALL SELECT 1) AS sides)"
    )
    # Before an inner join, some engines would cross the entities with all the measures.
    m = bags.select.join(keyed, lambda m: f"{m}.cell_id = COALESCE({cell}, -e.family_id)")
    formulas = (AGGREGATES[name].sql.format_map(each) for name, each in found.items())
    value = cases(f"{m}.aggregate_id", dict(enumerate(formulas)))
    bags.select.fixed += [f"{m}.measure_id", f"CAST({value} AS DOUBLE) AS pooled_value"]
    return query.add(words, "pooled", bags.select)


def _listed(bags: Bags, words: str, families: Sequence[Family], crossed: str) -> str:
    """Each row once for each family. Its `cell_id` is NULL unless it has every field."""
    query, kept = bags.tables.query, ["entity"]
    if isinstance(bags, ManyRows):
        time = bags.reading(families[0].fields).time
        kept = [*bags.anchors, *filter(None, [time])]
    elif bags.tables.schema.has_cutoffs:
        kept.append("cutoff")
    parts = Select(f"{bags.rows} AS e", [f"e.{name}" for name in kept])
    used: dict[Facet, set[int]] = defaultdict(set)
    for each in (family for family in families if family.facets):
        places = np.unravel_index(each.cells, [facet.width for facet in each.facets])
        for facet, own in zip(each.facets, places, strict=True):
            used[facet].update(own.tolist())
    part = {f: parts.column(_part(bags, parts, f, used[f]), f.field.column, "part") for f in used}
    cells: dict[int, str] = {}
    values: dict[int, str] = {}
    for at, family in enumerate(families, 1):
        cell = ""
        for facet in family.facets:
            cell = f"({cell} * {facet.width} + {part[facet]})" if cell else part[facet]
        factors = [
            parts.column(bags.field(field), field.column, "factor")
            for field in filter(None, [family.field, family.times])
        ]
        cells[at] = when(all_of(f"{each} IS NOT NULL" for each in factors), cell or "0")
        values |= {at: " * ".join(factors)} if factors else {}
    step = query.add(words, "parts", parts, "Each row's category or range, by its number")
    value = f", {cases('family_id', values)} AS row_value" if values else ""
    return query.add(
        words,
        "listed",
        f"SELECT {', '.join(kept)}, family_id, first_cell + {cases('family_id', cells)} "
        f"AS cell_id{value} FROM {step}{crossed}",
    )


def _part(bags: Bags, select: Select, facet: Facet, used: set[int]) -> str:
    if not facet.levels:
        value, edges = bags.field(facet.field), list(map(number, facet.edges))
        ranges = " ".join(f"WHEN {value} <= {edge} THEN {at}" for at, edge in enumerate(edges))
        return f"CASE {ranges} WHEN {value} IS NOT NULL THEN {len(edges)} END"
    parts = {level: at for level, at in facet.parts.items() if facet.is_pair or at in used}
    value = bags.field(facet.field, list(parts))
    part = bags.tables.query.looked_up(select, value, parts)
    rest = when(f"{value} IS NOT NULL", str(len(facet.levels)))
    return part if facet.is_pair else f"COALESCE({part}, {rest})"


@dataclass(frozen=True)
class _Cells:
    """The totals of each cell, and those of its whole family, with their aliases."""

    totals: Totals
    alias: str
    whole: str
    count: str  # of the family's rows

    @classmethod
    def joined(
        cls, bags: ManyRows, words: str, listed: str, measures: str, reading: Reading
    ) -> "_Cells":
        def join(only: str, split: list[str], *more: str) -> tuple[Totals, str]:
            query, own = bags.tables.query, replace(reading, only=only)
            totals = Totals(query, words, listed, bags.entities, bags.anchors, own, split)
            also = all_of(["{0}.family_id = e.family_id", *more])
            return totals, bags.select.join(
                totals.step, lambda alias: f"{totals.on('e', alias)} AND {also.format(alias)}"
            )

        totals, whole = join("cell_id IS NOT NULL", ["family_id"])
        count = f"{whole}.{totals.of('COUNT', '1', 'row')}"
        # Only a cell that is measured is worth a running total.
        is_measured = f"cell_id IN (SELECT cell_id FROM {measures})"
        is_latest = f"{{0}}.block_number = {whole}.block_number" if reading.half_life == 0 else ""
        only = is_measured if reading.time else ""
        return cls(*join(only, ["family_id", "cell_id"], f"{count} > 0", is_latest), whole, count)


@dataclass(kw_only=True)
class _OfCell(OfManyRows):
    cells: _Cells
    value, takes_part, has_fields, words = "row_value", "", "", "row"

    def totals(self, reading: Reading) -> tuple[Totals, str]:
        return self.cells.totals, self.cells.alias

    def share(self) -> str:
        cells = self.cells
        count = self.count(self.reading, "")
        if self.reading.half_life:
            count = f"{count} * {cells.totals.beside(cells.alias, cells.whole)}"
        return ratio(f"COALESCE({count}, 0)", cells.count)


class _OfOwnCell(OfOneRow):
    value = "CASE WHEN e.cell_id IS NOT NULL THEN e.row_value END"
    takes_part = has_fields = "e.cell_id IS NOT NULL"
