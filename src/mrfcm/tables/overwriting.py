"""The one check that a result takes the place of nothing that was read to make it."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from mrfcm.cells.read import stem_of
from mrfcm.errors import FileError, InputError
from mrfcm.tables.database import Database
from mrfcm.tables.names import match
from mrfcm.tables.schema import Schema, load_schema
from mrfcm.tables.sources.files import SCHEMA_FILE, holds_data, table_files
from mrfcm.tables.sources.open import local_path
from mrfcm.tables.sources.parts import is_one_table

# What SQLite and DuckDB keep beside a database, and read with it.
_COMPANIONS = ("-wal", "-shm", "-journal", ".wal")


def refuse_overwriting(
    out: str | os.PathLike[str] | None,
    *inputs: object,
    schema: Schema | Path | None = None,
    is_folder: bool = False,
    guess_source: bool = False,
) -> None:
    """Refuse `out` if it is part of one of the inputs, under any name. Call it before the work.

    Args:
        out: The file, or with `is_folder` the folder, that is about to be written.
        inputs: Files, sources in any form, and databases. What is not on disk is passed over.
        schema: That by which the source is read, such as a model's.
        guess_source: Take the folder of `out` for the source if it holds the schema's tables. This
            is for a command that needs only the model.
    """
    if out is None:
        return
    if os.path.isdir(out) and not is_folder:  # noqa: PTH112 (Path raises on a name too long)
        raise FileError(f"Cannot write {out}: it is a folder. Give a file's name.")
    target, paths = _real(out), list(_paths(*inputs, schema))
    schemas = [schema] if isinstance(schema, Schema) else []
    files = [path for path in paths if path.suffix == ".toml" or path == local_path(schema)]
    schemas += filter(None, map(_schema, files))
    if guess_source and _has_tables_of(target.parent, schemas):
        paths.append(target.parent)
    if any(_is_part(target, path, schemas) for path in paths):
        raise FileError(f"{out} is one of the inputs, or a part of one. Write to another place.")


def is_written_schema(path: Path) -> bool:
    """Whether a file is a whole schema with no comment, which loses nothing when it is renewed."""
    schema = _schema(path)
    return schema is not None and schema.is_resolved and b"#" not in path.read_bytes()


def _paths(*inputs: object) -> Iterator[Path]:
    for each in inputs:
        if isinstance(each, Database):
            yield from _paths(*each.read_from)
        elif (path := local_path(each)) and os.path.exists(path):  # noqa: PTH110
            yield path


def _is_part(target: Path, source: Path, schemas: Collection[Schema]) -> bool:
    if not source.is_dir() or is_one_table(source, is_source=True):
        companions = [Path(f"{_real(source)}{end}") for end in _COMPANIONS]
        return target in companions or _overlap(target, source)
    own = source / SCHEMA_FILE
    sections = [t for each in (*schemas, _schema(own)) if each for t in each.tables.items()]
    named = [own, *(source / table.file for _, table in sections if table.file)]
    if _real(source).is_relative_to(target) or any(_overlap(target, path) for path in named):
        return True
    return any(
        path.is_dir()
        or match(stem_of(path), dict(sections))
        or (path.stat().st_size and holds_data(path))
        for path in table_files(source, dict(sections))
        if _overlap(target, path)
    )


def _overlap(target: Path, path: Path) -> bool:
    """Whether the two are one, or one holds the other. A new file among parts would join them."""
    if not os.path.exists(path):  # noqa: PTH110
        return False
    files = path.rglob("*") if path.is_dir() and os.path.exists(target) else ()  # noqa: PTH110
    return any(_same(each, path) for each in (target, *target.parents)) or any(
        _same(target, each) for each in (*_real(path).parents, *files)
    )


def _has_tables_of(folder: Path, schemas: Collection[Schema]) -> bool:
    names = [name for schema in schemas for name in schema.tables]
    is_there = bool(names) and os.access(folder, os.R_OK) and folder.is_dir()
    return is_there and any(match(stem_of(path), names) for path in table_files(folder))


def _same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other)
    return False


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))


def _schema(path: Path) -> Schema | None:
    with suppress(InputError):  # Reading the source says what is wrong with it.
        return load_schema(path)
    return None
