"""Measures and terms in plain words and the data's own units."""

import hashlib
import math
import re
from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.dimensions.measures import Condition, Measure, Window
from mrfcm.dimensions.steps import Dimension, Field, Step
from mrfcm.tables.names import singular, words

# Where a measure lies against a cut point.
BELOW, ABOVE, MISSING = 0, 1, 2
DIGITS = 4  # of a measure's value

_KEY_WORDS = ("id", "key", "code", "no")
# Spelled out, because the standard library's follow the locale.
_NAMES = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": (
        "January", "February", "March", "April", "May", "June",
        "July", "August", "September", "October", "November", "December",
    ),
}  # fmt: skip
_SPANS = (("day", 1), ("hour", 24), ("minute", 24 * 60), ("second", 24 * 60 * 60))


def column_name(table: str, column: str, dimension: Dimension) -> str:
    """Its label in the schema, if it has one."""
    return next((text for *own, text in dimension.labels if own == [table, column]), column)


def field_name(field: Field, dimension: Dimension, time: str = "days") -> str:
    """A column's name, after its table where that is not the dimension's own.

    `time` is the word for what passes between two dates.
    """
    table = dimension.table_at(field.via)
    name = column_name(table, field.column, dimension)
    if field.counted:
        name = _count_name(field.counted)
    elif field.part == "outcome":
        name = name if field.level is None else f"{name} = {field.level}"
    elif field.over:
        name = f"{name} / {column_name(table, field.over, dimension)}"
    if field.via:
        first, last = field.via[0], dimension.steps[-1]
        side = ""
        if first.parent == last.parent and len(field.via) == 1:
            side = "near " if first.key == last.key else "far "
        name = f"{side}{singular(table)}'s {name}"
    if field.part == "age":
        return f"{time} since {name}"
    if field.part == "lag":
        return f"{time} from {column_name(dimension.table, field.since, dimension)} to {name}"
    return f"{field.part} of {name}" if field.part in ("month", "weekday", "hour") else name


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


def measure_code(measure: Measure, dimension: Dimension, is_table: bool = False) -> str:
    """Such as "BALANCE-3F9A2C": its column, and a digest of its definition.

    A look-up table has one code, whichever of its categories `measure` is of.
    """
    where = [
        (c.field,) if is_table else (c.field, c.level, c.above, c.up_to) for c in measure.where
    ]
    path = dimension.table, dimension.steps, dimension.match
    made = measure.aggregate.name, measure.field, measure.times, where
    timing = measure.half_life, measure.window, measure.contrast
    digest = hashlib.sha256(msgspec.json.encode([path, made, timing])).hexdigest()[:6]
    column = next((field.column for field in measure.fields if field.column), dimension.table)
    return f"{re.sub('[^A-Za-z0-9]+', '_', column)[:16].strip('_') or 'M'}-{digest}".upper()


def number(value: float, digits: int = 3) -> str:
    """Some significant digits, but never fewer than the whole part has."""
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    # Four digits go without a comma, since they are so often a year or a code.
    text = f"{value:{',' if abs(value) >= 10_000 else ''}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def duration(days: float, digits: int = 3) -> str:
    """In the largest of days, hours, minutes and seconds of which there is at least one."""
    unit, count = next((s for s in _SPANS if abs(days) * s[1] > 0.9999 or not days), _SPANS[-1])
    text = number(days * count, digits)
    return f"{text} {unit}{'s' * (text != '1')}"


def _field_unit(field: Field) -> str:
    units = {"days": "date", "age": "days", "lag": "days"}
    if field.part in ("month", "weekday", "hour"):
        return field.part
    return "level" if field.order else units.get(field.part, "number")


def unit_of(measure: Measure, dimension: Dimension | None = None) -> str:
    """One of "number", "count", "share" (0 to 1), "yes/no" (1, 0), "days", "date" (days since
    1970), "weekday" (Monday is 1), "month", "hour" and "level" (of ordered categories, from 0)."""
    unit, field = measure.aggregate.unit, measure.field
    is_single = bool(dimension and dimension.single)
    if measure.contrast and not measure.contrast.is_difference:
        return "number"
    if field is not None and field.level is not None:
        return "share"
    if unit == "share":
        return "yes/no" if is_single and measure.where else "share"
    if unit == "count" and not measure.half_life:
        return "count"
    if field is None or measure.times or unit not in ("field", "difference"):
        return "number"
    own = _field_unit(field)
    if unit == "difference" or measure.contrast:
        return "days" if own in ("date", "days") else "number"
    is_one_row = is_single or measure.aggregate.extreme is not None
    return own if is_one_row or own in ("date", "days") else "number"


def _written(unit: str, field: Field | None, digits: int, value: float) -> str:
    if math.isnan(value):
        return "missing"
    if unit == "yes/no":
        return "yes" if value >= 0.5 else "no"
    if unit == "share":
        return f"{number(100 * value, digits - 1)}%"
    if unit == "days":
        return duration(value, min(digits, 6) - 1)
    if unit == "date":
        return str(np.datetime64(math.floor(value), "D"))
    if unit == "hour" and value % 1 == 0:
        return f"{value:02.0f}:00"
    names = field.order if field and unit == "level" else _NAMES.get(unit, ())
    place = value - (unit != "level")
    return (
        names[int(place)] if place % 1 == 0 and 0 <= place < len(names) else number(value, digits)
    )


def writer(
    measure: Measure, dimension: Dimension | None = None, digits: int = DIGITS
) -> Callable[[float], str]:
    """Writes a measure's values as its user would."""
    return partial(_written, unit_of(measure, dimension), measure.field, digits)


def measure_value(
    value: float, measure: Measure, dimension: Dimension | None = None, digits: int = DIGITS
) -> str:
    return writer(measure, dimension, digits)(float(value))


def is_whole(unit: str) -> bool:
    """Whether values in a unit are written as whole numbers, or named."""
    return unit not in ("number", "share", "days")


def comparisons(unit: str) -> tuple[str, str]:
    """The words for lying below a value, and for not doing so."""
    if unit in ("date", "weekday", "month", "hour"):
        return "before {}", "{} or later"
    return "under {}", "at least {}"


def condition_text(condition: Condition, dimension: Dimension) -> str:
    field, above, up_to = condition.field, condition.above, condition.up_to
    name, unit = field_name(field, dimension, "time"), _field_unit(field)
    if condition.level is not None:
        return f"{name} = {condition.level}"
    write = partial(_written, unit, field, 7)
    if up_to is not None and (field.counted or unit in ("weekday", "month", "hour", "level")):
        least = float(unit in _NAMES) if above is None else above + 1
        if up_to == least:
            return f"{name} = {write(up_to)}"
    over = "after" if comparisons(unit)[0].startswith("before") else "over"
    bounds = ((over, above), ("up to", up_to))
    return " ".join([name, *(f"{word} {write(at)}" for word, at in bounds if at is not None)])


def measure_name(measure: Measure, dimension: Dimension) -> str:
    """Such as "lowest balance in statements" or "number of orders in the last 90 days"."""
    time = "time" if unit_of(measure, dimension) == "days" else "days"
    what = " \N{MULTIPLICATION SIGN} ".join(
        field_name(field, dimension, time) for field in (measure.field, measure.times) if field
    )
    where = " and ".join(condition_text(each, dimension) for each in measure.where)
    if dimension.single and (where or what):
        return _placed(where or what, dimension)
    aggregate, order = measure.aggregate, measure.field.order if measure.field else ()
    if order and not aggregate.extreme:
        what += f" ({order[0]} = 0, {order[-1]} = {len(order) - 1})"
    phrase, part = aggregate.phrase, measure.field.part if measure.field else ""
    if part == "age" and aggregate.age_phrase:
        phrase, what = aggregate.age_phrase.replace("days", time), what.split(" since ", 1)[1]
    elif part == "days" and aggregate.date_phrase:
        phrase = aggregate.date_phrase
    elif part == "date":
        phrase = aggregate.day_phrase
    elif measure.field and measure.field.level is not None:
        phrase, where = "share of {rows}", " and ".join(filter(None, [what, where]))
    elif measure.half_life == 0 and aggregate.name == "mean":
        phrase = "{field} in {bag}"
    is_plain = measure.half_life is None and not where
    rows, bag = (_rows(dimension, measure.half_life, where, bare) for bare in (False, is_plain))
    name = _timed(phrase.format(field=what, rows=rows, bag=bag), measure)
    if measure.contrast is None:
        return name
    if measure.contrast.own is None:
        return f"{name}, as a multiple of its usual level"
    own = field_name(measure.contrast.own, _home(dimension), time)
    return f"{own} {'minus' if measure.contrast.is_difference else 'divided by'} the {name}"


def _home(dimension: Dimension) -> Dimension:
    return Dimension("", "", dimension.home, (), single=True, labels=dimension.labels)


def _timed(name: str, measure: Measure) -> str:
    name += f" (half-life {duration(measure.half_life)})" if measure.half_life else ""
    return f"{name} {window_text(measure.window)}" if measure.window else name


def lookup_name(measure: Measure, dimension: Dimension) -> str:
    """Name the look-up table of which a measure is one category."""
    name = field_name(measure.where[0].field, dimension)
    if dimension.single:
        return _placed(name, dimension)
    rows = _rows(dimension, measure.half_life)
    is_count = measure.aggregate.unit == "count"
    return _timed(f"{rows} counted by {name}" if is_count else f"mix of {name} in {rows}", measure)


def window_text(window: Window) -> str:
    if window.delay:
        return f"from {number(window.delay + window.days)} to {number(window.delay)} days before"
    return f"in the last {duration(window.days).removeprefix('1 ')}"


def _rows(
    dimension: Dimension, half_life: float | None = None, where: str = "", bare: bool = False
) -> str:
    """Such as "recent orders of its customer". Unless `bare`, "atom" becomes "atom rows"."""
    noun, *rest = re.split("( via | of the same | on the same | with )", dimension.name, maxsplit=1)
    route = "".join(rest)
    if dimension.single and not dimension.descent and bare:
        noun = _one(noun)
    if not bare and _one(noun) == noun:
        noun += " rows"
    if route.startswith(" via "):
        ways, *matched = re.split("( on the same | with )", route[5:], maxsplit=1)
        route = _way_there(ways, dimension) + "".join(matched)
    route = route.replace(" of the same ", " with the same ", 1)
    match, last = dimension.match, dimension.climb[-1] if dimension.climb else None
    named = [(dimension.table, match.column)] if match else []
    for table, column in named + ([(last.child, last.key_name)] if last and last.by_value else []):
        label = column_name(table, column, dimension)
        route = re.sub(rf"(?<= ){re.escape(column)}(?= |$)", label.replace("\\", r"\\"), route)
    if route.count(" with ") > 1:
        route = " and ".join(route.rsplit(" with ", 1))
    if half_life is not None:
        noun = f"{'recent' if half_life else 'the latest'} {noun.removeprefix('earlier ')}"
    joint = "and" if " with " in route else "with"
    return f"{noun}{route}" + (f" {joint} {where}" if where else "")


def _one(name: str) -> str:
    """The singular of a table's name, which may have a key in brackets after it."""
    table, *key = name.partition(" (")
    return singular(table) + "".join(key)


def _way_there(ways: str, dimension: Dimension) -> str:
    """From "district, accounts" to " of the accounts of its district"."""
    names = re.split(r", (?![^(]*\))", ways)
    steps, text = dimension.steps[:-1][-len(names) :], ""
    for at, (name, step) in enumerate(zip(names, steps, strict=False)):
        whose = "its" if at == 0 and len(names) == len(dimension.steps) - 1 else "the"
        text = f" of {whose} {name if step.down else _one(name)}{text}"
    return text


def _placed(name: str, dimension: Dimension) -> str:
    if not dimension.steps:
        return name
    whose = "its" if " via " not in dimension.name else "the"
    return f"{name} of {whose} {_rows(dimension, bare=True)}"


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
        name = lookup_name(measure, dimension)
        if side != MISSING and not np.isnan(cut):
            return f"{name} is {'' if side == ABOVE else 'not '}{measure.where[0].level}"
    if side == MISSING or np.isnan(cut):
        return f"{name} is {'missing' if side == MISSING else 'on file'}"
    if is_whole(unit):
        cut = np.ceil(cut)
    if counts_rows(measure, dimension) and cut == 1:
        return name.replace("number of", "there are" if side == ABOVE else "there are no", 1)
    return f"{name} is {comparisons(unit)[side].format(measure_value(cut, measure, dimension, 12))}"


def counts_rows(measure: Measure, dimension: Dimension) -> bool:
    """Whether its name is "number of" some rows, so that zero means that there are none."""
    return unit_of(measure, dimension) == "count" and measure.aggregate.takes == "rows"


def why_missing(measure: Measure, dimension: Dimension) -> str:
    """The rows without which a plain measure of a bag is missing, where that is the only cause."""
    aggregate, field = measure.aggregate, measure.field
    is_special = (
        measure.half_life is not None or measure.contrast or measure.window or measure.where
    )
    if dimension.single or is_special or field is None or measure.times or aggregate.if_empty == 0:
        return ""
    if aggregate.name == "filled":
        return f"there are no {_rows(dimension)}"
    return f"there are {'not two' if aggregate.name == 'gap' else 'no'} rows with a value"
