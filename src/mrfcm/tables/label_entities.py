"""Whom `label` asks about: the rows of a table, or the values of a key that has no table."""

from collections.abc import Collection

from msgspec.structs import replace

from mrfcm.errors import SchemaError, UnknownNameError, setting
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Link
from mrfcm.tables.key_names import Likeness, likeness
from mrfcm.tables.links import count_orphans
from mrfcm.tables.names import ColumnRef, match, words
from mrfcm.tables.schema import TableSchema
from mrfcm.tables.schema_edits import connected, foreign_key, without_columns


def with_entities(db: Database, entity: str, event: str) -> tuple[Database, str, str | None]:
    """Give the entities a table that the events point at; and the key, if `entity` names one."""
    table = match(entity, db.schema.tables)
    pairs = [(link.child, link.parent) for link in db.links]
    if table is not None and table in connected([event], pairs):
        return db, table, None
    ref = _key_named(db, entity, event, table)
    if ref is None:
        assert table is not None
        return db, table, None
    for link in db.links:
        if (link.child, link.columns) == (ref.table, (ref.column,)):
            return db, link.parent, str(ref)
    if db.schema.tables[ref.table].key == (ref.column,):
        if ref.table != event:
            return db, ref.table, None
        if table is None:
            raise SchemaError(
                f"{ref} names each row of {event}, so no entity has two events. Give "
                f"{setting('entity')} the column that says whose they are."
            )
    table = table or _table_for(db, entity, ref)
    return _with_table(db, ref, table), table, str(ref)


def _key_named(db: Database, entity: str, event: str, table: str | None) -> ColumnRef | None:
    """The column that is so called, or that is the key of such a table: customers' customer_id."""
    columns = db.column_names(event)
    if table is None and (own := match(entity, columns)):
        return ColumnRef(event, own)
    key = db.schema.tables[table].key if table else ()
    if len(key) == 1 and len(words(key[0])) > 1 and (own := match(key[0], columns)):
        return ColumnRef(event, own)
    alike = [c for c in columns if likeness(entity, c, False) in (Likeness.OWN_ID, Likeness.NEAR)]
    alike = alike or [column for column in columns if words(column) == words(entity)]
    if len(alike) == 1 and (table is None or len(key) == 1):
        return ColumnRef(event, alike[0])
    try:
        return None if table else db.split_name(entity)
    except UnknownNameError:
        names = [*db.schema.tables, *columns]
        raise UnknownNameError.among("table or key", entity, names) from None


def _table_for(db: Database, entity: str, ref: ColumnRef) -> str:
    """The table that has this key, or a name for a new one."""
    for name, table in db.schema.tables.items():
        if name != ref.table and len(table.key) == 1 and match(ref.column, table.key):
            return name
    named = words(ref.column)
    stem = "_".join(named[:-1] if named[-1:] in (("id",), ("no",), ("key",)) else named)
    is_own = not match(entity, [ref.column, str(ref)])
    return unused(entity if is_own else f"{stem}s" if stem else "entities", db.schema.tables)


def unused(name: str, taken: Collection[str]) -> str:
    options = (f"{name}_{n}" if n > 1 else name for n in range(1, len(taken) + 2))
    return next(option for option in options if not match(option, taken))


def _with_keys_from(table: TableSchema, ref: ColumnRef) -> TableSchema:
    """Of a table that is there. The schema says so, unless its other columns show it."""
    longer = replace(table, keys_from=str(ref))
    return longer if longer.is_stored or table.keys_from else replace(longer, stored=True)


def _with_table(db: Database, ref: ColumnRef, name: str) -> Database:
    bare = TableSchema(None, ref.column, (), False, numeric=(), categorical=(), dates=(), text=())
    own = db.schema.tables.get(name)
    table = _with_keys_from(own, ref) if own else replace(bare, keys_from=str(ref))
    log = without_columns(ref.table, db.schema.tables[ref.table], [ref.column])
    keys = (*(log.foreign_keys or ()), foreign_key((ref.column,), name, table.key))
    log = replace(
        log, foreign_keys=keys, ignore=tuple(c for c in log.ignore or () if c != ref.column)
    )
    return db.with_schema(db.schema.with_table(name, table).with_table(ref.table, log))


def with_unlisted(db: Database, link: Link) -> Database:
    """Those whom the events name are entities too, though their table does not list them."""
    table, log = db.schema.tables[link.parent], db.schema.tables[link.child]
    keys = (key for key in log.foreign_keys or () if key.columns == link.columns)
    is_own = tuple(end.column for end in next(keys).ends(db.schema.tables)) == table.key
    if table.keys_from or not (is_own and len(table.key) == 1 and log.time):
        return db
    if db.is_whole and not count_orphans(link):
        return db
    ref = ColumnRef(link.child, link.columns[0])
    longer = db.with_schema(db.schema.with_table(link.parent, _with_keys_from(table, ref)))
    if more := longer.row_count(link.parent) - db.row_count(link.parent):
        notes.warning(f"Values of {ref} that {link.parent} lacks are asked about too: {more:,}.")
    return longer if more else db
