"""The rows behind a measure or a dimension, for one entity."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.fields import DAY
from mrfcm.dimensions.measures import Condition, Measure
from mrfcm.dimensions.pooling import Pooler, decay_factors
from mrfcm.dimensions.steps import Field
from mrfcm.dimensions.wording import field_name
from mrfcm.explain.contributions import beside_keys
from mrfcm.levels.hebbian_unit import HebbianUnit
from mrfcm.levels.levels import LowLevelMap
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Times


def rows_of_dimension(db: Database, low: LowLevelMap, bags: Bags) -> pa.Table:
    """The whole bag, with what the paper's unit makes of each row where there is one."""
    walks = np.arange(len(bags.rows))[bags.walks_of(0)]
    inputs = [Field(name) for name in bags.view.table.columns]
    more: dict[str, Any] = {}
    if isinstance(low, HebbianUnit):
        inputs = [each.field for each in low.inputs]
        more["unit output"] = low.outputs(bags)[walks]
    return _shown(db, Pooler(bags), walks, inputs, more)


def rows_of_measure(db: Database, measure: Measure, bags: Bags, is_table: bool = False) -> pa.Table:
    """The rows that a measure counts or averages, or those with its lowest or highest value.

    A look-up table, of which `measure` is one category, has the rows of every category.
    """
    pooler = Pooler(bags)
    timeline = pooler.timeline(measure.fields)
    visible = pooler.visible(measure.fields, measure.window)
    span = slice(visible.firsts[0], visible.ends[0])
    walks = (np.arange(len(bags.rows)) if timeline.order is None else timeline.order)[span]
    weights = _weights(
        measure, bags, None if timeline.slices.times is None else timeline.slices.times[span]
    )
    used = np.broadcast_to(weights > 0, len(walks)).copy()
    for condition in () if bags.dimension.single or is_table else measure.where:
        used &= _meets(pooler, condition, walks)
    if measure.field is not None and not bags.dimension.single:
        values = _values(pooler, measure, walks)
        used &= ~np.isnan(values)
        if measure.aggregate.extreme and used.any():
            used &= values == measure.aggregate.extreme(values[used])
    more = {"weight": weights[used]} if measure.half_life and weights.ndim else {}
    return _shown(db, pooler, walks[used], measure.fields, more)


def _weights(measure: Measure, bags: Bags, times: Floats | None) -> Floats:
    if measure.half_life is None or times is None or bags.cutoffs is None or not len(times):
        return np.array(1.0)
    now = bags.cutoffs[0] if measure.half_life else times[-1]
    return decay_factors(now - times, measure.half_life)


def _meets(pooler: Pooler, condition: Condition, walks: Ints) -> Bools:
    if condition.level is not None:
        column = pooler.categories(condition.field)
        return np.array([label == condition.level for label in (*column.labels, None)])[
            column.codes[walks]
        ]
    values = pooler.numbers(condition.field)[walks]
    above = -np.inf if condition.above is None else condition.above
    return (values > above) & (values <= (np.inf if condition.up_to is None else condition.up_to))


def _values(pooler: Pooler, measure: Measure, walks: Ints) -> Floats:
    assert measure.field is not None
    column = pooler.read(measure.field)
    if isinstance(column, Categories):
        return np.where(column.codes[walks] < 0, np.nan, 0.0)
    return column.values[walks] * (pooler.numbers(measure.times)[walks] if measure.times else 1)


def _shown(
    db: Database, pooler: Pooler, walks: Ints, fields: Iterable[Field], more: dict[str, Any]
) -> pa.Table:
    """Each row's key, or else its place in its table, then its time and the fields."""
    bags = pooler.bags
    table = bags.view.table
    rows, key = bags.view.table_rows(bags.rows[walks]), db.schema.tables[table.name].key
    places = pa.table({"data row": db.origin(table.name)[rows] + 1})
    keys = db.frames[table.name].select(key).take(rows) if key else places
    columns = {}
    for field in [*([Field(table.time)] if table.time else []), *fields]:
        columns[field_name(field, bags.dimension)] = _cells(db, pooler, field, walks)
    return beside_keys(keys, {n: c for n, c in columns.items() if n not in key} | more)


def _cells(db: Database, pooler: Pooler, field: Field, walks: Ints) -> pa.Array:
    column = pooler.read(field)
    if field.order:
        return _cells(db, pooler, Field(field.column, field.via), walks)
    if field.part == "date":
        return _cells(db, pooler, Field(field.column), walks)
    if isinstance(column, Categories):
        codes = column.codes[walks]
        return pa.array(column.labels, pa.string()).take(pa.array(codes, mask=codes < 0))
    view, rows = pooler.reach(field.via)
    if field.part in ("", "days") and isinstance(view.table.columns.get(field.column), Times):
        found = rows[walks]
        cells = db.frames[view.table.name][field.column]
        return cells.take(pa.array(view.table_rows(found), mask=found < 0))
    values = column.values[walks]
    if field.part == "age" and pooler.bags.cutoffs is not None:
        values = values + pooler.bags.cutoffs[0] / DAY
    return pa.array(values, from_pandas=True)
