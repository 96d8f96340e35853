"""Folders and files as sources, leaving out the results that commands wrote among them."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path

import pyarrow as pa

from mrfcm.cells.read import (
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    WORKBOOK_SUFFIXES,
    read_grids,
    read_tables,
    stem_of,
    suffix_of,
)
from mrfcm.cells.sheet import HEAD_ROWS, Grid, table_of
from mrfcm.errors import FileError
from mrfcm.progress import notes
from mrfcm.tables.key_names import is_key_name
from mrfcm.tables.names import find, match
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.schema_edits import ignored_tables
from mrfcm.tables.sources.parts import is_one_table, read_parts
from mrfcm.tables.sources.source import MAX_TABLES, Source, refuse_above

_AFTER_PREDICTION = ("p_", "code_", "reason_", "contribution_", "factor_", "decision")
_OF_ONE_EXPLANATION = {"dimension", "column", "measure", "value", "concept", "degree", "factor"}
MAX_KEY_PARTS = 3  # before a prediction that no other column marks as ours

Reader = Callable[[Path], dict[str, pa.Table]]  # of a file that is no workbook

LONGEST_NOTE = 100_000  # bytes
FILES_GLANCED_AT = 200  # in a folder that is no table

SCHEMA_FILE = "schema.toml"

_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
_UNREAD_SUFFIXES = (".avro", ".json", ".jsonl", ".orc")
_DEFAULT_SHEET = re.compile(r"(sheet|tabelle|feuil|hoja|foglio|blad|лист) ?\d*", re.I)
_NOT_TABLES = ("readme", "license", "licence", "notes", "requirements", "changelog", "source")


def kind_of_result(frame: pa.Table) -> str | None:
    """Say what a table holds if it is a result, which would give its entities' labels away.

    Large files are known by their columns alone.
    """
    names = frame.column_names
    if "prediction" in names[1:]:
        at = names.index("prediction")
        rest = names[at + 1 :]
        if all(n.startswith(_AFTER_PREDICTION) for n in rest) and (rest or at <= MAX_KEY_PARTS):
            return "a model's predictions"
    if {"score", "base", "rest"} <= set(names):
        after = names[names.index("rest") + 1 :]
        if all(name.startswith("from_") for name in after):
            return "explanations"
    if names[:1] == ["dimension"] and set(names) - _OF_ONE_EXPLANATION == {"contribution"}:
        return "an explanation"
    if names[-3:] == ["score_before", "score_after", "score_change"] and "change" in names:
        return "a what-if"
    if names[:1] == ["line"] and {"measure", "at", "half_life_days"} <= set(names):
        return "a scorecard"
    is_square = len(names) > 1 and frame.num_rows == len(names) - 1
    return "a map" if is_square and frame.column(0).to_pylist() == names[1:] else None


def read_whole(path: Path) -> dict[str, pa.Table]:
    """Read a file, or a folder of parts, into memory."""
    if path.is_dir():
        return {stem_of(path): pa.concat_tables(read_parts(path))}
    return read_tables(path)


def read_folder(folder: Path, schema: Schema, only_named: bool, read: Reader) -> Source:
    """Read the files that the schema names and, unless `only_named`, every other table too."""
    paths = table_files(folder, schema.tables)
    refuse_above(MAX_TABLES, len(paths), f"tables in {folder}")
    stems = {stem_of(path): path.name for path in paths}
    files = _named_files(folder, schema, stems, only_named)
    frames = _read_named(folder, files, schema, read)
    taken = {folder / file for file in files.values()}
    # A named file stands for its table, so a copy in another format is not read as well.
    done = [*files, *ignored_tables(schema, stems)]
    for path in paths:
        is_book = suffix_of(path) in WORKBOOK_SUFFIXES
        is_wanted = not only_named or is_book or match(stem_of(path), schema.tables)
        if path in taken or match(stem_of(path), done) or not is_wanted:
            continue
        for name, frame in _found_in(path, schema, read).items():
            if name in frames:
                raise FileError(
                    f"{files[name]} and {path.name} both hold a table {name!r}. Move one away, or "
                    f"set file under [tables.{name}] in schema.toml."
                )
            frames[name], files[name] = frame, path.name
    if not only_named:
        _note_other_folders(folder, {*paths, *taken}, schema)
    if not frames and not (only_named and paths):
        raise FileError(f"{folder} holds no CSV, TSV, Parquet or Excel file.")
    sections = {name: TableSchema(file) for name, file in (stems | files).items()}
    return Source(frames, Schema(tables=sections))


def _note_other_folders(folder: Path, read: Collection[Path], schema: Schema) -> None:
    """A folder with a schema of its own is another source, such as the one that `label` wrote."""
    for path in sorted(folder.iterdir()):
        is_used = any(each.is_relative_to(path) for each in read) if path.is_dir() else True
        if is_used or path.name.startswith((".", "_")) or ignored_tables(schema, [path.name]):
            continue
        inside = list(islice(path.rglob("*"), FILES_GLANCED_AT))
        has_rows = any(suffix_of(each) in (*_SUFFIXES, *_UNREAD_SUFFIXES) for each in inside)
        if has_rows and path / SCHEMA_FILE not in inside:
            notes.warning(
                "The folder %s is left out: its files are not named as the CSV or Parquet parts "
                "of one table. If they are such parts, add [tables.%s] to schema.toml.",
                *[path.name] * 2,
            )


def read_file(path: Path, schema: Schema, read: Reader) -> Source:
    """Read one table, or a workbook with a table on each sheet."""
    if suffix_of(path) not in WORKBOOK_SUFFIXES:
        return Source(read(path))
    grids = read_grids(path, partial(_is_spare, schema))
    frames = _sheet_tables(grids, schema)
    if len(frames) == 1 and _DEFAULT_SHEET.fullmatch(name := next(iter(frames))):
        frames = {name if name in schema.tables else stem_of(path): frames[name]}
    return Source(frames, Schema(tables=dict.fromkeys(grids, TableSchema())))


def _named_files(
    folder: Path, schema: Schema, stems: Collection[str], only_named: bool
) -> dict[str, str]:
    """A schema serves the same tables in another format too, so its `file` may be absent."""
    return {
        name: table.file
        for name, table in schema.tables.items()
        if table.file is not None
        and not ignored_tables(schema, [name])
        and ((folder / table.file).exists() or not (only_named or match(name, stems)))
    }


def _read_named(
    folder: Path, files: Mapping[str, str], schema: Schema, read: Reader
) -> dict[str, pa.Table]:
    frames = {}
    sheets_of = cache(partial(read_grids, is_spare=partial(_is_spare, schema)))
    for name, file in files.items():
        path = folder / file
        if suffix_of(path) in WORKBOOK_SUFFIXES:
            grids = sheets_of(path)
            sheets = [sheet for sheet, grid in grids.items() if not _is_prose(grid)] or list(grids)
            sheet = sheets[0] if len(sheets) == 1 else find("sheet", name, grids, path.name)
            frames[name] = table_of(grids[sheet])
        else:
            (frames[name],) = read(path).values()
    return frames


def _found_in(path: Path, schema: Schema, read: Reader) -> dict[str, pa.Table]:
    """Read a file that no schema names, and leave out what is no table of the data."""
    stem = stem_of(path)
    if suffix_of(path) in WORKBOOK_SUFFIXES:
        frames = _sheet_tables(read_grids(path, partial(_is_spare, schema)), schema)
        if len(frames) == 1 and not match(next(iter(frames)), schema.tables):
            frames = {stem: frames.popitem()[1]}
    elif (
        path.is_file()
        and suffix_of(path) == ".txt"
        and not match(stem, schema.tables)
        and _is_text_note(path)
    ):
        notes.warning("%s holds no table, so it is left out.", path.name)
        return {}
    else:
        frames = read(path)
    for name in [each for each in frames if each not in schema.tables]:
        if kind := kind_of_result(frames[name]):
            notes.warning("%s holds %s, so it is left out.", path.name, kind)
            del frames[name]
    return frames


def _sheet_tables(grids: Mapping[str, Grid], schema: Schema) -> dict[str, pa.Table]:
    frames = {}
    for name, grid in grids.items():
        if len(grids) > 1 and _is_prose(grid) and not match(name, schema.tables):
            notes.warning("%s holds no table, so it is left out.", grid.place)
        elif not ignored_tables(schema, [name]):
            frames[name] = table_of(grid)
    return frames


def _is_spare(schema: Schema, name: str, grid: Grid) -> bool:
    return bool(ignored_tables(schema, [name])) or (
        _is_prose(grid) and not match(name, schema.tables)
    )


def _is_prose(grid: Grid) -> bool:
    """One cell a row, and no list of keys: a cover sheet, or notes."""
    rows = [cells for row in grid.rows[:HEAD_ROWS] if (cells := list(filter(None, row)))]
    return all(len(cells) == 1 for cells in rows) and not (rows and is_key_name(rows[0][0]))


def _is_text_note(path: Path) -> bool:
    return stem_of(path).lower() in _NOT_TABLES or (
        path.stat().st_size < LONGEST_NOTE and _is_prose(read_grids(path)[stem_of(path)])
    )


def table_files(folder: Path, named: Collection[str] = ()) -> list[Path]:
    """A folder that has the name of a table in `named` holds its parts, unless a file does."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise FileError(f"Cannot read {folder}: {error.strerror}.") from error
    paths = [path for path in paths if not path.name.startswith((".", "~$"))]
    files = {
        path: stem_of(path) for path in paths if suffix_of(path) in _SUFFIXES and path.is_file()
    }
    return [
        path
        for path in paths
        if path in files
        or (
            path.is_dir()
            and (
                is_one_table(path)
                or (match(path.name, named) and not match(path.name, set(files.values())))
            )
        )
    ]


def holds_data(path: Path) -> bool:
    """Whether a file holds anything but an earlier run's results."""
    if suffix_of(path) in WORKBOOK_SUFFIXES:
        frames = [table_of(grid) for grid in read_grids(path).values() if not _is_prose(grid)]
    else:
        frames = list(read_tables(path).values())
    return not frames or not all(map(kind_of_result, frames))
