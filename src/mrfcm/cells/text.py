"""Cells as text: one spelling for each value, whatever wrote it."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrfcm.arrays import Bools, Ints

# No one names a category like this. "NA" (Namibia), "None" and "nan" can be real names.
NEVER_A_VALUE = ("", "\\N", "NULL", "null", "#N/A", "N/A", "n/a", "<NA>")
# Among numbers and dates, in any letter case.
MISSING = (
    *("", "\\n", "null", "(null)", "nil", "none", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat"),
    *("-nan", "?", ".", "..", "...", "-", "--", "---", "\u2013", "\u2014", "missing", "unknown"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "(blank)", "undefined"),
    *("0000-00-00", "0000-00-00 00:00:00", "not available", "not applicable"),
)
# A spreadsheet runs a cell that starts like this. An apostrophe before it marks it as text.
FORMULA = r"'*[=+\-@\t\r]"

_MARKED = re.compile(f"^'({FORMULA})")
_PADDING = " \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff"


def spell(value: object) -> str:
    """Write one value as a CSV file would hold it, with no digit lost."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        if value != value:
            return ""
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) <= 2**53 else str(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, datetime.timedelta):
        return spell(value.total_seconds())
    return value.hex() if isinstance(value, bytes) else str(value)


def tidy_label(cell: str) -> str:
    """Drop padding, and give accents and spaces one form."""
    cell = cell.strip(_PADDING)
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\u00a0", " ")


def tidy_cell(cell: str) -> str:
    """Tidy a file's cell, and drop the mark that kept it from being a formula."""
    cell = tidy_label(cell)
    return _MARKED.sub(r"\1", cell) if cell.startswith("'") else cell


def tidy(cells: pa.Array) -> pa.Array:
    """Do as `tidy_label` to a whole column."""
    if is_ascii(cells):
        return pc.ascii_trim(cells, " \t\r\n\0")
    return pa.array([cell and tidy_label(cell) for cell in cells.to_pylist()], cells.type)


def is_ascii(cells: pa.Array) -> bool:
    return bool(bytes_of(cells).max(initial=0) < 128)


def bytes_of(cells: pa.Array) -> NDArray[np.uint8]:
    """View the characters of a text array, end to end."""
    if (data := cells.buffers()[2]) is None or not len(cells):
        return np.empty(0, np.uint8)
    offsets = offsets_of(cells)
    return np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]


def offsets_of(cells: pa.Array) -> Ints:
    """Where each text starts among an array's characters, and where the last one ends."""
    kind = "i4" if cells.type == pa.string() else "i8"
    found: Ints = np.frombuffer(cells.buffers()[1], kind)
    return found[cells.offset : cells.offset + len(cells) + 1]


def as_text(cells: Iterable[object] | pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Make a column of text from any cells."""
    if isinstance(cells, pa.Array):
        cells = pa.chunked_array([cells])
    if isinstance(cells, pa.ChunkedArray):
        if is_text(cells.type):
            return cells
        cells = cells.to_pylist()
    return pa.chunked_array([[spell(cell) or None for cell in cells]], pa.string())


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Join a column's chunks, without a copy where there is only one."""
    if isinstance(cells, pa.Array):
        return cells
    if cells.num_chunks == 1:
        return cells.chunk(0)
    if pa.types.is_string(cells.type):
        cells = cells.cast(pa.large_string())
    return cells.combine_chunks()


def flags(found: pa.Array | pa.ChunkedArray) -> Bools:
    """Turn Arrow's truth values into NumPy's, with null as false."""
    if found.null_count:
        found = pc.fill_null(found, False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def matches(cells: pa.Array, pattern: str) -> Bools:
    """Tell which cells match a pattern from end to end."""
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def is_missing(cells: pa.Array) -> Bools:
    """Tell which tidy cells say that a number or a date is missing."""
    spellings = pa.array([*MISSING, None], cells.type)
    return flags(pc.is_in(pc.ascii_lower(cells), value_set=spellings))
