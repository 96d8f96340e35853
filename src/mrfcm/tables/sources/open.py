"""Tell the kinds of source apart, and read the schema that comes with one."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mrfcm.cells.read import is_frame, to_arrow
from mrfcm.errors import FileError, SettingError
from mrfcm.memory import Memory
from mrfcm.tables.expressions.syntax import looks_like_expression
from mrfcm.tables.schema import Schema, load_schema
from mrfcm.tables.sources.embedded import read_database_file
from mrfcm.tables.sources.files import SCHEMA_FILE, Reader, read_file, read_folder, read_whole
from mrfcm.tables.sources.parts import is_one_table
from mrfcm.tables.sources.servers import read_url
from mrfcm.tables.sources.source import MAX_TABLES, Source, refuse_above


def own_schema(source: Any) -> Schema:
    """Read a folder's schema.toml, if there is one."""
    if folder := local_path(source):
        path = folder / SCHEMA_FILE
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            return load_schema(path)
    return Schema()


def read_source(source: Any, schema: Schema, only_named: bool, memory: Memory) -> Source:
    """Read what the schema needs. With `only_named`, that is the tables that it names."""
    if isinstance(source, Mapping):
        if not source:
            raise SettingError("There are no tables. Give {name: frame} with at least one.")
        refuse_above(MAX_TABLES, len(source), "tables")
        return Source({str(name): to_arrow(f, f"Table {name!r}") for name, f in source.items()})
    if is_frame(source) or hasattr(source, "iloc"):
        frame = to_arrow(source)
        return Source({_name_of_only(frame.column_names, schema.target or ""): frame})
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise SettingError(f"A source is a folder, a file, a URL or {{name: frame}}, not a {kind}.")
    if (path := local_path(source)) is None:
        return read_url(str(source), schema, only_named, memory)
    return read_path(path, schema, only_named, memory, read_whole)


def local_path(source: object) -> Path | None:
    """The file or folder that a source names, if it names one."""
    if isinstance(source, str):
        source = re.sub(r"^(sqlite|duckdb):///", "", source)
        return None if "://" in source else Path(source).expanduser()
    return Path(source).expanduser() if isinstance(source, os.PathLike) else None


def _name_of_only(columns: Collection[str], target: str) -> str:
    """A frame that comes alone is called what the target calls its table."""
    table = target.partition(".")[0] if "." in target else ""
    is_name = table and not looks_like_expression(table) and "'" not in table
    return table if is_name and target not in columns else "data"


def read_path(path: Path, schema: Schema, only_named: bool, memory: Memory, read: Reader) -> Source:
    if not os.path.exists(path):  # noqa: PTH110
        if "@" in str(path) or "password" in str(path).lower():
            raise FileError(
                "No such folder or file. A server's URL is postgresql://user@host/name."
            )
        raise FileError(f"No folder or file {path}.")
    if path.is_dir():
        if is_one_table(path, is_source=True):
            return read_file(path, schema, read)
        return read_folder(path, schema, only_named, read)
    return read_database_file(path, schema, only_named, memory) or read_file(path, schema, read)
