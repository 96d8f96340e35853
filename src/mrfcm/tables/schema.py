"""The description of a database, in the shape of schema.toml. None means "not stated"."""

import datetime
import os
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
import tomli_w

from mrfcm.atomic import replacing
from mrfcm.errors import FileError, SchemaError, UnknownNameError, setting
from mrfcm.tables.encoded import Task
from mrfcm.tables.names import ColumnRef

Names = tuple[str, ...]
Values = tuple[str | float, ...]
Decimal = Literal[".", ","]
ValueType = Literal["number", "date", "text", "truth"]
DateFormat = Literal[
    "dmy", "mdy", "ymd", "ym", "year", "days", "serial", "julian",
    "seconds", "milliseconds", "microseconds", "nanoseconds",
]  # fmt: skip

ROLES = ("numeric", "categorical", "dates", "text")
EVERY_COLUMN = "*"


def as_names(names: str | Iterable[str] | None) -> Names:
    return (names,) if isinstance(names, str) else tuple(names or ())


def one_or_many(names: Names) -> str | Names:
    return names[0] if len(names) == 1 else names


def by_column(missing: Values | dict[str, Values] | None) -> dict[str, Values]:
    if isinstance(missing, dict):
        return missing
    return {} if missing is None else {EVERY_COLUMN: missing}


def all_missing(*stated: Values | dict[str, Values] | None) -> Values | dict[str, Values] | None:
    """Join several settings of `missing`."""
    joined: dict[str, Values] = {}
    for each in stated:
        for column, values in by_column(each).items():
            joined[column] = tuple(dict.fromkeys((*joined.get(column, ()), *values)))
    return joined if joined.keys() - {EVERY_COLUMN} else joined.get(EVERY_COLUMN)


class _Section(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ForeignKey(_Section, frozen=True):
    source: str | Names = msgspec.field(name="from")
    to: str | Names  # "table.column" for each of `columns`, or a table for its primary key

    @property
    def columns(self) -> Names:
        return as_names(self.source)

    def ends(self, tables: Collection[str]) -> tuple[ColumnRef, ...]:
        """The columns that it points at, each in one of `tables`."""
        return tuple(ColumnRef.parse(to, tables) for to in as_names(self.to))


class TableSchema(_Section, frozen=True):
    file: str | None = None
    primary_key: str | Names | None = None
    foreign_keys: tuple[ForeignKey, ...] | None = None
    time: str | bool | None = None  # a column, or False for none
    # When a column's value became known: with its row, from a date in the row, or (False) only
    # as of today. Unless it is listed, a date is known from itself and anything else with its row.
    known: dict[str, bool | str] | None = None
    because: dict[str, str] | None = None  # why inference put a column in `known`; for people
    undirected: bool | None = None
    numeric: Names | None = None
    categorical: Names | None = None
    dates: Names | None = None
    text: Names | None = None  # free text and identifiers, which are not inputs
    ignore: Names | None = None
    missing: Values | dict[str, Values] | None = None  # for all columns, or by column and "*"
    decimal: Decimal | None = None
    date_format: DateFormat | dict[str, DateFormat] | None = None
    first_year: dict[str, int] | None = None  # of the hundred that two-digit years stand for
    local_times: Names | None = None  # dates whose hour and day are those written, not UTC's
    units: dict[str, str] | None = None
    labels: dict[str, str] | None = None  # what people call a column, for all that they read
    ticks: Names | None = None  # categories in which an empty cell is an answer too
    ordered: dict[str, Names] | None = None  # categories from lowest to highest
    categories: dict[str, Names] | None = None  # the spellings that others are matched to
    derived: dict[str, str] | None = None  # SQL over the row; each may read those before it
    where: str | None = None  # SQL for the rows to use
    labelled_where: str | None = None  # SQL for the rows whose target counts; the rest have none
    keys_from: str | None = None  # "log.column": each of its values has a row, stored or not
    stored: bool | None = None  # with `keys_from`: whether the source has the table itself too
    types: dict[str, ValueType] | None = None  # of the columns that expressions read or give

    @property
    def key(self) -> Names:
        """The columns of the primary key."""
        return as_names(self.primary_key)

    @property
    def row_key(self) -> Names:
        """What tells new data's rows apart. One key at two times is two things that happened."""
        return self.key and tuple(dict.fromkeys((*self.key, *as_names(self.time_column))))

    @property
    def inputs(self) -> Names:
        return (*(self.numeric or ()), *(self.categorical or ()), *(self.dates or ()))

    @property
    def time_column(self) -> str | None:
        return self.time if isinstance(self.time, str) else None

    @property
    def known_dates(self) -> Names:
        """The dates from which other columns are known."""
        return tuple(dict.fromkeys(v for v in (self.known or {}).values() if isinstance(v, str)))

    @property
    def is_only_keys(self) -> bool:
        """Whether a log gives all that the table holds, so that the source need not have it."""
        return self.keys_from is not None and not (self.inputs or self.foreign_keys or self.types)

    @property
    def is_stored(self) -> bool:
        """Whether the source has this table, and not just a log that names its keys."""
        is_shown = bool(self.file or self.text or self.ignore)
        return not self.is_only_keys or (is_shown if self.stored is None else self.stored)

    @property
    def subject_key(self) -> ForeignKey | None:
        """The one foreign key of a table that holds nothing but cut-offs; None for any other."""
        keys = self.foreign_keys or ()
        is_bare = len(keys) == 1 and self.inputs == (self.time_column,)
        return keys[0] if is_bare and self.time_column not in keys[0].columns else None

    def missing_in(self, column: str) -> Values:
        """The values that the schema says are missing in a column."""
        stated = by_column(self.missing)
        return (*stated.get(EVERY_COLUMN, ()), *stated.get(column, ()))

    def unit_of(self, column: str) -> str | None:
        return (self.units or {}).get(column)

    def format_of(self, column: str) -> DateFormat | None:
        formats = self.date_format
        return formats.get(column) if isinstance(formats, dict) else formats


class Schema(_Section, frozen=True):
    target: str | None = None
    task: Task | None = None
    horizon: str | None = None
    cutoff: str | None = None  # one date for all entities, whose table then has no time
    event: str | int | float | bool | None = None  # of two classes, the one to look out for
    ignore: Names | None = None  # whole tables, or "table.column"
    accept: Names | None = None
    rising: Names | None = None
    falling: Names | None = None
    depth: Annotated[int, msgspec.Meta(ge=0)] | None = None
    paths: tuple[Names, ...] | None = None
    missing: tuple[str | float, ...] | None = None  # these three hold for every table
    decimal: Decimal | None = None
    date_format: DateFormat | None = None
    tables: dict[str, TableSchema] = {}

    @property
    def is_resolved(self) -> bool:
        """Whether every key and role is stated, so that nothing is left to infer."""
        fields = ("primary_key", "foreign_keys", *ROLES)
        stated = (getattr(each, f) is not None for each in self.tables.values() for f in fields)
        return bool(self.tables) and all(stated)

    @property
    def target_ref(self) -> ColumnRef:
        """The target's table and column, in a schema that a database or a model gives."""
        if not self.target:
            raise no_target()
        return ColumnRef.parse(self.target, self.tables)

    @property
    def has_cutoffs(self) -> bool:
        """Whether entities are predicted as of a time, their own or a common one."""
        own = self.tables.get(self.target_ref.table) if self.target else None
        return bool(self.cutoff or (own and own.time))

    @property
    def labels(self) -> tuple[tuple[str, str, str], ...]:
        """Each labelled column's table, its name and its label."""
        stated = ((name, table.labels or {}) for name, table in self.tables.items())
        return tuple((name, *each) for name, labels in stated for each in labels.items())

    def holds_target(self, table: str) -> bool:
        return bool(self.target) and self.target_ref.table == table

    def is_target(self, table: str, column: str) -> bool:
        return self.target == str(ColumnRef(table, column))

    def with_table(self, name: str, table: TableSchema) -> "Schema":
        return msgspec.structs.replace(self, tables={**self.tables, name: table})

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as schema.toml."""
        with replacing(path) as draft:
            draft.write_text(tomli_w.dumps(msgspec.to_builtins(self)), encoding="utf-8")


SchemaLike = Schema | Mapping[str, Any] | str | os.PathLike[str]


def no_target() -> SchemaError:
    return SchemaError(
        f"No target is named. Give {setting('target', 'table.column')}, "
        "or set target in schema.toml."
    )


def load_schema(schema: SchemaLike) -> Schema:
    """Read a schema from a TOML or JSON file, or from a dict of the same shape."""
    if isinstance(schema, Schema):
        return schema
    if isinstance(schema, Mapping):
        return _convert(schema, "the schema")
    if not isinstance(schema, str | os.PathLike):
        raise SchemaError(f"A schema is a path or a dict, not a {type(schema).__name__}.")
    path = Path(schema)
    try:
        text = path.read_text(encoding="utf-8-sig")
        plain = msgspec.json.decode(text) if path.suffix == ".json" else tomllib.loads(text)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, msgspec.DecodeError) as error:
        raise SchemaError(f"Cannot read {path}: {error}.") from error
    return _convert(plain, str(path))


def _convert(plain: Any, place: str) -> Schema:
    if isinstance(plain, Mapping) and isinstance(plain.get("cutoff"), datetime.date | int | float):
        plain = {**plain, "cutoff": str(plain["cutoff"])}
    try:
        schema = msgspec.convert(plain, Schema)
    except msgspec.ValidationError as error:
        raise _explained(plain, place, error) from None
    for name, table in schema.tables.items():
        if table.time is True:
            raise SchemaError(f"In {place}, time of [tables.{name}] must be a column or false.")
    return schema


def _explained(plain: Any, place: str, error: msgspec.ValidationError) -> Exception:
    """Find the key at fault: msgspec names no table and offers no nearest name."""
    sections: list[tuple[str, Any, type[_Section]]] = []
    if isinstance(plain, Mapping) and isinstance(tables := plain.get("tables"), Mapping):
        for name, table in tables.items():
            keys = table.get("foreign_keys") if isinstance(table, Mapping) else None
            for key in keys if isinstance(keys, list | tuple) else ():
                sections.append((f"a foreign key of [tables.{name}] in {place}", key, ForeignKey))
            sections.append((f"[tables.{name}] of {place}", table, TableSchema))
    sections.append((place, plain, Schema))
    for where, section, kind in sections:
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        for key, value in section.items() if isinstance(section, Mapping) else ():
            if key not in fields:
                return UnknownNameError.among("key", key, fields, where)
            try:
                msgspec.convert(value, fields[key])
            except msgspec.ValidationError as wrong:
                return SchemaError(f"In {where}, {key} is wrong: {wrong}.{_HINTS.get(key, '')}")
    return SchemaError(f"In {place}: {error}.")


_HINTS = {
    "task": " Choose from binary, multiclass and regression.",
    "known": ' Write { promised = true, close_value = "close_date", updated_at = false }.',
    "missing": ' Write ["refused", -999] or, under a table, { score = [0] }.',
    "ordered": ' Write { size = ["small", "medium", "large"] }, with every value in quotes.',
    "derived": ' Write { late = "delivered > promised" }.',
    "where": """ Write one condition in quotes, such as "status <> 'cancelled'".""",
    "decimal": ' Choose "." or ",".',
    "date_format": f" Choose from {', '.join(get_args(DateFormat))}.",
    "foreign_keys": ' Write [{ from = "column", to = "table.column" }].',
} | dict.fromkeys((*ROLES, "ignore", "accept", "rising", "falling"), ' Write a list: ["name"].')
