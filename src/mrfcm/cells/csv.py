"""CSV and its relatives. Every cell stays text: guessing types while reading changes data."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mrfcm.cells.sheet import HEAD_ROWS, Grid, Header, check_rows, find_header, finish, table_of
from mrfcm.cells.text import FORMULA, bytes_of, tidy_cell
from mrfcm.errors import FileError

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 20
BLOCK_BYTES = 4 << 20

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*$', re.I)
_COMMA_NUMBER = re.compile(r"(-?\d+(,\d+)?)?\s*")  # the only cell of its row
_NO_ROW = re.compile(r"\s*(```|\x1a|\(\d+ rows?( affected)?\))?\s*")
csv.field_size_limit(2**31 - 1)


def read_grid(path: Path) -> Grid:
    data = _utf8(path)
    separator = _separator(path, _head(data))
    return _grid(path.name, _rows(path.name, _lines(data), separator), separator)


def read_table(path: Path) -> pa.Table:
    return table_in(path, _utf8(path))


def table_in(path: Path, data: pa.Buffer) -> pa.Table:
    """Find the header in the first lines of UTF-8 text, and let Arrow read the rest."""
    head = _head(data)
    separator = _separator(path, head)
    grid = _grid(path.name, _rows(path.name, iter(head), separator, strict=False), separator)
    header = find_header(grid)
    # Arrow takes a quote after a space for part of the cell.
    if header.first_row < len(grid.rows) and not any(f'{separator} "' in line for line in head):
        table = _regular_table(data, head, grid, header)
        if table is not None:
            return finish(table, grid, header)
    if len(data) > BLOCK_BYTES:
        # Find a bad row without holding a long file as Python objects.
        widths = {*(grid.widths or ())[header.first_row - 1 : header.first_row]}
        rows = _rows(path.name, _lines(data), separator)
        odd = (each for each in rows if each[0] < HEAD_ROWS or len(each[1]) not in widths)
        check_rows(_grid(path.name, islice(odd, 100 * HEAD_ROWS), separator), header)
    return table_of(_grid(path.name, _rows(path.name, _lines(data), separator), separator))


def _regular_table(data: pa.Buffer, head: list[str], grid: Grid, header: Header) -> pa.Table | None:
    """Read a file whose rows are blank or have the header's width; give None for any other."""
    assert grid.lines is not None and grid.widths is not None and grid.separator is not None
    header_width, first_width = grid.widths[header.first_row - 1 : header.first_row + 1]
    names = header.names[: max(header_width, first_width)]  # Rows may end in a spare separator.
    body = data.slice(len("".join(head[: grid.lines[header.first_row] - 1]).encode()))
    quoted = _holds(body, '"')
    table = _arrow_table(body, len(names), grid.separator, quoted)
    if table is None or any(each.null_count < len(each) for each in table.columns[header_width:]):
        return None
    if quoted and any(
        ord("\n") in bytes_of(chunk) for each in table.columns for chunk in each.chunks
    ):
        # A quote that is never closed swallows the rows after it, and Arrow does not object.
        deque(_rows(grid.place, _lines(data), grid.separator), maxlen=0)
    columns = map(_unmarked, table.columns) if _holds(body, "'") else table.columns
    return pa.table(list(columns), names=names)


def _arrow_table(body: pa.Buffer, width: int, separator: str, quoted: bool) -> pa.Table | None:
    def skip_blank(row: Any) -> str:
        is_blank = _NO_ROW.fullmatch(row.text.replace(separator, " "))
        return "skip" if is_blank else "error"

    names = [str(at) for at in range(width)]
    as_text = arrow_csv.ConvertOptions(
        check_utf8=False,
        column_types=dict.fromkeys(names, pa.string()),
        null_values=["", " "],
        strings_can_be_null=True,
    )
    # A handler written in Python would hold up Arrow's threads, so only the second try has one.
    for handler in (None, skip_blank):
        threads = handler is None and len(body) > BLOCK_BYTES
        reading = arrow_csv.ReadOptions(
            column_names=names, block_size=BLOCK_BYTES, use_threads=threads
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=quoted, invalid_row_handler=handler
        )
        with suppress(pa.ArrowInvalid):
            return arrow_csv.read_csv(body, reading, parsing, as_text)
    return None


def _unmarked(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")


def _holds(data: pa.Buffer, character: str) -> bool:
    codes = np.frombuffer(data, np.uint8)
    blocks = range(0, len(codes), HEAD_BYTES)
    return any((codes[at : at + HEAD_BYTES] == ord(character)).any() for at in blocks)


def _utf8(path: Path) -> pa.Buffer:
    """Give a file's text in UTF-8, without a byte-order mark."""
    if path.suffix.lower() == ".gz":
        data = pa.input_stream(path, compression="gzip").read_buffer()
    else:
        data = pa.memory_map(str(path)).read_buffer()
    start = data[:256].to_pybytes()
    if start.count(0) * 8 <= len(start):
        with suppress(pa.ArrowInvalid):
            ends = pa.array([0, len(data)], pa.int64()).buffers()[1]
            pa.LargeStringArray.from_buffers(1, ends, data).validate(full=True)
            return data.slice(3) if start.startswith(b"\xef\xbb\xbf") else data
    text = data.to_pybytes()
    return pa.py_buffer(text.decode(encoding_of(path, text)).removeprefix("\ufeff").encode())


def encoding_of(path: Path, text: bytes) -> str:
    """Name the encoding of text that is not UTF-8."""
    from charset_normalizer import from_bytes

    best = from_bytes(text, cp_isolation=["utf_16", "utf_16_le", "cp1252"], threshold=0.5).best()
    if best is None:
        raise FileError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it as CSV in UTF-8.")
    return best.encoding


def _lines(data: pa.Buffer) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")


def _head(data: pa.Buffer) -> list[str]:
    return list(islice(_lines(data), HEAD_ROWS))


def _separator(path: Path, head: list[str]) -> str:
    """Choose the separator that gives the header and the most rows one width."""
    if head and (stated := _SEPARATOR_LINE.match(head[0])):
        return stated[1]

    has_late_commas = any("," in line for line in head) and "," not in head[0]
    if has_late_commas and all(map(_COMMA_NUMBER.fullmatch, head[1:])):
        return ";"

    def fit(separator: str) -> tuple[int, int, int]:
        rows = [row for row in csv.reader(head, delimiter=separator, skipinitialspace=True) if row]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        if count * 2 < len(rows) and len(rows[0]) == 1:
            return 0, 0, 0
        # Decimal commas split rows of numbers as evenly as the true separator does.
        return count, width, separator != ","

    usual = "\t" if ".tsv" in path.name.lower() else ","
    fits = {separator: fit(separator) for separator in SEPARATORS if separator in "".join(head)}
    best = max(fits, key=lambda separator: fits[separator], default=usual)
    return best if best in fits and fits[best][0] else usual


def _rows(
    place: str, lines: Iterator[str], separator: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Give each row with the line on which it starts."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    line = 1
    for row in csv.reader(recorded(), delimiter=separator, skipinitialspace=True):
        if strict and (len(taken) > 1 or taken[0].count('"') % 2):
            try:
                next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                problem = 'opens a quote that is not closed. Close it, or write it as "".'
                raise FileError(f"{place}, line {line} {problem}") from None
        yield line, row
        line += len(taken)
        taken.clear()


def _grid(place: str, numbered: Iterable[tuple[int, list[str]]], separator: str) -> Grid:
    found = [
        (line, [tidy_cell(cell) for cell in row])
        for line, row in numbered
        if not (line == 1 and _SEPARATOR_LINE.match(separator.join(row)))
        and not (len(row) == 1 and row[0].startswith("```"))
    ]
    widths = [len(row) for _, row in found]
    width = max(widths, default=0)
    rows = [row + [""] * (width - len(row)) for _, row in found]
    return Grid(place, rows, separator, [line for line, _ in found], widths)
