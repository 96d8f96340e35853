"""A text file too large to hold, as tables of a few megabytes that the ordinary reader makes."""

import codecs
import gzip
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mrfcm.cells.csv import encoding_of, table_in
from mrfcm.cells.numbers import parse_numbers
from mrfcm.cells.sheet import HEAD_ROWS, says_total
from mrfcm.errors import FileError
from mrfcm.progress import notes

PIECE_CHARACTERS = 16 << 20
MAX_LINES_A_CELL = 10_000


def read_pieces(path: Path) -> Iterator[pa.Table]:
    """Give tables that together are the one that `read_table` would give."""
    pieces = _pieces(path)
    last = next(pieces)
    for piece in pieces:
        if len(piece):
            yield last
            last = piece
    if says_total(last) and _adds_up(path, last):
        notes.warning("%s: the last row is read as totals, not as data.", path.name)
        last = last[:-1]
    yield last


def _adds_up(path: Path, last: pa.Table) -> bool:
    """Whether the last cell of some column is the sum of the others, and so half of them all."""
    sums = np.zeros(last.num_columns)
    for piece in _pieces(path):
        sums += [np.nansum(parse_numbers(column).values) for column in piece.columns]
    totals = np.array([parse_numbers(column).values[-1] for column in last.columns])
    return bool(np.isclose(sums - totals, totals, rtol=1e-3, atol=0).any())


def _pieces(path: Path) -> Iterator[pa.Table]:
    """Each piece is read under the file's first lines, so that all get one header."""
    with _opened(path, "rt", _encoding(path)) as file:
        head = _to_row_end("".join(islice(file, HEAD_ROWS)), file).removeprefix("\ufeff")
        first = table_in(path, pa.py_buffer((head + (text := _piece(file))).encode()))
        yield first
        lines = text.count("\n")
        with _hushed():
            again = len(table_in(path, pa.py_buffer(head.encode()))) if text else 0
        while text := _piece(file):
            with _hushed(), _counted_on(lines):
                table = table_in(path, pa.py_buffer((head + text).encode()))
            lines += text.count("\n")
            if unnamed := set(table.column_names) - set(first.column_names):
                raise FileError(f"{path.name} has values under no name ({min(unnamed)}). Add one.")
            yield pa.concat_tables([first[:0], table[again:]], promote_options="default")


def _opened(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, encoding=encoding, newline=encoding and "")
    return file


def _encoding(path: Path) -> str:
    """Judge by the first stretch that is not UTF-8, which may lie far into the file."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with _opened(path, "rb") as file:
        while block := file.read(PIECE_CHARACTERS):
            try:
                if "\0" not in decoder.decode(block)[:256]:
                    continue
            except UnicodeDecodeError:
                pass
            return encoding_of(path, block)
    return "utf-8"


def _piece(file: IO[str]) -> str:
    return _to_row_end(file.read(PIECE_CHARACTERS) + file.readline(), file)


def _to_row_end(text: str, file: IO[str]) -> str:
    """Read on while a quote is open. If it stays so, it was an inch mark or the like."""
    quotes, more = text.count('"'), []
    for line in islice(file, MAX_LINES_A_CELL) if quotes % 2 else ():
        more.append(line)
        quotes += line.count('"')
        if not quotes % 2:
            break
    return text + "".join(more)


@contextmanager
def _hushed() -> Iterator[None]:
    """What there is to note about the first lines has been noted once."""

    def is_new(record: logging.LogRecord) -> bool:
        return not re.search("under a title|columns' units", record.getMessage())

    notes.addFilter(is_new)
    try:
        yield
    finally:
        notes.removeFilter(is_new)


@contextmanager
def _counted_on(lines: int) -> Iterator[None]:
    """Give a mistake the line that it has in the whole file."""
    try:
        yield
    except FileError as error:
        moved = re.sub(
            r"(?<=, line )\d+", lambda line: str(int(line[0]) + lines), str(error), count=1
        )
        raise FileError(moved) from None
