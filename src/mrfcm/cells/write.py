"""Write tables whole or not at all, so that users' text never becomes a formula."""

import datetime
import gzip
import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.atomic import replacing
from mrfcm.cells.read import PARQUET_SUFFIXES, stem_of, suffix_of, to_arrow
from mrfcm.cells.text import FORMULA, is_text, spell
from mrfcm.errors import FileError

SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH, SHEET_NAME_LENGTH = 1_048_576, 16_384, 32_767, 31
BATCH_ROWS = 65_536

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def write_table(table: Any, path: str | os.PathLike[str]) -> None:
    """Write an Arrow table or any frame as CSV, TSV (also .gz), Parquet or .xlsx, by suffix.

    An Arrow table's column names are written as they are, empty or repeated ones too.
    """
    write_parts(iter([_arrow(table)]), path)


def write_parts(parts: Iterator[pa.Table], path: str | os.PathLike[str]) -> int:
    """Write one table that comes in parts, and count its rows."""
    path, first, rows = Path(path), next(parts), 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for part in chain([first], parts):
            yield part
            rows += len(part)

    suffix = suffix_of(path)
    if suffix == ".xlsx":
        enough = takewhile(lambda _: rows < SHEET_ROWS, counted())
        write_workbook({stem_of(path): pa.concat_tables(enough)}, path)
    elif suffix in PARQUET_SUFFIXES:
        from pyarrow import parquet

        with replacing(path) as draft, parquet.ParquetWriter(draft, first.schema) as writer:
            for part in counted():
                writer.write_table(part)
    elif suffix in SEPARATORS:
        with replacing(path) as draft:
            _write_text(first.column_names, counted(), draft, SEPARATORS[suffix])
    else:
        raise FileError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .xlsx.")
    return rows


def write_workbook(sheets: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a sheet for each table. Sheet names are cut to what Excel allows."""
    tables = [_arrow(table) for table in sheets.values()]
    if any(len(table) >= SHEET_ROWS or table.num_columns > SHEET_COLUMNS for table in tables):
        raise FileError(
            f"Cannot write {path}: a sheet holds at most {SHEET_ROWS - 1:,} rows and "
            f"{SHEET_COLUMNS:,} columns. Write .csv or .parquet instead."
        )
    with replacing(path) as draft, _workbook(draft) as book:
        for name, table in zip(_sheet_names(sheets), tables, strict=True):
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for column, (title, cells) in enumerate(zip(table.column_names, table, strict=True)):
                width = max(len(title), *map(len, map(spell, cells[:50].to_pylist())), 8)
                sheet.set_column(column, column, min(width, 40) + 2)
            rows = zip(*(cells.to_pylist() for cells in table.columns), strict=True)
            for row, cells in enumerate([table.column_names, *rows]):
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell)


@contextmanager
def _workbook(draft: Path) -> Iterator[Any]:
    """Scratch files go beside the draft, and so leave with it. Only the zipped book is held."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    zipped = io.BytesIO()
    book = Workbook(zipped, options | {"tmpdir": draft.parent, "use_zip64": True})
    yield book
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
    draft.write_bytes(zipped.getbuffer())


def _arrow(table: Any) -> pa.Table:
    return table if isinstance(table, pa.Table) else to_arrow(table)


def _write_text(names: list[str], parts: Iterable[pa.Table], path: Path, separator: str) -> None:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        # The other separators are quoted too, so that no reader or spreadsheet splits a cell.
        header = _fields(pa.array(names, pa.string()))
        file.write(separator.join(header.to_pylist()) + "\n")
        for batch in (batch for part in parts for batch in part.to_batches(BATCH_ROWS)):
            lines = pc.binary_join_element_wise(*map(_fields, batch.columns), separator)
            file.writelines(f"{line}\n" for line in lines.to_pylist())


def _fields(cells: pa.Array) -> pa.Array:
    """Spell a column's cells for a text file."""
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_date(kind):
        return pc.fill_null(cells.cast(pa.string()), "")
    if pa.types.is_floating(kind):
        return pc.fill_null(pc.if_else(pc.is_nan(cells), None, cells).cast(pa.string()), "")
    if not is_text(kind):
        cells = pa.array(map(spell, cells.to_pylist()), pa.string())
    text = pc.fill_null(cells.cast(pa.string()), "")
    marked = pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1")
    text = pc.if_else(pc.match_substring_regex(text, f"^{_NUMBER}$"), text, marked)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[",;|\t\r\n]|^[ `]|^sep='), quoted, text)


class _Exact(float):
    """XlsxWriter prints sixteen digits, and a float can need seventeen."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self)


def _write_cell(sheet: Any, row: int, column: int, cell: object) -> None:
    if isinstance(cell, datetime.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif (isinstance(cell, float) and math.isfinite(cell)) or (
        isinstance(cell, int) and abs(cell) < 10**15  # A spreadsheet keeps fifteen digits.
    ):
        sheet.write_number(row, column, _Exact(cell) if isinstance(cell, float) else cell)
    elif isinstance(cell, datetime.date) and cell.year > 1900:
        sheet.write_datetime(row, column, cell)
    elif text := spell(cell):
        if len(text) > CELL_LENGTH:
            raise FileError(f"A workbook's cell holds at most {CELL_LENGTH:,} characters.")
        # The reader drops one apostrophe before a formula's sign.
        sheet.write_string(row, column, "'" + text if re.match(f"'{FORMULA}", text) else text)


def _sheet_names(names: Iterable[str]) -> Sequence[str]:
    taken: dict[str, str] = {}
    for name in names:
        base = re.sub(r"[\[\]:*?/\\]", "_", name)[:SHEET_NAME_LENGTH].strip("'") or "Sheet"
        fitted, count = base, 1
        while fitted.lower() in taken:
            count += 1
            fitted = f"{base[: SHEET_NAME_LENGTH - 5]} {count}"
        taken[fitted.lower()] = fitted
    return list(taken.values())
