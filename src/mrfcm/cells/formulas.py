"""Find a workbook's formulas that no spreadsheet has worked out, which read as empty or as 0."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from defusedxml import ElementTree

Place = tuple[int, int]  # row and column, from 0

_HAS_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c ([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[\w:]+>)\s*"
    rb"(<(?:\w+:)?v\b[^>]*>([^<]*))?"
)
_ADDRESS = re.compile(rb"""\br=["']([A-Z]+\d+)""")


def uncalculated(path: Path) -> dict[str, list[Place]]:
    """List such cells for each sheet of an .xlsx file."""
    with ZipFile(path) as book:
        if "xl/workbook.xml" not in book.namelist():
            return {}
        about = ElementTree.fromstring(book.read("xl/workbook.xml"))
        sheets = {name: list(_formulas(book.read(file))) for name, file in _sheets(book, about)}
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to work them out on opening.
    is_put_off = any(each.get("fullCalcOnLoad") in ("1", "true") for each in about)
    are_zeros = is_put_off and all(v in (None, b"0") for each in sheets.values() for _, v in each)
    return {
        name: [_place(cell) for cell, value in formulas if value is None or are_zeros]
        for name, formulas in sheets.items()
    }


def _sheets(book: ZipFile, about: Any) -> Iterator[tuple[str, str]]:
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    files = {each.get("Id"): posixpath.join("/xl", each.get("Target"))[1:] for each in links}
    for sheet in about.iterfind("{*}sheets/{*}sheet"):
        link = next((value for name, value in sheet.items() if name.endswith("}id")), None)
        if files.get(link) in book.namelist():
            yield sheet.get("name"), files[link]


def _formulas(sheet: bytes) -> Iterator[tuple[bytes, bytes | None]]:
    """Each formula's cell and stored value. Only a formula that gives text may store nothing."""
    for found in _FORMULA_CELL.finditer(sheet) if _HAS_FORMULA.search(sheet) else ():
        is_empty_text = found[2] is not None and b'"str"' in found[1]
        if address := _ADDRESS.search(found[1]):
            yield address[1], found[3] or (b"" if is_empty_text else None)


def _place(address: bytes) -> Place:
    from xlsxwriter.utility import xl_cell_to_rowcol

    row, column = xl_cell_to_rowcol(address.decode())
    return row, column
