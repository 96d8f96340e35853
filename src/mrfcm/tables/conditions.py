"""Conditions on a table's rows, such as `amount > 100`, for labels and what-ifs alike."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.cells.dates import ORDERS, to_times
from mrfcm.cells.numbers import CellError, to_numbers
from mrfcm.cells.text import spell, tidy_label
from mrfcm.errors import DataError, SettingError, UnknownNameError
from mrfcm.progress import notes
from mrfcm.tables.database import Database, column_of
from mrfcm.tables.durations import read_moment
from mrfcm.tables.encoded import Categories, Column, Numbers, Times
from mrfcm.tables.encoding import read_numbers, read_times
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.roles import holds_dates

Where = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SPELLINGS = {"==": "=", "<>": "!="}
_COMPARISON = re.compile(r"\s*(.+?)\s*(<=|>=|!=|<>|==|=|<|>)\s*(.*?)\s*", re.DOTALL)
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
# Before another comparison and outside quotes, so that "genre = rock and roll" stays whole.
_AND = re.compile(
    rf"([=<>,]\s*{_QUOTED})|(?:\s+and\s+|\s*&&?\s*)(?=(?:(?!\sand\s)[^&<>=])+[<>=])", re.I
)
_LISTED = re.compile(rf"\s*({_QUOTED}(?=\s*(?:,|$))|[^,]+)")
_SEVERAL = re.compile(r"\s(and|or)\s|\w\s*[,;|<>=]", re.I)


@dataclass(frozen=True)
class Condition:
    """A column, compared with a value. "=" and "!=" may compare it with any of several."""

    column: str
    operator: str
    values: tuple[object, ...]
    whole: str | None = None  # the text, if `values` are its parts between commas


def parse_conditions(where: object) -> tuple[Condition, ...]:
    """Read "a > 1 and b = x,y", {"b": ["x", "y"]}, or a list of those. All must hold.

    >>> [(c.column, c.operator, c.values) for c in parse_conditions("a > 1 and b <> x, 'y, z'")]
    [('a', '>', ('1',)), ('b', '!=', ('x', 'y, z'))]
    """
    if isinstance(where, Condition):
        return (where,)
    if isinstance(where, Mapping):
        return tuple(
            Condition(str(column), "=", tuple(v) if isinstance(v, list | tuple | set) else (v,))
            for column, v in where.items()
        )
    if isinstance(where, str):
        for joint in _AND.finditer(where):
            if not joint[1] and _COMPARISON.fullmatch(first := where[: joint.start()]):
                return parse_conditions([first, where[joint.end() :]])
        if parts := _COMPARISON.fullmatch(where):
            return (_condition(parts[1], _SPELLINGS.get(parts[2], parts[2]), parts[3]),)
    elif isinstance(where, list | tuple | set):
        return tuple(found for each in where for found in parse_conditions(each))
    raise SettingError(f"Write a condition like 'amount > 100' or 'type = credit', not {where!r}.")


def _condition(column: str, sign: str, text: str) -> Condition:
    listed = [unquoted(each.strip()) for each in _LISTED.findall(text) if each.strip()]
    if sign in _ORDERINGS or len(listed) < 2:
        return Condition(column, sign, (unquoted(text),))
    return Condition(column, sign, tuple(listed), whole=text)


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def rows_meeting(
    db: Database, table: str, conditions: Iterable[Condition], must_occur: bool = False
) -> Bools:
    """Mark the rows that meet every condition.

    As in SQL, an empty cell is neither equal nor unequal to a value. Only "= None" finds it.
    A category that no row has gets a note or, with `must_occur`, is refused.
    """
    met = np.ones(db.tables[table].size, bool)
    for condition in conditions:
        column = TypedColumn.of(db, table, condition.column)
        if condition.operator in _ORDERINGS:
            met &= _ordered(db, column, condition)
        else:
            listed, is_empty = _listed(column, condition, must_occur)
            met &= listed if condition.operator == "=" else ~listed & ~is_empty
    return met


@dataclass(frozen=True, eq=False)
class TypedColumn:
    """A column's values, and how to read a value that a user gives for it."""

    ref: ColumnRef
    column: Column
    date_format: str | None

    @classmethod
    def of(cls, db: Database, table: str, name: str) -> Self:
        """An input is taken in its role, and any other column as categories."""
        name, section = column_of(db, table, str(name)), db.schema.tables[table]
        column = db.tables[table].columns.get(name)
        if db.schema.is_target(table, name) and db.schema.task == "regression":
            column = db.target.values
        if column is None and (kind := (section.types or {}).get(name)) in ("number", "date"):
            read = read_numbers if kind == "number" else read_times
            column = read(table, name, db.raw(table), section)
        if column is None:
            column = db.raw(table).columns[name].without(section.missing_in(name)).classes
        return cls(ColumnRef(table, name), column, section.format_of(name))

    def read(self, values: Sequence[object]) -> Floats:
        """Read values as the column's numbers or times. None is NaN."""
        plain = [int(value) if isinstance(value, bool) else value for value in values]
        if not isinstance(self.column, Times):
            return to_numbers(plain, lambda _: str(self.ref))
        if self.date_format is None or self.date_format in ORDERS:
            return to_times(plain, lambda _: str(self.ref))
        # The column counts time in plain numbers, so the values may too.
        times = (
            read_moment(each, self.date_format, str(self.ref)) if spell(each) else np.nan
            for each in plain
        )
        return np.fromiter(times, float)

    def label_of(self, value: object) -> str | None:
        """The column's own spelling of a category, if it has one that differs in case at most."""
        assert isinstance(self.column, Categories)
        if callable(value) or np.ndim(value):  # type: ignore[arg-type]
            raise SettingError(f"{self.ref} takes one value, not {value!r}.")
        text = tidy_label(spell(value))
        if text in self.column.labels:
            return text
        alike = [label for label in self.column.labels if label.casefold() == text.casefold()]
        return alike[0] if len(alike) == 1 else None

    def note_absent(self, text: str) -> None:
        notes.warning("No row has %s = %r at present.", self.ref, text)


def _ordered(db: Database, typed: TypedColumn, condition: Condition) -> Bools:
    column = typed.column
    if isinstance(column, Categories):
        column = _in_order(db, typed.ref, column)
        typed = TypedColumn(typed.ref, column, typed.date_format)
    (bound,) = typed.read(condition.values)
    if np.isnan(bound):
        raise SettingError(f"Give a value after {condition.column} {condition.operator}.")
    met: Bools = _ORDERINGS[condition.operator](column.values, bound)
    return met


def _in_order(db: Database, ref: ColumnRef, column: Categories) -> Numbers | Times:
    """Codes, keys and ignored columns can be compared if they hold numbers or dates."""
    raw, section = db.raw(ref.table), db.schema.tables[ref.table]
    cells = raw.columns[ref.column].without(section.missing_in(ref.column))
    if cells.holds_numbers or not column.labels:
        return read_numbers(*ref, raw, section)
    if holds_dates(cells):
        return read_times(*ref, raw, section)
    raise DataError(
        f"{ref} holds categories such as {column.labels[-1]!r}, which have no order. "
        "Compare it with = or !=."
    )


def _listed(typed: TypedColumn, condition: Condition, must_occur: bool) -> tuple[Bools, Bools]:
    """Mark the cells that hold one of a condition's values, and those that are empty."""
    column, values = typed.column, _values(typed, condition)
    if isinstance(column, Categories):
        codes = [_code(typed, column, value, must_occur) for value in values]
        return np.isin(column.codes, [c for c in codes if c is not None]), column.codes < 0
    wanted, is_empty = typed.read(values), np.isnan(column.values)
    return np.isin(column.values, wanted) | (is_empty & np.isnan(wanted).any()), is_empty


def _values(typed: TypedColumn, condition: Condition) -> Sequence[object]:
    """Commas part values, unless they belong to one: "Smith, Ann", or "Jan 31, 2024"."""
    whole = condition.whole
    if whole is None or isinstance(typed.column, Numbers):
        return condition.values
    if isinstance(typed.column, Categories):
        return condition.values if typed.label_of(whole) is None else [whole]
    try:
        to_times([whole])
    except CellError:
        return condition.values
    return [whole]


def _code(typed: TypedColumn, column: Categories, value: object, must_occur: bool) -> int | None:
    if (label := typed.label_of(value)) is not None:
        return column.labels.index(label)
    if not (text := tidy_label(spell(value))):
        return -1
    if _SEVERAL.search(text):
        # Read as one value, "a or b" would match no row, and with != every row.
        raise SettingError(
            f"No row has {typed.ref} = {text!r}. Join conditions with 'and'. For any of several "
            f"values, write '{typed.ref.column} = a,b'."
        )
    if must_occur:
        raise UnknownNameError.among("value", text, column.labels, str(typed.ref))
    typed.note_absent(text)
    return None
