"""Related tables, from any source, with their schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import pyarrow as pa
from msgspec.structs import replace

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.read import to_arrow
from mrfcm.errors import SchemaError, SettingError, UnknownNameError
from mrfcm.lazy import lazy
from mrfcm.memory import Memory, MemoryLike
from mrfcm.tables.encoded import Categories, Link, Table, Target, Times
from mrfcm.tables.encoding import (
    check_date_orders,
    encode_table,
    encode_target,
    read_numbers,
    task_of,
)
from mrfcm.tables.entities import find_rows, keys_of
from mrfcm.tables.expressions.columns import any_expressions
from mrfcm.tables.expressions.rows import (
    all_applied,
    edited,
    refuse_lacking,
    unfiltered,
    with_names,
)
from mrfcm.tables.expressions.stating import (
    Expressions,
    is_column,
    with_derived_target,
    with_expressions,
)
from mrfcm.tables.expressions.syntax import looks_like_expression
from mrfcm.tables.infer.date_parts import with_joined_dates
from mrfcm.tables.infer.expressions import check_results, with_types
from mrfcm.tables.infer.schema import resolve
from mrfcm.tables.key_table import key_tables
from mrfcm.tables.links import Joins, follow_links, report_orphans, still_valid
from mrfcm.tables.names import ColumnRef, find, match, split_name
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import Schema, SchemaLike, TableSchema, as_names, load_schema, no_target
from mrfcm.tables.schema_edits import (
    Tables,
    aligned,
    bound,
    closed,
    columns_of,
    ignoring,
    narrowed,
    reading_as,
    retargeted,
    with_files_of,
    with_target,
    with_task,
)
from mrfcm.tables.sources.open import local_path, own_schema, read_source
from mrfcm.tables.sources.sizing import is_spark, is_too_large


class Database:
    """Related tables with their schema, as `fit`, `evaluate` and `predict` take them.

    Make one with `Database.open`. It never changes: each `with_` method gives a new one that
    shares its work. Keys, roles and formats are inferred on first use.

    Tables that are too large for the memory, or that are on Spark, stay where they are. Such a
    database has its schema and can be amended, but a member that gives rows raises `SettingError`.

    >>> db = Database.open(
    ...     {
    ...         "customers": {"id": [1, 2], "left": ["no", "yes"]},
    ...         "orders": {"customer_id": [2, 2, 1], "total": [9.5, 3.0, 4.0]},
    ...     },
    ...     target="customers.left",
    ... )
    >>> db
    <Database: customers (2 rows), orders (3 rows); target customers.left>
    >>> db.schema.task, db.schema.tables["orders"].foreign_keys[0].to
    ('binary', 'customers.id')
    >>> db.links[0].parent_rows.tolist()
    [1, 1, 0]
    >>> db.find([2]).tolist()
    [1]
    >>> db.ignoring(["orders.total"]).schema.tables["orders"].inputs
    ()
    """

    is_whole = True
    """Whether its rows are in this process's memory."""
    is_on_spark = False
    """Whether its tables are Spark data frames."""
    # What the data's own schema says of its writing, which holds under any model's schema.
    _writing = Schema()
    read_from: tuple[Path, ...] = ()
    """The folder or file that it was opened from, and its schema's. No result replaces them."""

    def __init__(
        self,
        raw: Tables,
        user_schema: Schema,
        source_schema: Schema,
        is_resolved: bool,
        joins: Joins | None = None,
    ) -> None:
        """Use `Database.open`. If `is_resolved`, nothing is inferred."""
        self._raw = aligned(raw, user_schema)
        if not is_resolved:
            user_schema = with_derived_target(user_schema, columns_of(self._raw))
        self._user_schema = user_schema
        self._source_schema = source_schema
        self.is_resolved = is_resolved
        self._joins = {} if joins is None else joins

    @classmethod
    def open(
        cls,
        source: Any,
        schema: SchemaLike | None = None,
        *,
        target: str | None = None,
        ignore: Sequence[str] = (),
        derived: Expressions = (),
        where: Expressions = (),
        memory: MemoryLike = None,
    ) -> "Database":
        """Open a folder, a file, a server's URL, {name: frame} or a Spark session.

        Args:
            source: A folder of tables, a CSV, Parquet, Excel, SQLite or DuckDB file, a PostgreSQL
                or MySQL URL, one frame, {name: frame}, a Spark session, or another database.
            schema: A path, a dict or a `Schema`. Without it, a folder's schema.toml is read. What
                it leaves out is inferred on first use.
            target: The column to predict, as "table.column", or a SQL expression over a row. It
                overrules the schema's.
            ignore: Tables, and columns as "table.column", to leave out.
            derived, where: More columns, and the rows to use, as in `with_expressions`.
            memory: A limit such as "4GB"; by default, half of the machine's. Tables too large for
                it are kept on disk. `fit`, `evaluate` and `predict` work on them as they are.

        Raises:
            InputError: The source cannot be read, or the schema does not fit it.
        """
        if isinstance(source, Database):
            db = source if schema is None else source.with_schema(schema)
            db = db if memory is None else db.with_memory(Memory.of(memory))
        elif isinstance(schema, Schema) and schema.is_resolved:
            own = own_schema(source)
            written = reading_as(schema, own)
            db = cls._read(source, with_files_of(written, own), True, Memory.of(memory))
            db = db._with(written, is_resolved=True)  # A model keeps no path of this machine.
            db._writing = own
            db._noting(source)
        else:
            user_schema = own_schema(source) if schema is None else load_schema(schema)
            user_schema = user_schema if target is None else with_target(user_schema, target)
            user_schema = replace(
                user_schema, ignore=(*(user_schema.ignore or ()), *as_names(ignore)) or None
            )
            if not (derived or where):
                db = cls._read(source, user_schema, False, Memory.of(memory))
                return db._noting(source, schema)
            # The expressions may read what is ignored, and the target may read what they derive.
            tables = tuple(name for name in user_schema.ignore or () if "." not in name)
            plain = replace(user_schema, ignore=tables, target=_if_a_name(user_schema.target))
            db = cls._read(source, plain, False, Memory.of(memory))._noting(source, schema)
            stated = with_expressions(user_schema, columns_of(db._raw), derived, where)
            return db._with(stated, is_resolved=False)
        db = db.with_expressions(derived, where)
        return (db if target is None else db.with_target(target)).ignoring(ignore)

    @classmethod
    def _read(
        cls, source: Any, user_schema: Schema, is_resolved: bool, memory: Memory
    ) -> "Database":
        stays = is_spark(source) or is_too_large(source, user_schema, is_resolved, memory)
        read = None if stays else read_source(source, user_schema, is_resolved, memory)
        if read is None or read.spooled:
            from mrfcm.large.open import open_large

            return open_large(read or source, user_schema, is_resolved, memory)
        raw = {name: RawTable.of(frame) for name, frame in read.frames.items()}
        return cls(raw, user_schema, read.source_schema, is_resolved)

    def _noting(self, *inputs: object) -> Self:
        self.read_from = tuple(path.absolute() for path in map(local_path, inputs) if path)
        return self

    @property
    def _stored(self) -> Tables:
        """The only way to the cells. Elsewhere, `_raw` is asked for nothing but names."""
        return self._raw

    @lazy
    def _rows(self) -> Tables:
        """The cells, with the derived columns, of the rows that are used."""
        return all_applied(self._stored, self._typed)

    @lazy
    def _named(self) -> Tables:
        """The tables for their names alone, which include those of derived columns."""
        sections, tables = self._given.tables, dict(self._raw)
        for name, key, _ in key_tables(self._user_schema, self._raw):
            if sections[name].is_only_keys:
                tables.setdefault(name, RawTable.of(pa.table({key: pa.nulls(0)})))
        return {
            name: with_names(name, raw, sections.get(name, TableSchema()), self.is_resolved)
            for name, raw in tables.items()
        }

    @lazy
    def _given(self) -> Schema:
        if self.is_resolved:
            return self._user_schema
        return with_joined_dates(self._user_schema, self._raw, self._some_rows)

    @lazy
    def _typed(self) -> Schema:
        """The schema as it was given, and how its expressions read their columns."""
        if self.is_resolved or not any_expressions(self._given):
            return self._given
        checked = bound(self._given, self._named, self._source_schema)
        schema = with_types(self._given, checked, self._some_rows())
        ignored = schema.tables.keys() - checked.tables.keys()
        return replace(schema, tables={n: t for n, t in schema.tables.items() if n not in ignored})

    def _some_rows(self) -> Tables:
        return self._stored

    @lazy
    def schema(self) -> Schema:
        """The schema with every key, role and format filled in."""
        if self.is_resolved:
            return narrowed(self._user_schema, self._named)
        return self._inferred_schema()

    def _inferred_schema(self) -> Schema:
        rows = self._rows
        check_results(self._typed, self._stored)
        schema = resolve(self._typed, rows, self._source_schema, self._stored)
        report_orphans(follow_links(schema, rows, self._joins), schema, rows, strict=True)
        return schema

    @lazy
    def tables(self) -> Mapping[str, Table]:
        """Each table's inputs as arrays."""
        rows, sections = self._rows, self.schema.tables.items()
        if self.is_resolved:
            check_date_orders(rows, self.schema)
        return MappingProxyType({name: encode_table(name, rows[name], t) for name, t in sections})

    @lazy
    def links(self) -> Sequence[Link]:
        """Each foreign key as row numbers."""
        rows, schema = self._rows, self.schema
        known = {id(each) for each in self._joins.values()}
        links = follow_links(schema, rows, self._joins)
        new = [link for link in links if id(link.parent_rows) not in known]
        report_orphans(new, schema, rows, strict=False)
        return tuple(links)

    @lazy
    def target(self) -> Target:
        """The labels, as classes or numbers, with the task."""
        name, column = self.target_table, self.target_column
        raw, section = self._rows[name], self.schema.tables[name]
        task = self.schema.task or task_of(name, column, raw, section)
        return encode_target(name, column, raw, section, task)

    @property
    def target_table(self) -> str:
        """The table whose rows are the entities. Its target column may be absent."""
        return self.target_ref.table

    @property
    def target_column(self) -> str:
        """The column that holds the labels. It is an error if the data lacks it."""
        name, column = self.target_ref
        if column not in (columns := self._named[name].columns):
            refuse_lacking(name, self._named[name], self.schema.tables[name], [column])
            raise UnknownNameError.among("column", column, columns, f"table {name!r}")
        return column

    @lazy
    def target_ref(self) -> ColumnRef:
        """The target's table and column. New data need not hold the column."""
        if not self._user_schema.target:
            raise no_target()
        return split_name(self._user_schema.target, columns_of(self._named), must_exist=False)

    @lazy
    def frames(self) -> Mapping[str, pa.Table]:
        """The cells as they came, keys included. Those of text files and workbooks are text."""
        return MappingProxyType({name: raw.frame for name, raw in self._rows.items()})

    def checked(self) -> "Database":
        """Do now all the reading that is otherwise put off, so that any mistake shows."""
        _ = self.tables, self.links, self.schema.target and self.target
        return self

    def preview(self) -> "Database":
        """Rows that are in memory: all, or some of each table where they are too many."""
        return self

    def row_count(self, table: str) -> int:
        """The number of a table's rows that are used, at any size."""
        return self._rows[table].size

    def is_stored(self, table: str) -> bool:
        """Whether the source holds a table, which it need not for the keys that a log names."""
        return table in self._raw

    def pieces(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A stored table's cells, or some columns of them, in order and in pieces that fit."""
        frame = self._stored[table].frame
        yield frame if columns is None else frame.select(columns)

    def spark_frame(self, table: str) -> Any:
        """A table of a database on Spark, such as the one that `label` made, as a data frame."""
        raise SettingError("These tables are not on Spark. `frames` gives those in memory.")

    def raw(self, table: str) -> RawTable:
        """A table's cells, with each reading of them that has been worked out."""
        return self._rows[table]

    @property
    def stored(self) -> Mapping[str, RawTable]:
        """The source's cells, before any column is derived, or any row added or left out."""
        return MappingProxyType(self._stored)

    def origin(self, table: str) -> Ints:
        """Each row's place in the table that it was cut from, or else in its own."""
        return self._rows[table].places

    def column_names(self, table: str) -> list[str]:
        """All of a table's columns, whatever their roles."""
        return list(self._named[table].columns)

    def split_name(self, text: str) -> ColumnRef:
        """Resolve "table.column", where either name may hold dots."""
        return split_name(text, columns_of(self._named))

    def categories(self, table: str, column: str) -> Categories:
        """Read any column, even a key or an ignored one, as categories."""
        raw = self._rows[find("table", table, self._named)]
        return raw.columns[find("column", column, raw.columns, f"table {table!r}")].classes

    def keys(self) -> pa.Table:
        """Give the entities' primary keys or, with none, a column `row` that counts from 0."""
        name = self.target_table
        return keys_of(name, self._rows[name], self.schema.tables[name].key)

    def find(self, keys: Iterable[object]) -> Ints:
        """Give the row of each key. A composite key is a tuple."""
        name = self.target_table
        return find_rows(name, self._rows[name], self.schema.tables[name].key, keys)

    def with_frames(self, frames: Mapping[str, Any], *, filtered: bool = True) -> "Database":
        """Replace some tables, and read them by this database's schema.

        A derived column follows a change in its inputs. Unless `filtered`, `where` drops no row.
        """
        raw, schema = dict(self._stored), self.schema  # Inferring it makes the joins to be kept.
        for name, frame in frames.items():
            name = find("table", name, self._rows)
            old, table = self._rows[name], schema.tables.get(name, TableSchema())
            new = RawTable.of(to_arrow(frame, f"Table {name!r}"), like=old)
            is_cut = name in raw and raw[name].origin is not None  # from a larger table
            if new.size == old.size and (table.where or is_cut):
                new.origin = old.origin
            elif is_cut:
                new.origin = new.places
            new = edited(name, new, old, table)
            raw[name] = new if filtered else unfiltered(new, table)
        joins = still_valid(self._joins, all_applied(raw, schema).values())
        db = Database(raw, schema, self._source_schema, is_resolved=True, joins=joins)
        db = db._noting(*self.read_from)
        db._writing = self._writing
        return db

    def with_schema(self, schema: SchemaLike) -> "Database":
        """Read the same cells by another schema. A resolved one admits no other column."""
        if isinstance(schema, Schema) and schema.is_resolved:
            own = self._writing if self.is_resolved else self._user_schema
            user_schema = reading_as(schema, own)
            if self.__dict__.get("schema") in (schema, user_schema):
                return self
            db = self._with(user_schema, is_resolved=True)
            db._writing = own
            _ = db.schema  # Report a missing table or column now.
            return db
        return self._with(load_schema(schema), is_resolved=False)

    def with_target(self, target: str) -> "Database":
        """Predict another column, named as "table.column", or a SQL expression over a row."""
        if looks_like_expression(target) and not is_column(target, columns_of(self._named)):
            schema = with_derived_target(
                with_target(self._amendable, target), columns_of(self._raw)
            )
            if schema.target == self._user_schema.target:
                return self
            db = self._with(schema, is_resolved=False)
            db.split_name(schema.target or "")  # Report a misspelt name now.
            return db
        ref = self.split_name(target)
        if self._user_schema.target and self.target_ref == ref:
            return self
        if self.is_resolved:
            return self._with(retargeted(self.schema, ref, self._head(ref.table)), is_resolved=True)
        return self._with(with_target(self._user_schema, str(ref)), is_resolved=False)

    def _head(self, table: str) -> RawTable:
        return self._rows[table]

    def with_expressions(self, derived: Expressions = (), where: Expressions = ()) -> "Database":
        """Add columns, and leave out rows, by SQL expressions over a row.

        An expression is about the table that has its columns. If several do, it is the target's,
        or the one that it names, as in "orders.status <> 'cancelled'".

        Args:
            derived: "late = delivered > promised", a list of such, or {name: expression}.
            where: A condition, a list of them, or {table: condition}.
        """
        if not (derived or where):
            return self
        schema = with_expressions(self._amendable, columns_of(self._raw), derived, where)
        return self if schema == self._amendable else self._with(schema, is_resolved=False)

    @lazy
    def _amendable(self) -> Schema:
        """A schema under which inference adds only what is new."""
        if not self.is_resolved:
            return self._user_schema
        return closed(self.schema, columns_of(self._named))

    def with_task(self, task: str | None) -> "Database":
        """Read the target as "binary", "multiclass" or "regression". None changes nothing."""
        if task is None:
            return self
        return self._with(with_task(self._user_schema, task), self.is_resolved)

    def with_memory(self, memory: Memory) -> "Database":
        """Work within another limit. Tables that are in memory already stay there."""
        return self

    def ignoring(self, names: Iterable[str]) -> "Database":
        """Leave out some columns ("table.column") or whole tables."""
        names = as_names(names)
        if not names:
            return self
        if self.is_resolved:
            return self._with(ignoring(self.schema, names, self._named), is_resolved=True)
        ignore = (*(self._user_schema.ignore or ()), *names)
        return self._with(replace(self._user_schema, ignore=ignore), is_resolved=False)

    def _with(self, user_schema: Schema, is_resolved: bool) -> "Database":
        db = Database(self._raw, user_schema, self._source_schema, is_resolved, self._joins)
        return db._noting(*self.read_from)

    def __deepcopy__(self, memo: object) -> "Database":
        return self

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Database, (self._stored, self._user_schema, self._source_schema, self.is_resolved)

    def __repr__(self) -> str:
        tables = ", ".join(f"{name} ({raw.size:,} rows)" for name, raw in self._raw.items())
        target = f"; target {self._user_schema.target}" if self._user_schema.target else ""
        return f"<Database: {tables}{target}>"


def _if_a_name(target: str | None) -> str | None:
    return None if looks_like_expression(target or "") else target


def column_of(db: Database, table: str, name: str) -> str:
    """Resolve "column" or "table.column" within one table."""
    names = db.column_names(table)
    if match(name, names) or "." not in name:
        return find("column", name, names, f"table {table!r}")
    owner, column = db.split_name(name)
    if owner != table:
        raise SchemaError(f"{name} is not a column of {table}, which is where it must be.")
    return column


def numbers_of(db: Database, table: str, column: str) -> Floats:
    """Read any column as numbers, with the marks and missing values of its table."""
    return read_numbers(table, column, db.raw(table), db.schema.tables[table]).values


def time_style(db: Database, table: str) -> str | None:
    """How a table writes its time."""
    section = db.schema.tables[table]
    return section.format_of(section.time_column or "")


def times_of(db: Database, table: str) -> Floats | None:
    """When each of a table's rows became known, if it has a time."""
    column = db.tables[table].columns.get(db.tables[table].time or "")
    return column.values if isinstance(column, Times) else None
