"""The database that an estimator trains on. Neither y nor a stored target is among its inputs."""

from typing import Any

from msgspec.structs import replace

from mrfcm.cells.frames import to_arrow
from mrfcm.errors import SchemaError
from mrfcm.model.given_rows import is_table
from mrfcm.progress import notes
from mrfcm.tables.cutoffs import with_cutoffs
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Task
from mrfcm.tables.names import match
from mrfcm.tables.schema import Names

ONLY_TABLE = "data"


def single_table(X: Any, name: str | None, task: Task, ignore: Names) -> Database:
    """X as a database of one table. `name` is y's, and a column of that name is no input."""
    frame = to_arrow(X, "X")
    target = name or _unused_name(frame.column_names)
    schema = {"target": f"{ONLY_TABLE}.{target}", "task": task}
    return Database.open({ONLY_TABLE: frame}, schema, ignore=ignore)


def related_tables(source: Any, X: Any, name: str | None, task: Task, ignore: Names) -> Database:
    """Open `source`. If it names no target, the entities' table is the one that X's columns fit."""
    db = Database.open(source, ignore=ignore)
    given = to_arrow(X, "X").column_names if is_table(X) else []
    table = db.target_table if db.schema.target else _table_of(db, given)
    section, columns = db.schema.tables[table], db.frames[table].column_names
    if unknown := [each for each in given if not match(each, columns) and each != name]:
        notes.warning("Table %s has no column %s, so X's is not used.", table, ", ".join(unknown))
    column = match(name, columns) if name else None
    if column in (*section.key, section.time_column):
        column = None
    target = db.schema.target
    if column and target != f"{table}.{column}":
        # Resolved first, so that the earlier target does not become an input.
        db = Database.open(dict(db.frames), db.schema).with_target(f"{table}.{column}")
        target = db.schema.target
    target = target or f"{table}.{_unused_name(columns)}"
    return with_cutoffs(db.with_schema(replace(db.schema, target=target, task=task)))


def _table_of(db: Database, given: list[str]) -> str:
    shared = {
        name: sum(bool(match(each, db.frames[name].column_names)) for each in given)
        for name in db.schema.tables
    }
    best = [name for name, count in shared.items() if count == max(shared.values())]
    keyed = [name for name in best if set(given) >= set(db.schema.tables[name].key) > set()]
    if len(best) > 1 and len(keyed) != 1:
        raise SchemaError(
            f'X could be rows of {" or ".join(best)}. Open the database with target="table.column".'
        )
    return (keyed or best)[0]


def _unused_name(columns: list[str]) -> str:
    name = "y"
    while match(name, columns):
        name += "'"
    return name
