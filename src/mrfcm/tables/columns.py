"""Single columns that a setting names, whether or not they are inputs."""

from mrfcm.arrays import Floats
from mrfcm.errors import SchemaError
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Times
from mrfcm.tables.encoding import read_numbers
from mrfcm.tables.names import find, match
from mrfcm.tables.raw import RawTable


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
    raw = RawTable.of(db.frames[table].select([column]))
    return read_numbers(table, column, raw, db.schema.tables[table]).values


def time_style(db: Database, table: str) -> str | None:
    """How a table writes its time."""
    section = db.schema.tables[table]
    return section.format_of(section.time_column or "")


def times_of(db: Database, table: str) -> Floats | None:
    """When each of a table's rows became known, if it has a time."""
    column = db.tables[table].columns.get(db.tables[table].time or "")
    return column.values if isinstance(column, Times) else None
