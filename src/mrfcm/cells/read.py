"""The one reader under tables, matrices and series."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells import delimited
from mrfcm.cells.grid import Grid
from mrfcm.cells.layout import distinct_names, table_of
from mrfcm.cells.text import spell, tidy_cell
from mrfcm.errors import FileError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".asc", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")

# What Spark, Hive, Arrow, Dask and DuckDB put in a table's folder.
_PART = re.compile(r"[^.]+=.*|((part|data|chunk)[-_.]?\d.*|[-\da-f_]+)\.(parquet|pq)", re.I)

__all__ = ["Grid", "read_grids", "read_tables", "stem_of", "suffix_of"]


def read_grids(path: str | os.PathLike[str]) -> dict[str, Grid]:
    """Read every row of a text file, under its stem, or of each visible sheet that holds any."""
    path = Path(path)
    with reading(path):
        if suffix_of(path) in WORKBOOK_SUFFIXES:
            return _sheets(path)
        if suffix_of(path) in PARQUET_SUFFIXES:
            table = _parquet(path)
            rows = [[spell(cell) for cell in row.values()] for row in table.to_pylist()]
            return {stem_of(path): Grid(path.name, [table.column_names, *rows])}
        return {stem_of(path): delimited.read_grid(path)}


def read_tables(path: str | os.PathLike[str]) -> dict[str, pa.Table]:
    """Read the table of a file, under its stem, or of each sheet.

    Parquet keeps its types. All else is text, with null for an empty cell.
    """
    path = Path(path)
    with reading(path):
        if suffix_of(path) in WORKBOOK_SUFFIXES:
            return {name: table_of(grid) for name, grid in _sheets(path).items()}
        read = _parquet if is_parquet(path) else delimited.read_table
        return {stem_of(path): read(path)}


def is_parquet(path: Path) -> bool:
    """Whether this is a Parquet file, or a folder with the parts of one table."""
    if suffix_of(path) in PARQUET_SUFFIXES:
        return True
    if not path.is_dir() or not os.access(path, os.R_OK):
        return False
    inside = [each.name for each in path.iterdir() if not each.name.startswith((".", "_"))]
    return all(map(_PART.fullmatch, inside)) and any(path.rglob("*.parquet"))


def named_tidily(table: pa.Table, place: str) -> pa.Table:
    return table.rename_columns(distinct_names([*map(tidy_cell, table.column_names)], place))


def suffix_of(path: Path) -> str:
    """Give ".csv" for "Loans.CSV.gz"."""
    return _unzipped(path).suffix.lower()


def stem_of(path: Path) -> str:
    """Give "Loans" for "Loans.CSV.gz"."""
    return tidy_cell(_unzipped(path).stem)


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not path.exists():
        raise FileError(f"No file {path}.")
    if path.is_dir() and not is_parquet(path):
        raise FileError(f"{path} is a folder. Name a file.")
    try:
        yield
    except (OSError, EOFError, UnicodeError, pa.ArrowException) as error:
        raise FileError(f"Cannot read {path}: {' '.join(str(error).split())}") from error


def _parquet(path: Path) -> pa.Table:
    from pyarrow import parquet

    table = parquet.read_table(path) if path.is_dir() else parquet.ParquetFile(path).read()
    return named_tidily(table, path.name)


def _sheets(path: Path) -> dict[str, Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    grids = {}
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        for sheet in book.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                rows = _sheet_rows(book, sheet.name, has_merges=suffix_of(path) != ".ods")
                if any(map(any, rows)):
                    grids[sheet.name] = Grid(f"{path.name}, sheet {sheet.name!r}", rows)
    except CalamineError as error:
        raise FileError(f"Cannot read {path} as a workbook: {error}.") from error
    if not grids:
        raise FileError(f"{path} is empty.")
    return grids


def _sheet_rows(book: Any, name: str, has_merges: bool) -> list[list[str]]:
    """A cell that is merged down a column stands for each of its rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[tidy_cell(spell(cell)) for cell in row] for row in cells]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        for row in (
            rows[top + 1 : bottom + 1] if left == right < len(rows[0] if rows else ()) else ()
        ):
            row[left] = rows[top][left]
    return rows
