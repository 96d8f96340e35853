"""Columns whose effect must be rising or falling."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Floats
from mrfcm.dimensions.aggregates import AGGREGATES, Aggregate
from mrfcm.dimensions.fields import CALENDAR
from mrfcm.dimensions.measures import Family
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.wording import source_column
from mrfcm.errors import SettingError
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Task


def required_signs(
    db: Database, rising: Iterable[str], falling: Iterable[str], task: Task
) -> dict[str, int]:
    """1 or -1 for each "table.column" that the arguments or the schema name."""
    signs: dict[str, int] = {}
    for sign, given, stated in ((1, rising, db.schema.rising), (-1, falling, db.schema.falling)):
        for text in (*given, *(stated or ())):
            table, name = db.split_name(text)
            column = db.tables[table].columns.get(name)
            if column is None:
                raise SettingError(f"{text} cannot be rising or falling: it is no input.")
            if isinstance(column, Categories) and not column.order:
                raise SettingError(
                    f"{text} cannot be rising or falling: it holds categories, which have no "
                    f"order. List them from the lowest, in `ordered` under [tables.{table}]."
                )
            if name == db.tables[table].time:
                raise SettingError(
                    f"{text} cannot be rising or falling: it says what is known when."
                )
            if signs.setdefault(f"{table}.{name}", sign) != sign:
                raise SettingError(f"{text} cannot be both rising and falling.")
    if signs and task == "multiclass":
        raise SettingError("Rising and falling need a number or two classes as the target.")
    return signs


def of_ranks(families: Sequence[Family], pooler: Pooler, signs: Mapping[str, int]) -> list[Family]:
    """Measures of the place in its order, for each column of categories that has a sign."""
    dimension, found = pooler.bags.dimension, {}
    for facet in (facet for family in families for facet in family.facets):
        field = facet.field
        if facet.levels and field not in found and source_column(field, dimension) in signs:
            # The facet lists only the categories that enough entities share.
            order = tuple(each for each in pooler.categories(field).order if each in facet.parts)
            pooled = ("mean", "sum") if len(order) == 2 else ("mean", "lowest", "highest")
            names = ("mean",) if dimension.single else pooled
            ranked = Family(names, (0,) * len(names), field=replace(field, order=order))
            found[field] = [ranked] if order else []
    return [family for own in found.values() for family in own]


def signs_of(families: Sequence[Family], dimension: Dimension, signs: Mapping[str, int]) -> Floats:
    """For each measure, the way the score must go with it: 0 if free, NaN if it cannot be used."""
    if not signs:
        return np.zeros(sum(map(len, families)))
    found = [
        _sign(family, AGGREGATES[name], dimension, signs)
        for family in families
        for name in family.aggregates
    ]
    return np.array(found, float)


def _sign(
    family: Family, aggregate: Aggregate, dimension: Dimension, signs: Mapping[str, int]
) -> float:
    bound = [field for field in family.fields if source_column(field, dimension) in signs]
    since = {f"{dimension.table}.{field.since}" for field in family.fields if field.since}
    since |= {f"{dimension.table}.{field.over}" for field in family.fields}
    if family.contrast and family.contrast.own:
        since.add(f"{dimension.home}.{family.contrast.own.column}")
    if since & signs.keys() or any(field.part in CALENDAR for field in bound):
        return np.nan
    if not bound:
        return 0
    # A spread, a range or a product can move either way when the column rises.
    if bound != [family.field] or family.times or family.contrast or not aggregate.monotonic:
        return np.nan
    sign = signs[source_column(bound[0], dimension)]
    return -sign if bound[0].part == "age" else sign
