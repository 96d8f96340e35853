"""Cells as weights."""

from collections.abc import Callable, Sequence

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.cells.numbers import to_numbers
from mrfcm.errors import DataError, setting
from mrfcm.maps.concepts import folded
from mrfcm.maps.files.options import DEFAULTS, ReadOptions

MAX_TITLE_ROWS = 20
NO_EDGE = frozenset(["", "-", "\u2013", "\u2014"])
UNSET = "?"
MARKS = frozenset(["1", "1.0", "x", "true", "yes"])
NOT_MARKS = frozenset(["0", "0.0", "false", "no", *NO_EDGE])
SHEET_ERRORS = frozenset(["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"])


def is_number_like(cell: str) -> bool:
    """A quick look, only to tell a sheet's layout. `to_weights` has the last word."""
    return cell.lstrip("+-\u2212\u2013([.,")[:1].isdigit() and cell.rstrip(")]%.")[-1].isdigit()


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


def to_weights(
    cells: Sequence[str], where: Callable[[int], str], options: ReadOptions = DEFAULTS
) -> Floats:
    """Read numbers or words on the given scale as weights. An empty cell or a dash is 0."""
    words = {folded(word): weight for word, weight in options.words.items()}
    words |= {} if options.unset is None else {UNSET: options.unset}
    said = {cell: words[folded(cell)] for cell in set(cells) if words and folded(cell) in words}
    numbers = ["" if cell in said else cell for cell in cells] if said else cells
    weights = np.nan_to_num(to_values(numbers, where)) / options.top
    for at in np.flatnonzero(np.abs(weights) > 1)[:1]:
        top, largest = options.top, np.ceil(np.abs(weights).max() * options.top - 1e-9)
        raise DataError(
            f"{where(int(at))}: the weight {cells[at]} is not from {-top:g} to {top:g}. If the "
            f"scale is another, read or convert the file with its top, as in "
            f"{setting('scale', int(min(largest, 1e6)))}."
        )
    if said:
        weights += [said.get(cell, 0) for cell in cells]
    return np.asarray(weights)


def to_triangles(cells: Sequence[str], where: Callable[[int], str], options: ReadOptions) -> Floats:
    """Each cell's low, mode and high, as three rows. Those of a plain weight are the same."""
    split = {cell: parts for cell in set(cells) if len(parts := _corners(cell)) == 3}
    plain = ["" if cell in split else cell for cell in cells] if split else cells
    corners = np.tile(to_weights(plain, where, options), (3, 1))
    places = [at for at, cell in enumerate(cells) if cell in split] if split else []
    texts = [part for at in places for part in split[cells[at]]]
    if places:
        values = to_weights(texts, lambda at: where(places[at // 3]), options)
        corners[:, places] = values.reshape(-1, 3).T
    for at in np.flatnonzero((np.diff(corners, axis=0) < 0).any(axis=0))[:1]:
        raise DataError(f"{where(int(at))}: write {cells[at]} in the order low, mode, high.")
    return np.asarray(corners)


def _corners(cell: str) -> list[str]:
    parts = cell.strip("()[]").split(";" if ";" in cell else ",")
    return [part.strip() for part in parts if part.strip()]


def centroids(corners: Floats) -> Floats:
    """The weight that each triangle stands for."""
    return np.asarray(
        np.where(corners[0] == corners[2], corners[1], corners.mean(axis=0).round(14))
    )
