"""A sheet or a text file as rows of text, before anything is known about its layout."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Grid:
    """Every row, blank ones too, padded with "" to one width. Cells have no outer spaces."""

    place: str  # "map.csv" or "maps.xlsx, sheet 'Ann'"
    rows: Sequence[Sequence[str]]
    separator: str | None = None  # None for a sheet
    lines: Sequence[int] | None = None  # of a text file: the line on which each row starts
    widths: Sequence[int] | None = None  # of a text file: the cells of each row before padding

    def address(self, row: int, column: int | None = None) -> str:
        """Name a row or a cell, counted from 0, as its author sees it.

        >>> Grid("maps.xlsx, sheet 'Ann'", [["a", "b"]]).address(0, 1)
        "maps.xlsx, sheet 'Ann', cell B1"
        """
        if self.lines is not None:
            line = f"{self.place}, line {self.lines[row]}"
            return line if column is None else f"{line}, column {column + 1}"
        if column is None:
            return f"{self.place}, row {row + 1}"
        from xlsxwriter.utility import xl_rowcol_to_cell

        return f"{self.place}, cell {xl_rowcol_to_cell(row, column)}"
