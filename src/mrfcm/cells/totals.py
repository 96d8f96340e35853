"""Rows of subtotals among a sheet's data."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Bools, Floats
from mrfcm.cells.numbers import parse_numbers
from mrfcm.cells.text import flags
from mrfcm.progress import notes

ROWS_SEARCHED, COLUMNS_SEARCHED = 5_000, 4
MAX_GROUPS = 200  # that one subtotal is taken to span
MIN_SHARE_ADDING_UP = 0.8  # of the rows that are labelled so: Total is also a company

_WORD = (
    "(?:sub-? ?)?totals?|totale|sum|(?:zwischen)?summe|gesamt|ergebnis|итого|小计|小計|合计|合計"
)
_LABEL = rf"(?i)^\s*(?:(?:{_WORD})(?:[\s:(].*)?|.*[\s-](?:{_WORD}):?)\s*$"


def without_subtotals(pieces: Iterator[pa.Table], place: str) -> Iterator[pa.Table]:
    """Drop rows such as "North Total" that add up the rows since an earlier one, or the top."""
    first = next(pieces)
    if not _labelled(first[: min(ROWS_SEARCHED, max(len(first) - 1, 0))]).any():
        yield from chain([first], pieces)
        return
    # The running sums at the top, at each row of totals, and at the end of the last piece.
    marks, running, dropped = [np.zeros(first.num_columns)], np.zeros(first.num_columns), 0
    for piece in chain([first], pieces):
        labelled = _labelled(piece)
        numbers = np.nan_to_num([parse_numbers(column).values for column in piece.columns]).T
        sums = running + np.cumsum(np.where(labelled[:, None], 0, numbers), axis=0)
        adding_up = 0
        for row in np.flatnonzero(labelled):
            adding_up += _adds_up(
                numbers[row], sums[row] - np.array([marks[0], *marks[-MAX_GROUPS:]])
            )
            marks.append(sums[row])
        running = sums[-1] if len(sums) else running
        if adding_up and adding_up >= MIN_SHARE_ADDING_UP * labelled.sum():
            piece, dropped = piece.filter(~labelled), dropped + int(labelled.sum())
        yield piece
    if dropped:
        notes.warning("%s: %d rows of totals and subtotals are not read as data.", place, dropped)


def _labelled(table: pa.Table) -> Bools:
    found = (flags(pc.match_substring_regex(c, _LABEL)) for c in table.columns[:COLUMNS_SEARCHED])
    return np.asarray(np.logical_or.reduce([np.zeros(len(table), bool), *found]))


def _adds_up(totals: Floats, sums: Floats) -> bool:
    """Whether one row of `sums` gives half or more of the totals. Others may be averages."""
    agree = np.isclose(sums, totals, rtol=1e-4, atol=0.011) & (totals != 0)
    return bool(totals.any() and 2 * agree.sum(axis=1).max() >= np.count_nonzero(totals))
