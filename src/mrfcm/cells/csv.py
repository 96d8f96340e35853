"""CSV and its relatives. Every cell stays text: guessing types while reading changes data."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mrfcm.cells.decoding import Opener, utf8_opener
from mrfcm.cells.sheet import HEAD_ROWS, Grid, Header, cells_below, find_header, finished
from mrfcm.cells.text import FORMULA, bytes_of, tidy_cell
from mrfcm.errors import FileError
from mrfcm.parallel import thread_count

Row = tuple[int, list[str]]  # the line on which it starts, and its cells

SEPARATORS = ",;\t|"
BLOCK_BYTES = 1 << 20  # Arrow parses this much at once, and reads some blocks ahead.
PIECE_BYTES = 16 << 20
PIECE_CELLS = 500_000  # of those that Python parses
MAX_LINES_A_ROW = 100_000

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*$', re.I)
_COMMA_NUMBER = re.compile(r"(-?\d+(,\d+)?)?\s*")  # the only cell of its row
_NO_ROW = re.compile(r"\s*(```|\x1a|\(\d+ rows?( affected)?\))?\s*")
csv.field_size_limit(2**31 - 1)


def read_grid(path: Path) -> Grid:
    file = _TextFile.of(path)
    return file.grid(file.rows())


def read_table(path: Path) -> pa.Table:
    body = _Body.of(path)
    (table,) = finished(lambda: [body.whole()], body.head, body.header)
    return table


def read_pieces(path: Path) -> Iterator[pa.Table]:
    """Give tables of some megabytes, which together are the one that `read_table` gives."""
    body = _Body.of(path, whole=False)
    return finished(body.pieces, body.head, body.header)


def may_use_threads() -> bool:
    """Whether Arrow's pool, which the whole process shares, is within our count of threads."""
    return bool(1 < pa.cpu_count() <= thread_count())


@dataclass(frozen=True)
class _TextFile:
    path: Path
    open: Opener
    first_lines: list[str]
    separator: str

    @classmethod
    def of(cls, path: Path, whole: bool = True) -> "_TextFile":
        opener = utf8_opener(path, whole)
        with closing(_lines(opener)) as lines:
            first = list(islice(lines, HEAD_ROWS))
        return cls(path, opener, first, _separator(path, first))

    def rows(self) -> Iterator[Row]:
        return _rows(self.path.name, _lines(self.open), self.separator)

    def grid(self, rows: Iterable[Row]) -> Grid:
        found = [
            (line, [tidy_cell(cell) for cell in row])
            for line, row in rows
            if not (line == 1 and _SEPARATOR_LINE.match(self.separator.join(row)))
            and not (len(row) == 1 and row[0].startswith("```"))
        ]
        widths = [len(row) for _, row in found]
        width = max(widths, default=0)
        padded = [row + [""] * (width - len(row)) for _, row in found]
        return Grid(self.path.name, padded, self.separator, [line for line, _ in found], widths)


class _Body:
    """The rows under a file's header.

    Arrow reads them as long as each is blank or as wide as the first. It can neither pad a row nor
    name its line, so Python's reader takes over at a remark, a spare separator or a mistake.
    """

    def __init__(self, file: _TextFile, head: Grid, header: Header) -> None:
        assert head.lines is not None and head.widths is not None
        self.file, self.head, self.header = file, head, header
        self.header_line = head.lines[header.first_row - 1]
        self.names = header.names[: head.widths[header.first_row - 1]]
        # Arrow takes a quote after a space for part of the cell.
        has_spaced_quotes = any(f'{file.separator} "' in line for line in file.first_lines)
        self.suits_arrow = header.first_row < len(head.rows) and not has_spaced_quotes
        first = min(header.first_row, len(head.rows) - 1)
        self.first_line, self.width = head.lines[first], max(len(self.names), head.widths[first])

    @classmethod
    def of(cls, path: Path, whole: bool = True) -> "_Body":
        file = _TextFile.of(path, whole)
        head = file.grid(_rows(path.name, file.first_lines, file.separator, strict=False))
        return cls(file, head, find_header(head))

    def whole(self) -> pa.Table:
        data = self.file.open().read_buffer()
        quoted = _has_quotes(data)
        # A handler written in Python would hold up Arrow's threads, so only the second try has one.
        for skip_blank in (False, True) if self.suits_arrow else ():
            with suppress(pa.ArrowInvalid):
                table = arrow_csv.read_csv(data, *self._options(skip_blank, quoted))
                if quoted and _has_line_breaks(table):
                    self._check_quotes()
                return self._named(table)
        return pa.concat_tables(self._by_python(0))

    def pieces(self) -> Iterator[pa.Table]:
        done, is_checked = 0, False
        if self.suits_arrow:
            with suppress(pa.ArrowInvalid):
                batches = arrow_csv.open_csv(self.file.open(), *self._options(skip_blank=True))
                for piece in map(self._named, _gathered(batches)):
                    if not is_checked and _has_line_breaks(piece):
                        self._check_quotes()
                        is_checked = True
                    yield piece
                    done += len(piece)
                return
        yield from self._by_python(done)

    def _options(self, skip_blank: bool, quoted: bool = True) -> tuple[Any, Any, Any]:
        def if_blank(row: Any) -> str:
            is_blank = _NO_ROW.fullmatch(row.text.replace(self.file.separator, " "))
            return "skip" if is_blank else "error"

        names = [str(at) for at in range(self.width)]
        reading = arrow_csv.ReadOptions(
            column_names=names,
            skip_rows=self.first_line - 1,
            block_size=BLOCK_BYTES,
            use_threads=not skip_blank and may_use_threads(),
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.file.separator,
            newlines_in_values=quoted,
            invalid_row_handler=if_blank if skip_blank else None,
        )
        as_text = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", " "],
            strings_can_be_null=True,
        )
        return reading, parsing, as_text

    def _named(self, table: pa.Table) -> pa.Table:
        """Rows may end in a spare separator, with nothing after it."""
        count = len(self.names)
        if any(each.null_count < len(each) for each in table.columns[count:]):
            raise pa.ArrowInvalid("A row is wider than the header.")
        return pa.table([_unmarked(each) for each in table.columns[:count]], names=self.names)

    def _check_quotes(self) -> None:
        """A quote that is never closed swallows the rows after it, and Arrow does not object."""
        deque(self.file.rows(), maxlen=0)

    def _by_python(self, done: int) -> Iterator[pa.Table]:
        """Give the rows after the first `done` that Arrow gave."""
        top = list(takewhile(lambda row: row[0] <= self.header_line, self.file.rows()))
        rows = islice(self.file.rows(), len(top), None)
        deque(islice((row for row in rows if len(row[1]) == self.width), done), maxlen=0)
        size = max(PIECE_CELLS // self.width, HEAD_ROWS)
        piece = list(islice(rows, size))
        while len(following := list(islice(rows, size))) == size:
            yield cells_below(self.file.grid(top + piece), self.header, may_end_in_remarks=False)
            piece = following
        yield cells_below(self.file.grid(top + piece + following), self.header)


def _gathered(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    batches: list[pa.RecordBatch] = []
    for batch in reader:
        if len(batches) * BLOCK_BYTES >= PIECE_BYTES:
            yield pa.Table.from_batches(batches)
            batches = []
        batches.append(batch)
    yield pa.Table.from_batches(batches, reader.schema)


def _holds(column: pa.ChunkedArray, character: str) -> bool:
    return any(ord(character) in bytes_of(chunk) for chunk in column.chunks)


def _has_quotes(data: pa.Buffer) -> bool:
    starts = range(0, len(data), BLOCK_BYTES)
    return any(b'"' in data[at : at + BLOCK_BYTES].to_pybytes() for at in starts)


def _has_line_breaks(table: pa.Table) -> bool:
    return any(_holds(column, "\n") for column in table.columns)


def _unmarked(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not _holds(column, "'") or not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")


def _lines(opener: Opener) -> Generator[str, None, None]:
    with io.TextIOWrapper(opener(), "utf-8-sig", newline="") as file:
        yield from file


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


def _rows(place: str, lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[Row]:
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for text in lines:
            if len(taken) > MAX_LINES_A_ROW:
                return  # Its quote stays open, and the rest of a large file is not read into it.
            taken.append(text)
            yield text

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
