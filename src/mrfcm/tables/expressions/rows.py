"""Work out a table's derived columns, and keep the rows that its `where` asks for."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from mrfcm.arrays import Bools
from mrfcm.cells.dates import DAY
from mrfcm.errors import DataError, UnknownNameError
from mrfcm.tables.encoding import read_numbers, read_times
from mrfcm.tables.expressions.columns import (
    behind,
    conditions_of,
    has_expressions,
    place_of,
    read_by,
    reading_of,
)
from mrfcm.tables.expressions.rewriting import ON_THE_CLOCK, Typed, typed, typed_condition
from mrfcm.tables.expressions.syntax import DIALECT, ExpressionError, shown
from mrfcm.tables.key_table import key_tables, with_all_keys_of
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Schema, TableSchema, ValueType
from mrfcm.tables.spellings import respelled, truth_of

MAX_TEXT = 10_000  # characters by which a derived text may exceed the longest that it reads
LAST_SECOND = 2.5e11  # from 1970, in either direction

# The parsed tree is checked first. This is the second fence.
_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "lock_configuration": True,
}
_SQL_TYPES = {"number": "DOUBLE", "date": "DOUBLE", "text": "TEXT", "truth": "BOOLEAN"}


def sealed_engine() -> Any:
    """A DuckDB that reaches no file, extension, variable of ours or server."""
    import duckdb

    return duckdb.connect(config=_SEALED)


def all_applied(tables: Mapping[str, RawTable], schema: Schema) -> dict[str, RawTable]:
    """The tables as the schema makes them: with all of a log's keys, and their expressions."""

    def made(name: str, raw: RawTable) -> RawTable:
        table = schema.tables.get(name)
        return raw if table is None else applied(name, raw, table, label_of(schema, name))

    longer = {
        name: with_all_keys_of(made(log, tables[log]), column, tables.get(name), key)
        for name, key, (log, column) in key_tables(schema, tables)
    }
    return {name: made(name, raw) for name, raw in {**tables, **longer}.items()}


def label_of(schema: Schema, name: str) -> str | None:
    """The target's column, if `labelled_where` bears on it."""
    is_limited = schema.tables[name].labelled_where and schema.holds_target(name)
    return schema.target_ref.column if is_limited else None


def steps_of(table: TableSchema) -> frozenset[str]:
    """All of a table's expressions, as `RawTable.done` lists them."""
    steps = [*(table.derived or {}).items(), *((None, text) for text in conditions_of(table))]
    return frozenset(_step(*each) for each in steps)


def _step(column: str | None, text: str) -> str:
    return repr((column, text))


def available(name: str, raw: RawTable, table: TableSchema) -> list[str]:
    """The derived columns that are stored, or that can be worked out from those that are."""
    present = set(raw.columns)
    for column, text in (table.derived or {}).items():
        present.update([column] if present.issuperset(read_by(name, table, text, column)) else ())
    return [column for column in table.derived or () if column in present]


def refuse_lacking(name: str, raw: RawTable, table: TableSchema, needed: Collection[str]) -> None:
    """Name the stored column for want of which a derived one, or the filter, is not to be had."""
    derived = table.derived or {}
    users = {f"{c} = {shown(derived[c])}": [c] for c in needed if c in derived}
    if table.where is not None and _step(None, table.where) not in raw.done:
        users[f"the filter {shown(table.where)}"] = list(read_by(name, table, table.where))
    for user, columns in users.items():
        lacking = behind(name, table, set(columns) - raw.columns.keys()) - raw.columns.keys()
        for column in sorted(lacking - derived.keys()):
            where = f"table {name!r}, which is needed for {user}"
            raise UnknownNameError.among("column", column, raw.columns, where)


def applied(name: str, raw: RawTable, table: TableSchema, label: str | None = None) -> RawTable:
    """The table as its expressions make it. A derived column whose inputs are absent is absent."""
    if not has_expressions(table):
        return raw
    reading = reading_of(table)
    key = msgspec.json.encode((reading, label))
    if key not in raw.versions:
        raw.versions[key] = _applied(name, raw, replace(reading, numeric=table.numeric), label)
    return raw.versions[key]


def _applied(name: str, raw: RawTable, table: TableSchema, label: str | None) -> RawTable:
    done, early = raw.done, set()
    if table.where is not None and _step(None, table.where) not in done:
        # The filter comes as early as it can, so that no cell of a row that goes has to be read.
        early = behind(name, table, read_by(name, table, table.where))
        raw = _with_derived(name, raw, table, early)
        refuse_lacking(name, raw, table, ())
        raw = raw.filtered(meeting(name, raw, table, table.where))
    raw = _with_derived(name, raw, table, set(table.derived or ()) - early)
    condition, columns = table.labelled_where, dict(raw.columns)
    if label in columns and condition is not None and _step(None, condition) not in done:
        cells = columns.pop(label)
        if raw.columns.keys() >= set(read_by(name, table, condition)):
            rows = pa.array(np.arange(raw.size), mask=~meeting(name, raw, table, condition))
            columns = {**raw.columns, label: cells.taken(rows)}
    return RawTable(columns, raw.size, raw.separator, raw.origin, done)


def _with_derived(name: str, raw: RawTable, table: TableSchema, wanted: set[str]) -> RawTable:
    for column, text in (table.derived or {}).items():
        is_due = column in wanted and _step(column, text) not in raw.done
        if is_due and raw.columns.keys() >= set(read_by(name, table, text, column)):
            found = typed(text, table.types or {}, place := place_of(name, column))
            cells = _cells(_evaluated(name, raw, table, found, place, text), found.type)
            columns = {**raw.columns, column: Cells(cells)}
            raw = RawTable(columns, raw.size, raw.separator, raw.origin, raw.done)
    return raw


def meeting(name: str, raw: RawTable, table: TableSchema, condition: str) -> Bools:
    """Mark the rows for which a condition is true. As in SQL, NULL is not."""
    found = typed_condition(condition, table.types or {}, place := place_of(name))
    met = pc.fill_null(_evaluated(name, raw, table, found, place, condition), False)
    return np.asarray(met.to_numpy(), bool)


def counted(name: str, raw: RawTable, table: TableSchema) -> Bools:
    """Mark the rows that meet both filters, in a table from which none was dropped."""
    met = [meeting(name, raw, table, condition) for condition in conditions_of(table)]
    return np.asarray(np.logical_and.reduce([np.ones(raw.size, bool), *met]))


def _evaluated(
    name: str, raw: RawTable, table: TableSchema, found: Typed, place: str, text: str
) -> pa.ChunkedArray:
    """The engine is given the values that the expression reads, under names of ours."""
    import duckdb

    tree, names = found.tree.copy(), dict[tuple[str, bool], str]()
    for node in (node for node in tree.walk() if node.key == "column"):
        wanted = node.name, bool(node.meta.get(ON_THE_CLOCK))
        node.this.set("this", names.setdefault(wanted, f"c{len(names)}"))
    values = {own: _operand(name, raw, table, *wanted) for wanted, own in names.items()}
    query = f"SELECT CAST({tree.sql(DIALECT)} AS {_SQL_TYPES[found.type or 'number']}) FROM t"
    try:
        with sealed_engine() as engine:
            engine.register("t", pa.table(values or {"c": pa.nulls(raw.size, pa.bool_())}))
            result = engine.sql(query).to_arrow_table().column(0)
    except duckdb.Error as error:
        said = str(error).partition("\n")[0].split("Error: ")[-1].rstrip(".!")
        raise ExpressionError.of(place, text, f"it cannot be worked out. {said}.") from None
    if found.type == "text" and _longest(result) > MAX_TEXT + max(
        map(_longest, values.values()), default=0
    ):
        raise ExpressionError.of(place, text, f"it gives text of over {MAX_TEXT:,} characters.")
    return result


def _longest(cells: Any) -> int:
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    return (pc.max(pc.utf8_length(cells)).as_py() or 0) if is_text else 0


def _operand(
    name: str, raw: RawTable, table: TableSchema, column: str, on_the_clock: bool
) -> pa.Array:
    kind, cells = (table.types or {})[column], raw.columns[column]
    if kind == "date":
        times = read_times(name, column, raw, table)
        return pa.array(times.on_the_clock if on_the_clock else times.values, from_pandas=True)
    if kind == "number" and cells.kind == "time":  # a count of days, which an edit has rewritten
        return pa.array(cells.times().values / DAY, from_pandas=True)
    if kind == "number":
        numeric = tuple(each for each in table.numeric or () if each in raw.columns)
        numbers = read_numbers(name, column, raw, replace(table, numeric=numeric or (column,)))
        return pa.array(numbers.values, from_pandas=True)
    found = cells.without(table.missing_in(column)).classes
    found = respelled(found, (table.categories or {}).get(column, ()))
    codes = pa.array(found.codes, mask=found.codes < 0)
    if kind == "text":
        return pa.array(found.labels, pa.large_string()).take(codes)
    truths = [truth_of(label) for label in found.labels]
    if None in truths:
        raise DataError(
            f"{name}.{column} holds {found.labels[truths.index(None)]!r}, where an expression "
            f"needs true or false. Correct it, or list it in `missing` under [tables.{name}]."
        )
    return pa.array([*map(bool, truths)], pa.bool_()).take(codes)


def _cells(values: pa.ChunkedArray, kind: ValueType | None) -> pa.ChunkedArray:
    if kind in ("text", "truth"):
        return values.cast(pa.large_string() if kind == "text" else pa.bool_())
    numbers = values.to_numpy()
    is_empty = ~(np.abs(numbers) < (LAST_SECOND if kind == "date" else np.inf))
    if kind != "date":
        return pa.chunked_array([pa.array(numbers, pa.float64(), mask=is_empty)])
    ticks = np.rint(np.where(is_empty, 0, numbers) * 1e6).astype(np.int64)
    return pa.chunked_array([pa.array(ticks, pa.timestamp("us"), mask=is_empty)])


def edited(name: str, new: RawTable, old: RawTable, table: TableSchema) -> RawTable:
    """Mark in a table's replacement the derived columns that still hold, or that it sets itself."""
    same = {column for column, cells in new.columns.items() if old.columns.get(column) is cells}
    done = set()
    for column, text in (table.derived or {}).items():
        inputs = set(read_by(name, table, text, column))
        if column in new.columns and (inputs <= same or not inputs <= new.columns.keys()):
            done.add(_step(column, text))
        else:
            same.discard(column)
    return RawTable(new.columns, new.size, new.separator, new.origin, frozenset(done))


def unfiltered(raw: RawTable, table: TableSchema) -> RawTable:
    """Let all of a table's rows stay, whatever its `where` says of them."""
    done = raw.done | {_step(None, table.where or "")}
    return RawTable(raw.columns, raw.size, raw.separator, raw.origin, done)


def with_names(name: str, raw: RawTable, table: TableSchema, is_resolved: bool) -> RawTable:
    """A table for its columns' names alone, the derived ones among them."""
    derived = available(name, raw, table) if is_resolved else table.derived or ()
    empty = {column: Cells(pa.chunked_array([], pa.null())) for column in derived}
    columns = {**raw.columns, **empty}
    return RawTable(columns, raw.size, raw.separator, raw.origin, raw.done) if empty else raw
