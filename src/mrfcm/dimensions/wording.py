"""Measures and terms in plain words and the data's own units."""

import numpy as np

from mrfcm.dimensions.measures import Condition, Measure
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.terms import Terms

_AGGREGATES = {"sum": "total", "spread": "spread of", "distinct": "number of different"}


def field_name(field: Field, dimension: Dimension) -> str:
    """A column's name, after its table where that is not the dimension's own."""
    name = f"number of {field.counted.table} rows" if field.counted else field.column
    if field.part == "age":
        name = f"days since {name}"
    elif field.part not in ("", "days"):
        name = f"{field.part} of {name}"
    if not field.via:
        return name
    first, last = field.via[0], dimension.steps[-1]
    side = ""
    if first.parent == last.parent and len(field.via) == 1:
        side = "near " if first.key == last.key else "far "
    owner = side + field.via[-1].table
    return f"{owner}'s {name}"


def source_column(field: Field, dimension: Dimension) -> str:
    """The "table.column" that a field reads, or the table whose rows it counts."""
    if field.counted:
        return field.counted.table
    return f"{field.via[-1].table if field.via else dimension.table}.{field.column}"


def source_columns(measure: Measure, dimension: Dimension) -> tuple[str, ...]:
    """Every column that a measure reads. The size of a bag reads its table."""
    found = dict.fromkeys(source_column(field, dimension) for field in measure.fields)
    return tuple(found) or (dimension.table,)


def number(value: float) -> str:
    """Three significant digits, but never fewer than the whole part has."""
    if 1_000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def in_units(value: float, field: Field | None) -> str:
    if field is not None and field.part == "days":
        return str(np.datetime64(round(value), "D"))
    return number(value)


def measure_value(value: float, measure: Measure) -> str:
    """A measure's value as its user would write it."""
    if np.isnan(value):
        return "missing"
    if measure.aggregate in ("share", "filled"):
        return f"{100 * value:.3g}%"
    return in_units(
        value, measure.field if measure.aggregate in ("mean", "lowest", "highest") else None
    )


def condition_text(condition: Condition, dimension: Dimension) -> str:
    name = field_name(condition.field, dimension)
    if condition.level is not None:
        return f"{name} = {condition.level}"
    above, up_to = (
        None if bound is None else in_units(bound, condition.field)
        for bound in (condition.above, condition.up_to)
    )
    if above is None:
        return f"{name} up to {up_to}"
    if up_to is None:
        return f"{name} over {above}"
    if condition.field.counted and condition.up_to == (condition.above or 0) + 1:
        return f"{name} = {up_to}"
    return f"{name} over {above} up to {up_to}"


def measure_name(measure: Measure, dimension: Dimension) -> str:
    """Such as "lowest balance in trans" or "number of atom rows with type = 27"."""
    where = " and ".join(condition_text(each, dimension) for each in measure.where)
    what = " \N{MULTIPLICATION SIGN} ".join(
        field_name(field, dimension) for field in (measure.field, measure.times) if field
    )
    place = dimension.name
    if dimension.single:
        if measure.aggregate == "count":
            return f"number of {place} rows"
        return f"{where or what} in {place}" if dimension.steps else where or what
    rows = f"{'latest ' if measure.half_life == 0 else ''}{place} rows"
    if measure.aggregate == "filled":
        name = f"share of {rows} that have {what}"
    elif measure.aggregate in ("count", "share"):
        name = f"{'number' if measure.aggregate == 'count' else 'share'} of {rows}"
    else:
        word = _AGGREGATES.get(measure.aggregate, measure.aggregate)
        name = f"{'latest' if measure.half_life == 0 else word} {what} in {place}"
    name += f" with {where}" if where else ""
    if measure.half_life:
        name = f"recent {name} (half-life {number(measure.half_life)} days)"
    return name


def term_name(terms: Terms, term: int, measure: Measure, dimension: Dimension) -> str:
    """Such as "lowest balance in trans is under 300", by the point where the term is a half."""
    name = measure_name(measure, dimension)
    zero, one, if_missing = terms.zeros[term], terms.ones[term], terms.if_missing[term]
    if zero == one:
        return f"{name} is {'missing' if if_missing else 'known'}"
    if dimension.single and measure.where:
        name = name if one > zero else f"not {name}"
    else:
        dated = measure.field is not None and measure.field.part == "days"
        words = (
            ("before", "after") if dated and measure.aggregate != "spread" else ("under", "over")
        )
        name = f"{name} is {words[int(one > zero)]} {measure_value((zero + one) / 2, measure)}"
    return f"{name} or missing" if if_missing else name
