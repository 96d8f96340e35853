"""Columns whose effect must be rising or falling."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.aggregates import AGGREGATES, Aggregate
from mrfcm.dimensions.fields import CALENDAR
from mrfcm.dimensions.measures import Family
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
            if column is None or isinstance(column, Categories):
                what = "is no input" if column is None else "holds categories, which have no order"
                raise SettingError(f"{text} cannot be rising or falling: it {what}.")
            if name == db.tables[table].time:
                raise SettingError(
                    f"{text} cannot be rising or falling: it says what is known when."
                )
            if signs.setdefault(f"{table}.{name}", sign) != sign:
                raise SettingError(f"{text} cannot be both rising and falling.")
    if signs and task == "multiclass":
        raise SettingError("Rising and falling need a number or two classes as the target.")
    return signs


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
