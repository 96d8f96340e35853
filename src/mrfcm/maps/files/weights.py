"""Cells as weights."""

from collections.abc import Callable, Sequence

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.cells.numbers import to_numbers
from mrfcm.errors import DataError

MAX_TITLE_ROWS = 20
NO_EDGE = frozenset(["", "-", "\u2013", "\u2014"])
SHEET_ERRORS = frozenset(["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"])


def is_number_like(cell: str) -> bool:
    """A quick look, only to tell a sheet's layout. `to_weights` has the last word."""
    return cell.lstrip("+-\u2212\u2013(.,")[:1].isdigit() and cell.rstrip(")%.")[-1].isdigit()


def is_text(cell: str) -> bool:
    return cell not in NO_EDGE and cell not in SHEET_ERRORS and not is_number_like(cell)


def to_values(cells: Sequence[str], where: Callable[[int], str]) -> Floats:
    """Read small numbers, with NaN for an empty cell or a dash and an error for any other text."""
    filled = [at for at, cell in enumerate(cells) if cell not in NO_EDGE]
    texts = [cells[at] for at in filled]
    # These numbers are near 1, so a comma never marks thousands.
    decimal = "," if any("," in text for text in texts) else "."
    numbers = to_numbers(texts, lambda at: where(filled[at]), decimal)
    for at, text, absent in zip(filled, texts, np.isnan(numbers).tolist(), strict=True):
        # "NA" or "#REF!" may hide a real edge, and "1%" is not 1.
        if absent or text[-1] == "%" or text[-1].isalpha():
            raise DataError(f"{where(at)}: {text!r} is not a number. Write one, or leave it empty.")
    values = np.full(len(cells), np.nan)
    values[filled] = numbers
    return values


def to_weights(cells: Sequence[str], where: Callable[[int], str]) -> Floats:
    """Read numbers from -1 to 1. An empty cell or a dash is 0."""
    weights = np.nan_to_num(to_values(cells, where))
    for at in np.flatnonzero(np.abs(weights) > 1)[:1]:
        raise DataError(f"{where(int(at))}: the weight {cells[at]} is not from -1 to 1.")
    return weights
