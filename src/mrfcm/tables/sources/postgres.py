"""PostgreSQL's catalog and types."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mrfcm.errors import FileError
from mrfcm.tables.schema import Names
from mrfcm.tables.sources.catalog import Entry, Reference
from mrfcm.tables.sources.spool import Spool, Spooled
from mrfcm.tables.sources.sql import (
    BATCH_BYTES,
    CONNECT_SECONDS,
    IN_CALENDAR,
    decoded,
    qualified,
    quoted,
)
from mrfcm.tables.sources.urls import Address

_BULKY = ("bytea", "json", "jsonb", "array", "tsvector", "hstore")
_EXACT_NUMBERS = ("numeric", "money")
# How PostgreSQL is asked for each type, and what Arrow makes of it. All else is read as text.
_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8"), ("{0}", pa.int64())),
    **dict.fromkeys(("float4", "float8"), ("{0}", pa.float64())),
    **dict.fromkeys(_EXACT_NUMBERS, ("nullif({0}::numeric, 'NaN')", pa.string())),
    "bool": ("{0}::bool::text", pa.bool_()),
    "interval": ("extract(epoch FROM {0})", pa.float64()),
    "date": (IN_CALENDAR.format("{0}::date"), pa.date32()),
    "timestamp": (IN_CALENDAR.format("{0}::timestamp"), pa.timestamp("us")),
    "timestamptz": (IN_CALENDAR.format("{0}::timestamp"), pa.timestamp("us")),
}
_RELATIONS = """
SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind IN ('v', 'm', 'f'),
    has_schema_privilege(n.oid, 'USAGE'), row_security_active(c.oid), c.relkind = 'p',
    (SELECT min(inhparent::bigint) FROM pg_inherits WHERE inhrelid = c.oid)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
ORDER BY 2, 3"""
# A domain, which may rest on another, is read as the type at the bottom.
_COLUMNS = """
WITH RECURSIVE base(oid, name) AS (
    SELECT oid, CASE WHEN typcategory = 'A' THEN 'array' ELSE typname::text END
    FROM pg_type WHERE typtype <> 'd'
    UNION ALL SELECT t.oid, base.name FROM pg_type t JOIN base ON base.oid = t.typbasetype)
SELECT a.attrelid, a.attnum, a.attname, base.name,
    has_column_privilege(a.attrelid, a.attnum, 'SELECT'),
    (SELECT collnamespace::regnamespace || '.' || quote_ident(collname)
     FROM pg_collation WHERE oid = a.attcollation)
FROM pg_attribute a JOIN base ON base.oid = a.atttypid
WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attrelid = ANY(%s::oid[]) ORDER BY 1, 2"""
_KEYS = """
SELECT conrelid, conkey, confrelid, confkey FROM pg_constraint
WHERE contype IN ('p', 'f') ORDER BY conrelid, conname"""


@dataclass(eq=False)
class _Relation:
    oid: int
    home: str
    table: str
    is_visible: bool  # by its name alone
    is_view: bool
    is_in_open_schema: bool
    hides_rows: bool
    is_partitioned: bool
    parent: int | None  # that it is a partition of, or inherits from
    numbered: dict[int, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)  # of the columns that the user may read
    compared: dict[str, str] = field(default_factory=dict)
    key: Names = ()
    references: list[tuple[Names, int, Names]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.table if self.is_visible else f"{self.home}.{self.table}"

    def named(self, numbers: list[int]) -> Names:
        return tuple(self.numbered[number] for number in numbers)


class Postgres:
    DRIVER = "psycopg"
    AS_BYTES = "textsend(concat({}))"

    def __init__(self, address: Address) -> None:
        import psycopg
        from psycopg.conninfo import make_conninfo

        given = {"connect_timeout": str(CONNECT_SECONDS), **address.options}
        self._namespace = given.pop("schema", None)
        given |= {"host": address.host, "port": address.port, "dbname": address.database}
        given |= {"user": address.user, "password": address.password, "client_encoding": "UTF8"}
        self.connection = psycopg.connect(make_conninfo(**{k: v for k, v in given.items() if v}))
        self._types: dict[str, dict[str, str]] = {}

    def rows(self, query: str) -> list[Any]:
        return self.connection.execute(query.encode()).fetchall()

    def begin(self) -> dict[str, Entry]:
        """Take the snapshot, and describe its tables."""
        self.connection.execute(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL jit = off; "
            "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; "
            "SET LOCAL extra_float_digits = 3"
        )
        if self._namespace:
            # The rest of the path stays: it holds extensions' operators, such as citext's =.
            self.connection.execute(
                "SELECT set_config('search_path', "
                "concat_ws(',', %s::text, nullif(current_setting('search_path'), '')), true)",
                [quoted(self._namespace)],
            )
            if self.rows("SELECT current_schema()")[0][0] != self._namespace:
                raise FileError(f"There is no schema {self._namespace!r} that this user may use.")
        relations = self._relations()
        self._types = {each.name: each.types for each in relations.values()}
        return dict(_entries(relations, self._namespace))

    def _relations(self) -> dict[int, _Relation]:
        found = {row[0]: _Relation(*row) for row in self.rows(_RELATIONS)}
        columns = self.connection.execute(_COLUMNS, [list(found)])
        for oid, number, name, kind, is_granted, collation in columns:
            found[oid].numbered[number] = name
            if is_granted and found[oid].is_in_open_schema:
                found[oid].types[name] = kind
            if collation:
                found[oid].compared[name] = "{} COLLATE " + collation
        for oid, own, parent, to in self.rows(_KEYS):
            if oid in found and parent in found:
                link = found[oid].named(own), parent, found[parent].named(to)
                found[oid].references.append(link)
            elif oid in found and not parent:
                found[oid].key = found[oid].named(own)
        return found

    def fetch(self, spool: Spool, name: str, columns: Names, rest: str) -> Spooled:
        """COPY into Arrow's CSV reader is several times quicker than fetching rows."""
        types = {column: self._types[name][column] for column in columns}
        plans = {column: _TYPES.get(kind, ("{0}", pa.string())) for column, kind in types.items()}
        selected = ", ".join(form.format(quoted(column)) for column, (form, _) in plans.items())
        is_unchecked = self.connection.info.parameter_status("server_encoding") == "SQL_ASCII"
        encoding = "SQL_ASCII" if is_unchecked else "UTF8"
        query = f"COPY (SELECT {selected} {rest}) TO STDOUT (FORMAT csv, ENCODING '{encoding}')"
        kinds = pa.schema((column, kind) for column, (_, kind) in plans.items())
        with self.connection.cursor() as cursor, cursor.copy(query.encode()) as copy:
            table = spool.table(_parsed(each, kinds, is_unchecked) for each in self._copied(copy))
        for column in (column for column in columns if types[column] in _EXACT_NUMBERS):
            # A type, so that no one guesses at its point. Long keys keep every digit.
            table.read_as(column, _as_integers, _as_long_integers, _as_floats)
        return table

    def _copied(self, copy: Any) -> Iterator[bytearray]:
        """Whole rows, a batch at a time. The driver's loop is slow, so it is used only to wait."""
        import psycopg

        server, data = self.connection.pgconn, bytearray()
        received = server.get_copy_data
        while True:
            size, row = received(1)
            if size <= 0 and (size < 0 or not (row := copy.read())):
                break
            data += row
            if len(data) >= BATCH_BYTES:
                yield data
                data = bytearray()
        for result in [*iter(server.get_result, None)]:
            if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.OperationalError(decoded(result.error_message).removeprefix("ERROR:"))
        yield data


def _parsed(data: bytearray, kinds: pa.Schema, is_unchecked: bool) -> pa.Table:
    if not data:
        return kinds.empty_table()
    table = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(column_names=kinds.names, block_size=len(data), use_threads=False),
        arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            column_types=kinds,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=not is_unchecked,
        ),
    )
    for at, kind in enumerate(kinds.types if is_unchecked else ()):
        if kind == pa.string():
            coded = table[at].cast(pa.large_binary()).combine_chunks().dictionary_encode()
            labels = pa.array(map(decoded, coded.dictionary.to_pylist()), kind)
            table = table.set_column(at, kinds.names[at], labels.take(coded.indices))
    return table


def _as_integers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return text.cast(pa.int64())


def _as_long_integers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.any(pc.match_substring(text, ".")).as_py():
        raise pa.ArrowInvalid("It has decimals.")
    return text.cast(pa.decimal256(76, 0))


def _as_floats(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return text.cast(pa.float64())


def _entries(relations: dict[int, _Relation], namespace: str | None) -> Iterator[tuple[str, Entry]]:
    """A partition is read through its table, as is an heir that adds no column."""

    def owner(each: _Relation) -> _Relation:
        parent = relations.get(each.parent or 0)
        if parent and len(parent.numbered) == len(each.numbered):
            is_only_way_in = each.types and not owner(parent).types
            return each if is_only_way_in else owner(parent)
        return each

    parts, heirs = defaultdict(list), defaultdict(list)
    for each in relations.values():
        parts[owner(each)].append(each)
        if owner(each) is each and each.parent in relations:
            heirs[owner(relations[each.parent])].append(each.name)
    for table, own in parts.items():
        links = (
            Reference(columns, owner(relations[parent]).name, to)
            for part in own
            for columns, parent, to in part.references
        )
        keys = {part.key for part in own if part.key}
        key = table.key or (keys.pop() if len(keys) == 1 else ())
        sql = qualified(table.home, table.table)
        remarks = ["row-level security may hide some of its rows"] if table.hides_rows else []
        if heirs[table]:
            oids = ", ".join(str(part.oid) for part in own)
            sql = f"(SELECT {quoted(*table.types)} FROM {sql} WHERE tableoid IN ({oids}))"
            remarks.append(f"the rows of {', '.join(heirs[table])} count only under that name")
        entry = Entry(
            sql,
            tuple(table.types),
            key if set(key) <= set(table.types) else (),
            tuple(dict.fromkeys(links)),
            table.is_view,
            bulky=tuple(column for column, kind in table.types.items() if kind in _BULKY),
            closed=tuple(c for c in table.numbered.values() if c not in table.types),
            compared=table.compared,
            is_elsewhere=table.home != namespace if namespace else not table.is_visible,
            may_repeat_key=len(own) > 1 and not (table.is_partitioned and table.key),
            remarks=tuple(remarks),
        )
        yield table.name, entry
