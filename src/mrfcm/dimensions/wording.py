"""Measures and terms in plain words and the data's own units."""

import re

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.dimensions.measures import Condition, Measure, Window
from mrfcm.dimensions.steps import Dimension, Field, Step
from mrfcm.dimensions.terms import Terms
from mrfcm.tables.names import words

# Where a measure lies against a cut point.
BELOW, ABOVE, MISSING = 0, 1, 2

_KEY_WORDS = ("id", "key", "code", "no")


def field_name(field: Field, dimension: Dimension) -> str:
    """A column's name, after its table where that is not the dimension's own."""
    name = _count_name(field.counted) if field.counted else field.column
    if field.part == "age":
        name = f"days since {name}"
    elif field.part == "lag":
        name = f"days from {field.since} to {name}"
    elif field.part == "outcome":
        name = name if field.level is None else f"{name} = {field.level}"
    elif field.over:
        name = f"{name} / {field.over}"
    elif field.part not in ("", "days", "date"):
        name = f"{field.part} of {name}"
    if not field.via:
        return name
    first, last = field.via[0], dimension.steps[-1]
    side = ""
    if first.parent == last.parent and len(field.via) == 1:
        side = "near " if first.key == last.key else "far "
    owner = side + field.via[-1].table
    return f"{owner}' {name}" if owner.endswith("s") else f"{owner}'s {name}"


def _count_name(step: Step) -> str:
    """A key that is not simply called after its parent may be one of several, so it is named."""
    plain = step.twin or set(words(" ".join(step.key))) <= {*words(step.parent), *_KEY_WORDS}
    return f"{step.table} count" if plain else f"{step.table} count ({step.key_name})"


def source_column(field: Field, dimension: Dimension) -> str:
    """The "table.column" that a field reads, or the table whose rows it counts."""
    if field.counted:
        return field.counted.table
    return f"{dimension.table_at(field.via)}.{field.column}"


def source_columns(measure: Measure, dimension: Dimension) -> tuple[str, ...]:
    """Every column that a measure reads. The size of a bag reads its table."""
    found = dict.fromkeys(source_column(field, dimension) for field in measure.fields)
    found |= dict.fromkeys(f"{dimension.table}.{f.since}" for f in measure.fields if f.since)
    found |= dict.fromkeys(f"{dimension.table}.{f.over}" for f in measure.fields if f.over)
    return tuple(found) or (dimension.table,)


def main_columns(measure: Measure, dimension: Dimension) -> list[str]:
    """The columns that a measure is of: its field's, or else those by which it counts rows."""
    fields = [each for each in (measure.field, measure.times) if each] or measure.fields
    return sorted({source_column(field, dimension) for field in fields}) or [dimension.table]


def number(value: float, digits: int = 3) -> str:
    """Some significant digits, but never fewer than the whole part has."""
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    decimals = max(digits - 1 - int(np.floor(np.log10(abs(value)))), 0)
    # Four digits go without a comma, since they are so often a year or a code.
    text = f"{value:{',' if abs(value) >= 10_000 else ''}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def in_units(value: float, field: Field | None, digits: int = 3) -> str:
    if field is not None and field.part == "days":
        return str(np.datetime64(int(np.floor(value)), "D"))
    return number(value, digits)


def unit_of(measure: Measure, dimension: Dimension | None = None) -> str:
    """One of "number", "count", "share", "date" (days since 1970) and "yes/no" (1 and 0)."""
    unit = measure.aggregate.unit
    if measure.contrast:
        return "number"
    if measure.field is not None and measure.field.level is not None:
        return "share"
    if unit == "share":
        return "yes/no" if dimension and dimension.single and measure.where else "share"
    if unit == "count" and not measure.half_life:
        return "count"
    is_date = unit == "field" and measure.field is not None and measure.field.part == "days"
    return "date" if is_date else "number"


def measure_value(
    value: float, measure: Measure, dimension: Dimension | None = None, digits: int = 4
) -> str:
    """A measure's value as its user would write it."""
    if np.isnan(value):
        return "missing"
    unit = unit_of(measure, dimension)
    if unit == "yes/no":
        return "yes" if value >= 0.5 else "no"
    if unit == "share":
        return f"{number(100 * value, digits - 1)}%"
    return in_units(value, measure.field if unit == "date" else None, digits)


def condition_text(condition: Condition, dimension: Dimension) -> str:
    name = field_name(condition.field, dimension)
    if condition.level is not None:
        return f"{name} = {condition.level}"
    above, up_to = (
        None if bound is None else in_units(bound, condition.field, 4)
        for bound in (condition.above, condition.up_to)
    )
    least = 0 if condition.above is None else condition.above + 1
    if condition.field.counted and condition.up_to == least:
        return f"{name} = {up_to}"
    over = f"{'after' if condition.field.part == 'days' else 'over'} {above}"
    bounds = ([] if above is None else [over]) + ([] if up_to is None else [f"up to {up_to}"])
    return " ".join([name, *bounds])


def measure_name(measure: Measure, dimension: Dimension) -> str:
    """Such as "lowest balance in trans" or "number of atom rows with type = 27"."""
    where = " and ".join(condition_text(each, dimension) for each in measure.where)
    what = " \N{MULTIPLICATION SIGN} ".join(
        field_name(field, dimension) for field in (measure.field, measure.times) if field
    )
    if dimension.single and (where or what):
        return _placed(where or what, dimension)
    rows, aggregate = _rows(dimension, measure.half_life), measure.aggregate
    phrase, part = aggregate.phrase, measure.field.part if measure.field else ""
    if part == "age" and aggregate.age_phrase:
        phrase, what = aggregate.age_phrase, what.replace("days since ", "", 1)
    elif part == "days" and aggregate.date_phrase:
        phrase = aggregate.date_phrase
    elif part == "date":
        phrase = aggregate.day_phrase
    elif measure.field and measure.field.level is not None:
        phrase = "share of {rows} with {field}"
    elif measure.half_life == 0 and aggregate.name == "mean":
        phrase = "{field} in {bag}"
    bag = dimension.name if measure.half_life is None and not where else rows
    name = phrase.format(field=what, rows=rows, bag=bag) + (f" with {where}" if where else "")
    name += f" (half-life {number(measure.half_life)} days)" if measure.half_life else ""
    name += f" {window_text(measure.window)}" if measure.window else ""
    if measure.contrast is None:
        return name
    if measure.contrast.own is None:
        return f"{name}, over its usual level"
    own = field_name(measure.contrast.own, dimension)
    return f"{own} {'less' if measure.contrast.is_difference else 'over'} the {name}"


def lookup_name(measure: Measure, dimension: Dimension) -> str:
    """Name the look-up table of which a measure is one category."""
    name = field_name(measure.where[0].field, dimension)
    if dimension.single:
        return _placed(name, dimension)
    pooled = "total" if measure.aggregate.unit == "count" else "average"
    return f"{pooled} points by {name} in {_rows(dimension, measure.half_life)}"


def window_text(window: Window) -> str:
    if window.delay:
        return f"from {number(window.delay + window.days)} to {number(window.delay)} days before"
    count, unit = (window.days, "day") if window.days >= 1 else (24 * window.days, "hour")
    return f"in the last {unit}" if round(count, 6) == 1 else f"in the last {number(count)} {unit}s"


def _rows(dimension: Dimension, half_life: float | None = None) -> str:
    """Such as "recent trans rows" or "orders rows via customers"."""
    table, *route = re.split("( of | via )", dimension.name, maxsplit=1)
    which = "" if half_life is None else "recent " if half_life else "the latest "
    return f"{which}{table} rows{''.join(route)}"


def no_rows(dimension: Dimension) -> str:
    """Say that a bag is empty."""
    return f"there are no {_rows(dimension)}"


def _placed(name: str, dimension: Dimension) -> str:
    return f"{name} in {dimension.name}" if dimension.steps else name


def cut_point(zeros: Floats, ones: Floats, degrees: Floats, shares: Bools) -> Floats:
    """A round value at which each term has about the given degree; NaN if it has no slope.

    A term that runs between whole numbers is cut at one, unless its measure is a share.
    """
    degrees = np.clip(degrees, 0.02, 0.98)
    exact, width = zeros + degrees * (ones - zeros), np.abs(ones - zeros)
    leeway = np.where(width > 0, width, np.nan) * np.minimum(degrees, 1 - degrees) / 4
    step = 10 ** np.floor(np.log10(2 * leeway))
    fine, coarse = (np.round(exact / each) * each for each in (step, 10 * step))
    cuts = np.where(np.abs(coarse - exact) <= leeway, coarse, fine)
    whole = ~shares & (zeros % 1 == 0) & (ones % 1 == 0)
    rounded: Floats = np.where(whole, np.ceil(cuts.round(6)), cuts)
    return rounded


def claim(measure: Measure, dimension: Dimension, cut: float, side: int) -> str:
    """Say that a measure is missing, below `cut`, or not below it."""
    name, unit = measure_name(measure, dimension), unit_of(measure, dimension)
    if unit == "yes/no" and measure.where[0].level is not None:
        name = _placed(field_name(measure.where[0].field, dimension), dimension)
        if side != MISSING and not np.isnan(cut):
            return f"{name} is {'' if side == ABOVE else 'not '}{measure.where[0].level}"
    if side == MISSING or np.isnan(cut):
        is_special = bool(measure.half_life == 0 or measure.window or measure.contrast)
        is_special = is_special or measure.aggregate.name == "gap"
        if dimension.single or is_special or measure.aggregate.if_empty == 0:
            return f"{name} is {'missing' if side == MISSING else 'known'}"
        return f"there are {'no ' if side == MISSING else ''}{_rows_needed(measure, dimension)}"
    if unit in ("count", "date"):
        cut = np.ceil(cut)
    if unit == "count" and measure.aggregate.takes == "rows" and cut == 1:
        return name.replace("number of", "there are" if side == ABOVE else "there are no", 1)
    sides = ("before", "on or after") if unit == "date" else ("under", "at least")
    return f"{name} is {sides[side]} {measure_value(cut, measure, digits=12)}"


def _rows_needed(measure: Measure, dimension: Dimension) -> str:
    """The rows without which a measure is missing."""
    if measure.aggregate.unit == "share" and not measure.where:
        return _rows(dimension)
    is_share = measure.aggregate.unit == "share"
    fields = measure.fields if is_share else filter(None, (measure.field, measure.times))
    needs = [] if is_share else [condition_text(each, dimension) for each in measure.where]
    needs += (f"a value for {field_name(each, dimension)}" for each in fields)
    return f"{_rows(dimension)} with {' and '.join(needs)}"


def term_name(
    terms: Terms, term: int, measure: Measure, dimension: Dimension, can_be_missing: bool
) -> str:
    """Such as "lowest balance in trans is under 300", by the point where the term is a half."""
    zero, one, if_missing = terms.zeros[term], terms.ones[term], terms.if_missing[term]
    cut = float(cut_point(zero, one, np.array(0.5), np.array(unit_of(measure) == "share")))
    if zero == one:
        return claim(measure, dimension, cut, MISSING if if_missing >= 0.5 else ABOVE)
    name = claim(measure, dimension, cut, ABOVE if one > zero else BELOW)
    return f"{name} or missing" if if_missing >= 0.5 and can_be_missing else name
