"""Text to numbers, and the error that names a cell."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Bools, Floats
from mrfcm.cells.text import as_text, bytes_of, flags, is_ascii, is_missing, matches, tidy, whole
from mrfcm.errors import DataError

Locate = Callable[[int], str]  # names the place of a cell, given its position

LONGEST_SHOWN = 60
LONG_COLUMN = 1000  # From here on, it pays to try quicker ways first.

_USUAL_GAPS = ("NA", "N/A", "n/a", "NULL", "null", "None", "\\N", "#N/A", "?", "-", ".", " ")
# The point of 12.5 or 0.125 cannot mark thousands, as that of 1.234 might.
_PROOF = r"\.(\d{0,2}$|\d{4}|\d*[eE])|\d{4}\.|^[-+]?0?\."
_SIGN = "[$¢£¤¥₠-₿]"
_LETTER = "A-Za-zµÀ-ӿ"  # The class of all letters takes milliseconds to compile.
_CURRENCY = rf"(?:[A-Z]{{0,2}}{_SIGN}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD) )"
_UNIT = rf"(?: ?(?:%|{_SIGN}|°[CF]?|kg|km|cm|mm|mg|ml)| [{_LETTER}][{_LETTER}/.]{{0,11}}[23]?)"
_PARTS = (
    rf"^(?P<sign>[-+]?)(?P<before>{_CURRENCY}?) ?"
    rf"(?P<digits>[-+]?[.,]?\d(?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?)(?P<after>{_UNIT}?)$"
)


@dataclass(frozen=True, eq=False)
class Parsed:
    values: Floats  # NaN where missing or failed
    failed: Bools | None = None  # None where every cell was read
    style: str | None = None  # the decimal mark or date format that the cells prove
    doubt: int | None = None  # a row that reads differently under another style that fits too
    unit: str = ""  # that the numbers were written with
    offsets: Floats | None = None  # of each time's own clock, in seconds ahead of UTC
    short_years: Bools | None = None  # the dates whose year has two digits


class CellError(DataError):
    """One cell cannot be read. `row` is its position among the cells given."""

    row: int
    text: str

    @classmethod
    def at(cls, cells: pa.ChunkedArray, row: int, where: Locate, problem: str) -> "CellError":
        text = str(cells[row].as_py())
        error = cls(f"{where(row)}: {text[:LONGEST_SHOWN]!r} {problem}")
        error.row, error.text = row, text
        return error


def by_position(row: int) -> str:
    return f"Row {row + 1}"


def refuse_failed(cells: pa.ChunkedArray, parsed: Parsed, where: Locate, problem: str) -> None:
    """Raise for the first cell that was not read."""
    if parsed.failed is not None:
        raise CellError.at(cells, int(parsed.failed.argmax()), where, problem)


def to_numbers(
    cells: Iterable[object], where: Locate = by_position, decimal: str | None = None
) -> Floats:
    """Read cells as finite numbers, with NaN where one is missing.

    All the cells share one decimal mark, so pass a whole matrix at once. `decimal` ("." or ",")
    settles what they leave open. `where` names a position for the message of a `CellError`.

    >>> to_numbers(["1.234,5", "n/a", "-0,25"]).tolist()
    [1234.5, nan, -0.25]
    """
    text = as_text(cells)
    parsed = parse_numbers(text, decimal)
    refuse_failed(text, parsed, where, "is not a number.")
    if parsed.doubt is not None and decimal is None and "," in text[parsed.doubt].as_py():
        problem = "may have a decimal comma or a thousands comma. Write it with a decimal point."
        raise CellError.at(text, parsed.doubt, where, problem)
    endless = np.isinf(parsed.values)
    if endless.any():
        raise CellError.at(text, int(endless.argmax()), where, "is not a finite number.")
    return np.array(parsed.values)


def parse_distinct(cells: pa.ChunkedArray, parse: Callable[[pa.Array], Parsed]) -> Parsed:
    """Parse each different text once, and give the result for every row."""
    coded = pc.dictionary_encode(whole(cells), null_encoding="encode")
    codes = coded.indices.to_numpy()
    parsed = parse(tidy(coded.dictionary))
    return replace(
        parsed,
        values=parsed.values[codes],
        failed=parsed.failed[codes] if parsed.failed is not None and parsed.failed.any() else None,
        doubt=None if parsed.doubt is None else int(np.argmax(codes == parsed.doubt)),
        offsets=None if parsed.offsets is None else parsed.offsets[codes],
        short_years=None if parsed.short_years is None else parsed.short_years[codes],
    )


def cast_chunks(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Cast a column in which every cell is written in the standard way; otherwise give None."""
    try:
        # Arrow words an error for every bad cell of a chunk, so try a few cells first.
        if len(cells) > 64:
            cells.slice(0, 16).cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def parse_numbers(cells: pa.ChunkedArray, decimal: str | None = None) -> Parsed:
    """Read a column of text. `decimal` settles only what the cells leave open."""
    parsed = _parse_plain(cells)
    if parsed is None and len(cells) > LONG_COLUMN:
        # Most long columns that are not plain only have NA, or a comma in place of the point.
        gaps = pc.is_in(cells, value_set=pa.array(_USUAL_GAPS, cells.type))
        filled = pc.if_else(gaps, None, cells)
        parsed = _parse_plain(filled)
        if parsed is None and not _has_points(filled):
            parsed = _parse_plain(pc.replace_substring(filled, ",", "."), mark=",")
    return parsed or parse_distinct(cells, partial(_parse, decimal=decimal))


def _parse_plain(cells: pa.ChunkedArray, mark: str = ".") -> Parsed | None:
    """Read numbers as programs write them. `mark` is what the file had for each point."""
    plain = cast_chunks(cells, pa.float64())
    if plain is None:
        return None
    values = plain.to_numpy()
    if any(re.search(_PROOF, cell) for cell in cells.slice(0, 16).to_pylist() if cell):
        return Parsed(values, style=mark)
    if not _has_points(cells):
        return Parsed(values)
    proof = pc.match_substring_regex(cells, _PROOF)
    return Parsed(values, style=mark) if pc.any(proof).as_py() else None


def _has_points(cells: pa.ChunkedArray) -> bool:
    return any(ord(".") in bytes_of(chunk) for chunk in cells.chunks)


def _parse(cells: pa.Array, decimal: str | None) -> Parsed:
    missing = is_missing(cells)
    digits, unit = _without_units(_plain_signs(cells))
    fits = {mark: matches(digits, _pattern(mark)) for mark in ".,"}
    only = {".": (fits["."] & ~fits[","]).sum(), ",": (fits[","] & ~fits["."]).sum()}
    proven = max(only, key=lambda mark: only[mark]) if any(only.values()) else None
    mark = proven or decimal or "."
    readable = pc.if_else(pa.array(fits[mark]), digits, None)
    bare = pc.replace_substring_regex(readable, "[,' ]" if mark == "." else "[.' ]", "")
    values = pc.replace_substring(bare, ",", ".").cast(pa.float64())
    values = values.to_numpy(zero_copy_only=False, writable=True)
    endless = matches(cells, r"(?i)[-+]?(?:inf|infinity|∞)")
    values[endless] = np.inf
    marked = fits[mark] & flags(pc.match_substring_regex(digits, "[.,]"))
    doubt = int(marked.argmax()) if proven is None and marked.any() else None
    return Parsed(values, ~(fits[mark] | missing | endless), proven, doubt, unit)


def _pattern(decimal: str) -> str:
    point, group = (r"\.", "[,' ]") if decimal == "." else (",", "[.' ]")
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    return rf"[-+]?(?:(?:\d+|{grouped}{lakhs})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def _plain_signs(cells: pa.Array) -> pa.Array:
    """Turn wide digits, narrow spaces, typeset minus signs, (12) and 12- into plain forms."""
    if not is_ascii(cells):
        signs = str.maketrans("\u2212\u2013\u2019", "--'")
        texts = cells.to_pylist()
        plain = [text and unicodedata.normalize("NFKC", text).translate(signs) for text in texts]
        cells = pa.array(plain, cells.type)
    return pc.replace_substring_regex(cells, r"^(?:\((.+)\)|([\d.,' ]*\d)-)$", r"-\1\2")


def _without_units(cells: pa.Array) -> tuple[pa.Array, str]:
    """Drop the column's one unit. A cell with another unit is left to fail: 5 kg is not 5 lb."""
    parts = pc.extract_regex(cells, _PARTS)
    sign, before, digits, after = parts.flatten()
    nothing = pa.scalar("", cells.type)
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, nothing))
    units = pc.replace_substring_regex(units, r"^([a-z]{3,})s$", r"\1")  # 1 day, 2 days
    counts = pc.value_counts(units.drop_null())
    if not len(counts):
        return cells, ""
    unit = counts.field("values")[int(counts.field("counts").to_numpy().argmax())]
    same = pc.equal(units, unit)
    is_share = unit.as_py() == "%"  # 12% is 0.12, as in the workbook that it was saved from.
    if not is_share:
        same = pc.or_(same, pc.equal(units, nothing))
    scale = pa.scalar("e-2" * is_share, cells.type)
    bare = pc.binary_join_element_wise(sign, digits, scale, nothing)
    return pc.if_else(pc.fill_null(same, False), bare, pa.scalar(None, cells.type)), unit.as_py()
