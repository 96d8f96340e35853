"""Turn cells into the learners' arrays, by the roles and the task that a schema gives them."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Floats
from mrfcm.cells.clocks import parse_durations
from mrfcm.cells.dates import COUNTED, DAY, INSTANT, ORDERS, YEAR, in_century
from mrfcm.cells.numbers import CellError, Parsed, refuse_failed
from mrfcm.cells.text import MISSING
from mrfcm.errors import DataError, SchemaError
from mrfcm.progress import notes
from mrfcm.tables.encoded import Categories, Column, Numbers, Table, Target, Task, Times
from mrfcm.tables.names import ColumnRef, fold, words
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import holds_dates, role_of
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.spellings import is_recoded, respelled, same_unit, truth_of, with_unticked

# Whole numbers are classes when there are at most this many, with this many rows each on average.
MAX_NUMBERED_CLASSES = 10
ROWS_PER_CLASS = 5
MAX_CLASSES = 1000
# Counts thin out: over at least this many values, to this share of the commonest.
MIN_COUNTS, THIN_TAIL = 4, 0.1

_COUNT_WORDS = {"count", "n", "num", "nb", "total", "quantity", "qty", "amount"}
_CLASS_WORDS = {"class", "label", "type", "category", "code", "status", "group", "segment", "id"}
_NO_CLASS = set(MISSING) - {"none", "nil", "unknown"}
_PERHAPS_MISSING = ("NA", "?", "-", ".", "NaN")


def encode_table(name: str, raw: RawTable, schema: TableSchema) -> Table:
    """Encode the inputs in the order of their names, so that a file's column order is nothing."""

    def encode(column: str) -> Column:
        if column == schema.time_column or column in (schema.dates or ()):
            return read_times(name, column, raw, schema)
        if column in (schema.numeric or ()):
            return read_numbers(name, column, raw, schema)
        return read_categories(name, column, raw, schema)

    names = {*schema.inputs, *filter(None, [schema.time_column])}
    inputs = sorted(names, key=lambda column: (fold(column), column))
    columns = dict(zip(inputs, raw.each(encode, inputs), strict=True))
    stated = {c: when for c, when in (schema.known or {}).items() if c != schema.time_column}
    times = {date: _known_times(name, date, raw, schema) for date in schema.known_dates}
    known = {c: times.get(str(when)) for c, when in stated.items() if when not in (False, c)}
    overwritten = frozenset(column for column, when in stated.items() if when is False)
    return Table(name, raw.size, columns, schema.time_column, schema.undirected, known, overwritten)


def _known_times(name: str, date: str, raw: RawTable, schema: TableSchema) -> Floats | None:
    """A date without a time of day could be any moment of its day, so it counts from the last."""
    if date == schema.time_column:
        return None
    if date not in raw.columns:  # that of an outcome, which new rows need not have
        return np.full(raw.size, np.inf)
    times = read_times(name, date, raw, schema).values
    return np.where(np.isnan(times), np.inf, times + (times % DAY == 0) * (DAY - INSTANT))


def spelled_categories(column: str, cells: Cells, schema: TableSchema) -> Categories:
    """Spell a column's values as the schema's `categories` or `ordered` do."""
    found = cells.without(schema.missing_in(column)).categories
    found = with_unticked(found) if column in (schema.ticks or ()) else found
    order, known = _stated_labels(column, schema)
    return respelled(found, known or order)


def _stated_labels(column: str, schema: TableSchema) -> list[tuple[str, ...]]:
    return [(stated or {}).get(column, ()) for stated in (schema.ordered, schema.categories)]


def read_categories(name: str, column: str, raw: RawTable, schema: TableSchema) -> Categories:
    found = spelled_categories(column, raw.columns[column], schema)
    order, known = _stated_labels(column, schema)
    if is_recoded(found, known):
        now, then = (", ".join(map(repr, labels[:3])) for labels in (found.labels, known))
        raise DataError(
            f"{name}.{column} holds values such as {now}, and none that the model knows, such as "
            f"{then}. Write them as they were in training, or fit the model again."
        )
    return replace(found, order=order) if order else found


def read_numbers(name: str, column: str, raw: RawTable, schema: TableSchema) -> Numbers:
    cells, unit = raw.columns[column].without(schema.missing_in(column)), schema.unit_of(column)
    parsed = (
        parse_durations(cells.plain, unit) if unit and cells.holds_durations else cells.numbers()
    )
    if parsed.doubt is not None:
        parsed = cells.numbers(_decimal_mark(name, column, raw, schema, cells, parsed.doubt))
    if parsed.failed is not None and column in (schema.categories or {}):
        parsed = _as_flags(cells) or parsed
    if parsed.failed is not None:
        problem = (
            f"is not a number. Correct it or, under [tables.{name}] in schema.toml, list the "
            "value in `missing` or the column in `categorical`."
        )
        refuse_failed(cells.plain, parsed, _where(name, column, raw), problem)
    if unit and _is_other_unit(parsed, unit):
        raise DataError(
            f"{name}.{column} is in {parsed.unit or 'plain numbers'}, but was in {unit} when the "
            f"schema or the model was made. Write it in {unit}."
        )
    values = parsed.values
    if cells.kind != "integer" and (endless := np.isinf(values)).any():
        notes.warning("%s.%s: %d infinite values count as missing.", name, column, endless.sum())
        values = np.where(endless, np.nan, values)
    return Numbers(values)


def _as_flags(cells: Cells) -> Parsed | None:
    """Read yes and no where training had 1 and 0."""
    truths = [truth_of(label) for label in cells.categories.labels]
    return None if None in truths else Parsed(np.array([*truths, np.nan])[cells.categories.codes])


def _is_other_unit(parsed: Parsed, unit: str) -> bool:
    """A number with no unit is taken to be in the old one. But 12% is 0.12, and not 12."""
    if parsed.unit or unit != "%":
        return bool(parsed.unit) and not same_unit(parsed.unit, unit)
    return bool((np.abs(parsed.values) > 1).sum() > (np.abs(parsed.values) <= 1).sum())


def read_times(name: str, column: str, raw: RawTable, schema: TableSchema) -> Times:
    cells, style = raw.columns[column].without(schema.missing_in(column)), schema.format_of(column)
    parsed = cells.times(style)
    section = f"under [tables.{name}] in schema.toml"
    if cells.holds_numbers and style not in ("days", "year") and column in (schema.dates or ()):
        parsed = _as_counted(cells, style)
    if parsed.failed is not None:
        stated = f" in the format {style}" if style else ""
        problem = f"is not a date{stated}. Correct it, or set `missing` or `date_format` {section}."
        refuse_failed(cells.plain, parsed, _where(name, column, raw), problem)
    if parsed.doubt is not None:
        problem = (
            "may have the day or the month first. "
            f'Set date_format = "dmy" or "mdy" (or "ymd") {section}.'
        )
        raise CellError.at(cells.plain, parsed.doubt, _where(name, column, raw), problem)
    first_year = (schema.first_year or {}).get(column)
    values = parsed.values if first_year is None else in_century(parsed, first_year)
    return Times(values, parsed.offsets if column in (schema.local_times or ()) else None)


def _as_counted(cells: Cells, style: str | None) -> Parsed:
    """Numbers that plainly count time in another way than `style` are read in theirs, or fail."""
    stated, own = cells.times(style), cells.sample.times()

    def is_recent(parsed: Parsed) -> bool:
        return bool(((parsed.values > YEAR) & (parsed.values < 130 * YEAR)).any())

    is_other = own.style not in ("days", "year") and is_recent(own) and not is_recent(stated)
    if is_other and not (style in COUNTED and own.style == "serial"):
        return cells.times()
    unread = ~np.isnan(stated.values)
    is_open = (is_other or stated.style == "days") and unread.any()
    return replace(stated, failed=unread) if is_open else stated


def cells_of_times(times: Times) -> pa.Array:
    """Write times so that they read the same again: as text, where they have their own clocks."""
    ticks = pa.array(np.rint(times.on_the_clock * 1e6), from_pandas=True)
    typed = ticks.cast(pa.int64(), safe=False).cast(pa.timestamp("us"))
    if times.offsets is None:
        return typed
    minutes, places = np.unique(times.offsets.astype(int) // 60, return_inverse=True)
    ends = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes]
    return pc.binary_join_element_wise(typed.cast(pa.string()), pa.array(ends).take(places), "")


def check_date_orders(tables: Mapping[str, RawTable], schema: Schema) -> None:
    """Refuse to read 06/01 in the schema's order, where new data's other dates show the other."""
    dates = {
        ColumnRef(name, column): (tables[name].columns[column].sample, table.format_of(column))
        for name, table in schema.tables.items()
        for column in table.dates or ()
    }
    for ref, (cells, order) in dates.items():
        if order in ORDERS[:2] and cells.times().doubt is not None:
            for other, (its_cells, stated) in dates.items():
                shown = None if stated else its_cells.times().style
                if shown in ORDERS[:2] and shown != order:
                    raise DataError(
                        f"{ref} was written as {order}, but {other} shows that this data is "
                        f"written as {shown}. Say how each is written, with date_format under its "
                        "table in a schema.toml beside the data, or write dates like 2024-01-31."
                    )


def proven_mark(raw: RawTable, schema: TableSchema) -> str | None:
    """Give the decimal mark that a table's numbers prove, if they agree."""
    columns = (raw.columns[name].without(schema.missing_in(name)) for name in schema.numeric or ())
    marks = {cells.numbers().style for cells in columns} - {None}
    return marks.pop() if len(marks) == 1 else None


def _decimal_mark(
    name: str, column: str, raw: RawTable, schema: TableSchema, cells: Cells, row: int
) -> str:
    """Settle 1,234 or 1.234 by the table's other numbers, and then by its setting."""
    mark = proven_mark(raw, schema) or schema.decimal
    if mark is None and ("," in cells.plain[row].as_py() or raw.separator == ";"):
        problem = (
            "may have a decimal mark or a thousands mark. "
            f'Set decimal = "." or "," under [tables.{name}] in schema.toml.'
        )
        raise CellError.at(cells.plain, row, _where(name, column, raw), problem)
    return mark or "."


def _where(name: str, column: str, raw: RawTable) -> Callable[[int], str]:
    return lambda row: f"{name}.{column}, data row {raw.data_row(row)}"


def task_of(name: str, column: str, raw: RawTable, schema: TableSchema) -> Task:
    cells = raw.columns[column].without(schema.missing_in(column))
    if holds_dates(cells) and column not in (schema.categorical or ()):
        raise SchemaError(f"{name}.{column} holds dates. A target is a class or a number.")
    declared_class = column in (schema.categorical or ()) or cells.kind in ("truth", "category")
    is_stated = column in (schema.numeric or ())
    if not declared_class and (is_stated or role_of("", cells) in ("numeric", "dates")):
        numbers = cells.numbers().values
        numbers = numbers[np.isfinite(numbers)]
        distinct = np.unique(numbers[:1000])
        distinct = distinct if len(distinct) > MAX_NUMBERED_CLASSES else np.unique(numbers)
        few = len(distinct) <= min(MAX_NUMBERED_CLASSES, len(numbers) / ROWS_PER_CLASS)
        are_codes = few and (distinct == np.floor(distinct)).all()
        if is_stated or (len(distinct) > 2 and (not are_codes or _are_counts(column, numbers))):
            return "regression"
    labels = _classes(cells).labels
    if len(labels) > 2:
        _refuse_doubtful(name, column, labels, schema)
    return "binary" if len(labels) <= 2 else "multiclass"


def encode_target(name: str, column: str, raw: RawTable, schema: TableSchema, task: Task) -> Target:
    if task == "regression":
        return Target(name, column, task, read_numbers(name, column, raw, schema))
    classes = _classes(raw.columns[column].without(schema.missing_in(column)))
    count = len(classes.labels)
    if count > (2 if task == "binary" else MAX_CLASSES):
        if task == "binary":
            _refuse_doubtful(name, column, classes.labels, schema)
        limit = "a binary target has 2" if task == "binary" else f"the limit is {MAX_CLASSES:,}"
        raise DataError(
            f"{name}.{column} has {count:,} classes (such as "
            f"{', '.join(map(repr, classes.labels[:3]))}), but {limit}. "
            "Correct them, or set `task` or `missing` in schema.toml."
        )
    return Target(name, column, task, classes)


def _are_counts(column: str, numbers: Floats) -> bool:
    """Tell a few whole numbers that count something from those that number classes."""
    named = words(column)
    if _CLASS_WORDS.intersection(named[-1:]):
        return False
    if _COUNT_WORDS.intersection(named) or named[:2] == ("number", "of"):
        return True
    values, rows = np.unique(numbers, return_counts=True)
    tail = rows[rows.argmax() :]
    falls = (np.diff(tail) <= 2 * np.sqrt(tail[1:])).all()  # but for chance
    is_thin = len(values) >= MIN_COUNTS and tail[-1] <= THIN_TAIL * tail[0]
    return bool(values[0] == 0 and is_thin and falls)


def _classes(cells: Cells) -> Categories:
    """Among numbered classes, NA and its like are missing labels."""
    labels = cells.classes.labels
    absent = tuple(label for label in labels if label.lower() in _NO_CLASS)
    return cells.without(absent).classes if absent and cells.holds_numbers else cells.classes


def same_class(label: str, level: str) -> float:
    """Whether a label of other data is a model's class: 1 or 0, or NaN if it is no label.

    Files spell truth values their own way, and a part of a table may hold nothing but NA.
    """
    if label == level or label.lower() == level.lower() in ("true", "false"):
        return 1.0
    return np.nan if label.lower() in _NO_CLASS and level.lstrip("-").isdigit() else 0.0


def _refuse_doubtful(name: str, column: str, labels: Sequence[str], schema: TableSchema) -> None:
    """A stray spelling must not become a class without a word."""
    for label in labels:
        if label in _PERHAPS_MISSING and schema.missing is None:
            raise SchemaError(
                f"{name}.{column}: is {label!r} a class, or a missing label? Under [tables.{name}] "
                f'in schema.toml, set missing = ["{label}"] or missing = [].'
            )
    first: dict[str, str] = {}
    for label in labels:
        other = first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label:
            raise DataError(
                f"{name}.{column} has the classes {other!r} and {label!r}. Give them one spelling "
                'or, if they differ, set task = "multiclass" in schema.toml.'
            )
