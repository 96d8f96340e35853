"""A folder that holds one table in parts, as warehouses, Spark and Delta Lake write it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from mrfcm.cells import csv, parquet
from mrfcm.cells.read import PARQUET_SUFFIXES, TEXT_SUFFIXES, reading, suffix_of
from mrfcm.cells.text import as_text
from mrfcm.errors import FileError, SettingError, setting

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
DELTA_LOG = "_delta_log"

_BESIDE_PARTS = re.compile(r"[._].*|.*manifest(\.\w+)?|.*\.(crc|metadata)|.*_\$folder\$", re.I)
# A machine's counter or random name. It alone can tell that a whole source is one table.
_MADE_BY_MACHINE = re.compile(r"\d{4}_part_\d|(?<!\d)00\d{3}|[\da-f]{8}-[\da-f]{4}-|[\da-f]{32}")
_NUMBERED = re.compile(r"(part|data|chunk)[-_.]?\d.*|[-\da-f_]*\d[-\da-f_]*(\..*)?", re.I)
_COUNTED = re.compile(r".*(?<!\d)00\d.*")


def is_one_table(folder: Path, is_source: bool = False) -> bool:
    """Whether a folder holds one table. A source has several, unless its names leave no doubt."""
    with suppress(OSError):  # such as a folder that is closed to this user
        return folder.is_dir() and _is_one_table(folder, is_source)
    return False


def _is_one_table(folder: Path, is_source: bool) -> bool:
    if is_delta(folder) or _other_format(folder) or suffix_of(folder) in PARQUET_SUFFIXES:
        return True
    entries, is_finished = _entries(folder), (folder / "_SUCCESS").exists()
    are_alike = len(set(map(_words, entries)) - {""}) <= 1
    if is_source:
        is_lone = len(entries) == 1 and suffix_of(entries[0]) in TEXT_SUFFIXES and not is_finished
        is_named = are_alike and not is_lone and all(map(_is_surely_part, entries))
    else:
        is_own = all(each.name.casefold().startswith(folder.name.casefold()) for each in entries)
        is_named = is_finished or is_own or (are_alike and all(map(_may_be_part, entries)))
    return is_named and any(map(_is_readable, _files(folder)))


def _is_surely_part(path: Path) -> bool:
    if path.is_dir():
        return "=" in path.name
    is_parquet = suffix_of(path) in PARQUET_SUFFIXES
    return bool(
        _MADE_BY_MACHINE.search(path.name) or (is_parquet and _NUMBERED.fullmatch(path.name))
    )


def _may_be_part(path: Path) -> bool:
    is_numbered = _NUMBERED.fullmatch(path.name) or _COUNTED.fullmatch(path.name)
    return bool(is_numbered or _is_surely_part(path))


def _words(path: Path) -> str:
    """What a name says besides its number: customers_00001 and orders_00001 are two tables."""
    if path.is_dir() or not suffix_of(path) or _NUMBERED.fullmatch(path.name):
        return ""
    name = path.name.casefold().partition(".")[0]
    return re.sub(r"\d{5}_\w{5}_[\da-f]{8}.*|[\da-f]{8}[-\da-f]{24,28}|[\W\d_]", "", name)


def is_delta(folder: Path) -> bool:
    return (folder / DELTA_LOG).is_dir()


def _other_format(folder: Path) -> str | None:
    if any(folder.glob("metadata/*.metadata.json*")):
        return "Iceberg"
    return "Hudi" if (folder / ".hoodie").is_dir() else None


def _entries(folder: Path) -> list[Path]:
    """In the order of their numbers, so that part-10 follows part-9."""
    found = [
        path
        for path in folder.iterdir()
        if not _BESIDE_PARTS.fullmatch(path.name) or ("=" in path.name and path.name[0] != ".")
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))


def _files(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        if path.is_dir():
            yield from _files(path)
        elif path.stat().st_size:  # A task that had no rows leaves an empty file.
            yield path


def _is_readable(part: Path) -> bool:
    return suffix_of(part) in ("", *TEXT_SUFFIXES) or parquet.is_parquet(part)


def parts_of(folder: Path) -> list[Path]:
    """The files of a table's folder. Those of a Delta table include any that it has dropped."""
    if kind := _other_format(folder):
        raise FileError(
            f"{folder} is a table in the {kind} format, and holds deleted rows too. Export it to "
            f"Parquet, read it through Spark, or give {setting('ignore', [folder.name])}."
        )
    try:
        parts = list(_files(folder))
    except OSError as error:
        raise FileError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not parts:
        raise FileError(f"{folder} holds no part of a table.")
    return parts


def partitions_of(folder: Path, parts: Sequence[Path]) -> pa.Table:
    """A row for each part, with the columns that folders such as date=2024-01-05 give it."""
    found = [
        {
            unquote(name): None if value in ("", NULL_PARTITION) else unquote(value)
            for name, equals, value in (each.partition("=") for each in steps)
            if equals
        }
        for steps in (part.relative_to(folder).parts[:-1] for part in parts)
    ]
    names = dict.fromkeys(name for each in found for name in each)
    return pa.table({name: _typed([each.get(name) for each in found]) for name in names})


def _typed(values: list[str | None]) -> pa.Array:
    """Whole numbers or dates if they spell back the same, so that 007 stays text."""
    text = pa.array(values, pa.string())
    for kind in pa.int64(), pa.date32():
        with suppress(pa.ArrowInvalid):
            if (typed := text.cast(kind)).cast(pa.string()).equals(text):
                return typed
    return text


def read_parts(folder: Path, whole: bool = True) -> Iterator[pa.Table]:
    """Give a folder's table in pieces, which all have every column that any part has."""
    if is_delta(folder):
        yield from _read_delta(folder)
        return
    parts = parts_of(folder)
    partitions = partitions_of(folder, parts)
    held = [list(_pieces(part, whole)) for part in parts] if whole else None
    heads = (each[0] for each in held) if held else (next(_pieces(p, whole)) for p in parts)
    schema = _common_schema(parts, [head.schema for head in heads])
    inside = {name.casefold() for name in schema.names}
    for at, part in enumerate(parts):
        for piece in held[at] if held else _pieces(part, whole):
            table = _conformed(piece, schema)
            for name, values in zip(partitions.column_names, partitions.columns, strict=True):
                if name.casefold() not in inside:
                    table = table.append_column(name, pa.repeat(values[at], len(table)))
            yield table


def _pieces(part: Path, whole: bool) -> Iterator[pa.Table]:
    with reading(part):
        if not _is_readable(part):
            raise FileError(f"{part} is neither Parquet nor CSV. Export the table as one of those.")
        reader = parquet if parquet.is_parquet(part) else csv
        yield from [reader.read_table(part)] if whole else reader.read_pieces(part)


def _common_schema(parts: Sequence[Path], schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Columns may come and go, but a part that lacks a header, or is another table, is refused."""
    names = [{name.casefold() for name in schema.names} for schema in schemas]
    widest = max(range(len(parts)), key=lambda at: len(names[at]))
    fields: dict[str, list[pa.Field]] = {}
    for part, schema, own in zip(parts, schemas, names, strict=True):
        shared = len(own & names[widest])
        if shared * 2 < len(own) or (shared < len(own) and not parquet.is_parquet(part)):
            raise FileError(
                f"{part} and {parts[widest]} are read as parts of one table, but have other "
                f"columns: {', '.join(sorted(own ^ names[widest])[:6])}. Give each part the same "
                "header, or each table its own folder."
            )
        for field in schema:
            fields.setdefault(field.name.casefold(), []).append(field)
    columns = [(each[0].name, common_type([f.type for f in each])) for each in fields.values()]
    return pa.schema(columns, schemas[0].metadata)


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """The type that holds them all, or else text, which is then read as a CSV file's would be."""
    schemas = [pa.schema([("", kind)]) for kind in dict.fromkeys(kinds)]
    with suppress(pa.ArrowException):
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    return pa.string() if plain == list(kinds) else common_type(plain)


def _conformed(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    own = dict(zip(map(str.casefold, piece.column_names), piece.columns, strict=True))
    if len(own) < piece.num_columns:  # Its names differ by their case alone.
        raise FileError(f"A part has two columns of one name, among {piece.column_names}.")
    columns = []
    for field in schema:
        cells = own.get(field.name.casefold(), pa.nulls(len(piece), field.type))
        columns.append((as_text(cells) if field.type == pa.string() else cells).cast(field.type))
    return pa.table(columns, schema=schema)


def _read_delta(folder: Path) -> Iterator[pa.Table]:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        advice = 'In the mrfcm folder, run: pip install ".[delta]"'
        raise SettingError(f"{folder} is a Delta table, which needs a reader. {advice}") from None
    try:
        # One stream gives the rows in the same order every time.
        in_order = {"datafusion.execution.target_partitions": 1}
        scan = DeltaTable(folder.resolve()).scan(session_config=in_order)
        yield from parquet.pieces_of(pa.RecordBatchReader.from_stream(scan), folder.name)
    except (DeltaError, OSError, pa.ArrowException) as error:
        reason = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())
        raise FileError(f"Cannot read the Delta table {folder}: {reason}") from error
