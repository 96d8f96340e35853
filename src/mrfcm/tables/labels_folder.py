"""Save a labelled database as a folder that `fit` reads by itself."""

import os
import re
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from mrfcm.cells.text import is_text
from mrfcm.cells.write import write_table
from mrfcm.errors import FileError
from mrfcm.tables.database import Database
from mrfcm.tables.schema import Schema
from mrfcm.tables.sources.opening import SCHEMA_FILE, own_schema

TABLE = "labels"
MOST_ROWS_AS_TEXT = 500_000


def check_free(out: str | os.PathLike[str], source: object) -> None:
    """Refuse a folder that holds anything but earlier labels, whose tables would be replaced."""
    folder = Path(out)
    if not folder.exists():
        return
    is_source = isinstance(source, str | os.PathLike) and folder.resolve() == Path(source).resolve()
    if is_source or not folder.is_dir() or (any(folder.iterdir()) and not _earlier_files(folder)):
        raise FileError(f"{out} holds other data, which would be overwritten. Give a new folder.")


def write_folder(db: Database, out: str | os.PathLike[str]) -> None:
    folder = Path(out)
    earlier, schema = _earlier_files(folder), replace(db.schema, ignore=None)
    written: set[str] = set()
    for name, table in db.schema.tables.items():
        frame = db.frames[name]
        file = _file_name(name, _suffix(frame, name == db.target_table), written)
        write_table(frame, folder / file)
        written.add(file)
        ignore = tuple(each for each in table.ignore or () if each in frame.column_names)
        text = tuple(each for each in table.text or () if each in frame.column_names)
        schema = schema.with_table(name, replace(table, file=file, ignore=ignore, text=text))
    schema.write(folder / SCHEMA_FILE)
    for path in folder.iterdir():
        if path.name in earlier - written:
            path.unlink()


def _earlier_files(folder: Path) -> set[str]:
    schema: Schema = own_schema(folder)
    is_ours = schema.horizon and schema.is_resolved and (schema.target or "").startswith(TABLE)
    return {table.file for table in schema.tables.values() if table.file} if is_ours else set()


def _suffix(frame: pa.Table, is_labels: bool) -> str:
    """Text stays text, for people to open. Parquet keeps types, and is quick on long tables."""
    is_plain = is_labels or all(is_text(kind) for kind in frame.schema.types)
    return ".csv" if is_plain and len(frame) <= MOST_ROWS_AS_TEXT else ".parquet"


def _file_name(table: str, suffix: str, taken: set[str]) -> str:
    stem = re.sub(r"[^\w -]", "_", table)
    while (stem + suffix).casefold() in map(str.casefold, taken):
        stem += "_"
    return stem + suffix
