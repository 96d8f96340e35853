"""A folder of files, or one file."""

from pathlib import Path

import pyarrow as pa

from mrfcm.cells.read import (
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    WORKBOOK_SUFFIXES,
    read_tables,
    stem_of,
    suffix_of,
)
from mrfcm.errors import FileError
from mrfcm.progress import notes
from mrfcm.tables.binding import ignored_tables
from mrfcm.tables.names import find, match
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.sources.source import MOST_TABLES, Source, refuse_above

_NOT_TABLES = ("readme", "license", "licence", "notes", "requirements", "changelog", "source")


def read_folder(folder: Path, schema: Schema, only_named: bool) -> Source:
    """Read the files that the schema names and, unless `only_named`, every other table too."""
    frames: dict[str, pa.Table] = {}
    files: dict[str, str] = {}
    others = _table_files(folder)
    refuse_above(MOST_TABLES, len(others), f"tables in {folder}")
    read: dict[Path, dict[str, pa.Table]] = {}
    for name, table in schema.tables.items():
        if table.file is None or ignored_tables(schema, [name]):
            continue
        path = folder / table.file
        # A schema serves the same tables in another format too.
        if path.exists() or not match(name, {stem_of(each) for each in others}):
            if not path.exists() and only_named:
                continue
            found = read[path] = read.get(path) or read_tables(path)
            sheet = find("sheet", name, found, path.name) if len(found) > 1 else next(iter(found))
            frames[name], files[name] = found[sheet], table.file
    for path in others:
        stem = stem_of(path)
        is_book = suffix_of(path) in WORKBOOK_SUFFIXES
        is_done = path in read or match(
            stem,
            [
                name
                for name in files
                if name in schema.tables and schema.tables[name].file == files[name]
            ],
        )
        if is_done or ignored_tables(schema, [stem]):
            continue
        if only_named and not is_book and not match(stem, schema.tables):
            continue
        found = read_tables(path)
        for name, frame in (
            {stem: next(iter(found.values()))} if len(found) == 1 else found
        ).items():
            if name not in schema.tables and _holds_predictions(frame):
                notes.warning("%s holds a model's predictions, so it is left out.", path.name)
                continue
            if name in frames:
                raise FileError(
                    f"{files[name]} and {path.name} both hold a table {name!r}. Move one away, or "
                    f"set file under [tables.{name}] in schema.toml."
                )
            frames[name], files[name] = frame, path.name
    if not frames:
        raise FileError(f"{folder} holds no CSV, TSV, Parquet or Excel file.")
    files = {stem_of(path): path.name for path in others} | files
    return Source(frames, Schema(tables={name: TableSchema(file) for name, file in files.items()}))


def _table_files(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise FileError(f"Cannot read {folder}: {error.strerror}.") from error
    return [
        path
        for path in paths
        if suffix_of(path) in (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
        and (path.is_file() or suffix_of(path) in PARQUET_SUFFIXES)
        and not path.name.startswith((".", "~$"))
        and not (suffix_of(path) == ".txt" and stem_of(path).lower() in _NOT_TABLES)
    ]


def _holds_predictions(frame: pa.Table) -> bool:
    """Predictions saved beside the data would join their entities and give the answer away."""
    names = frame.column_names
    rest = names[names.index("prediction") + 1 :] if "prediction" in names[1:4] else ["no"]
    return all(name.startswith(("p_", "reason", "decision")) for name in rest)
