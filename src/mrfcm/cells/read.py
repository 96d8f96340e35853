"""Open a text file, a workbook, a Parquet file or a data frame as an Arrow table."""

import os
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
import pyarrow as pa

from mrfcm.cells import csv, parquet
from mrfcm.cells.decoding import is_zipped
from mrfcm.cells.formulas import Place, uncalculated
from mrfcm.cells.sheet import UNNAMED, Grid, distinct_names, table_of
from mrfcm.cells.text import as_text, spell, tidy_cell
from mrfcm.errors import DataError, FileError
from mrfcm.progress import notes

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".asc", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = parquet.SUFFIXES


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "collect_schema")


def to_arrow(frame: Any, place: str = "The frame") -> pa.Table:
    """Convert a pandas, Polars or Arrow frame, or {column: values}. A named index is kept."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        names, columns = _pandas_columns(frame)
    elif isinstance(frame, Mapping):
        names, columns = list(frame), [_column(_own(values)) for values in frame.values()]
        if len(set(map(len, columns))) > 1:
            raise DataError(f"{place} has columns of different lengths.")
    elif is_frame(frame):
        frame = frame.collect() if hasattr(frame, "collect") else frame
        table = frame if isinstance(frame, pa.Table) else pa.table(parquet.within_64_bits(frame))
        names, columns = table.column_names, table.columns
        if len(set(names)) == len(names) and all(name and name == name.strip() for name in names):
            return table
    else:
        raise DataError(
            f"{place} is a {type(frame).__name__}, not a pandas, Polars or Arrow frame."
        )
    names = distinct_names([str(name).strip() or UNNAMED for name in names], place)
    return pa.Table.from_arrays(columns, names=names)


def _own(values: Any) -> Any:
    """Arrow would share an array's memory, and so see later edits."""
    return values.copy() if hasattr(values, "copy") else values


def _pandas_columns(frame: Any) -> tuple[list[Any], list[pa.Array]]:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    return [name for name, _ in columns], [_pandas_column(series) for _, series in columns]


def _pandas_column(series: Any) -> pa.Array:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        copies_on_write = int(sys.modules["pandas"].__version__.partition(".")[0]) >= 3
        values = np.array(series.values, order="C", copy=None if copies_on_write else True)
        if values.dtype.isnative and not (values.dtype.kind == "f" and np.isnan(values).any()):
            # While the series lives, pandas 3 copies before it writes, so later edits stay out.
            memory = pa.foreign_buffer(values.ctypes.data, values.nbytes, (series, values))
            kind = pa.from_numpy_dtype(values.dtype)
            return pa.Array.from_buffers(kind, len(values), [None, memory], null_count=0)
        return pa.array(values.astype(values.dtype.newbyteorder("=")), from_pandas=True)
    if hasattr(series.array, "__arrow_array__") and series.dtype.kind == "O":
        column = series.array.__arrow_array__()
        if not isinstance(column.type, pa.BaseExtensionType):
            return column
        return as_text(series.astype(object).where(series.notna(), None))
    if series.dtype.name == "category" and series.cat.categories.dtype.name.startswith(
        ("interval", "period")
    ):
        series = series.cat.rename_categories(str)
    return _column(series.copy())


def _column(values: Any) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(values, from_pandas=True)
        # After a date, Arrow cuts the time of day off every later value.
        if not pa.types.is_date(column.type) or not any(isinstance(v, datetime) for v in values):
            return column
    # Mixed types or twenty digits: type them as a CSV file's cells would be.
    absent = values.isna() if hasattr(values, "isna") else [False] * len(values)
    return as_text(None if gone else cell for cell, gone in zip(values, absent, strict=True))


def read_grids(
    path: str | os.PathLike[str], is_spare: Callable[[str, Grid], bool] | None = None
) -> dict[str, Grid]:
    """Read every row of a text file, under its stem, or of each visible sheet that holds any.

    A sheet that `is_spare` will not be used, so its formulas need no values.
    """
    path = Path(path)
    with reading(path):
        if suffix_of(path) in WORKBOOK_SUFFIXES:
            return _sheets(path, is_spare)
        if suffix_of(path) in PARQUET_SUFFIXES:
            table = parquet.read_table(path)
            rows = [[spell(cell) for cell in row.values()] for row in table.to_pylist()]
            return {stem_of(path): Grid(path.name, [table.column_names, *rows])}
        return {stem_of(path): csv.read_grid(path)}


def read_tables(path: str | os.PathLike[str]) -> dict[str, pa.Table]:
    """Read the table of a file, under its stem, or of each sheet.

    Parquet keeps its types. All else is text, with null for an empty cell.
    """
    path = Path(path)
    with reading(path):
        if suffix_of(path) in WORKBOOK_SUFFIXES:
            return {name: table_of(grid) for name, grid in _sheets(path).items()}
        read = parquet.read_table if parquet.is_parquet(path) else csv.read_table
        return {stem_of(path): read(path)}


def suffix_of(path: Path) -> str:
    """Give ".csv" for "Loans.CSV.gz"."""
    return _unzipped(path).suffix.lower()


def stem_of(path: Path) -> str:
    """Give "Loans" for "Loans.CSV.gz"."""
    return tidy_cell(_unzipped(path).stem)


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if is_zipped(path) else path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not path.exists():
        raise FileError(f"No file {path}.")
    if path.is_dir():
        raise FileError(f"{path} is a folder. Name a file.")
    try:
        yield
    except UnicodeError as error:
        raise FileError(f"{path} is not all in one encoding. Save it in UTF-8.") from error
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise FileError(f"Cannot read {path}: {' '.join(str(error).split())}") from error


def _sheets(path: Path, is_spare: Callable[[str, Grid], bool] | None = None) -> dict[str, Grid]:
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
    for name, places in uncalculated(path).items() if is_zipfile(path) else ():
        if places and name in grids and not (is_spare and is_spare(name, grids[name])):
            grids[name] = _without_totals(grids[name], places)
    return grids


def _without_totals(grid: Grid, formulas: list[Place]) -> Grid:
    """Refuse formulas that have no value, unless they only sum a table up in a last row."""
    row, address = formulas[0][0], grid.address(*formulas[0])
    cells = enumerate(grid.rows[row] if row < len(grid.rows) else ())
    labels = [cell for column, cell in cells if cell and (row, column) not in formulas]
    if row < max(len(grid.rows) - 1, 2) or len(labels) > 1:
        raise FileError(
            f"{address} holds a formula with no stored value. Open the workbook in a spreadsheet, "
            "let it calculate, and save it."
        )
    notes.warning("%s holds a formula with no value. Its row is read as totals.", address)
    return replace(grid, rows=grid.rows[:row])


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
