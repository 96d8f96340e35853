"""Record how a table's values are written, so that later data is held to the same meaning."""

import datetime
from typing import Any

import numpy as np
from msgspec.structs import replace

from mrfcm.cells.dates import FIRST_YEAR_OF_1900S, years_of
from mrfcm.cells.numbers import Parsed
from mrfcm.tables.date_names import is_birth
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import TableSchema
from mrfcm.tables.spellings import plain_form, truth_order, with_unticked

USUAL_FIRST_YEAR = 1900 + FIRST_YEAR_OF_1900S
MIN_YEARS_APART = 15  # of a gap that shows where a run of two-digit years begins


def with_writing(raw: RawTable, table: TableSchema) -> TableSchema:
    """Fill in units, clocks, centuries, tick boxes and orders. What is stated stays."""
    cells = {c: raw.columns[c].without(table.missing_in(c)) for c in table.inputs}
    times = {c: cells[c].times(table.format_of(c)) for c in table.dates or ()}
    categories = table.categorical or ()
    ticks = table.ticks
    if ticks is None:
        ticks = tuple(c for c in categories if _is_tick_box(cells[c])) or None
    local = tuple(c for c, parsed in times.items() if parsed.offsets is not None) or None
    found: dict[str, dict[str, Any]] = {
        "units": {c: cells[c].numbers().unit for c in table.numeric or () if cells[c].is_text},
        "first_year": {c: _first_year(c, parsed) for c, parsed in times.items()},
        "ordered": {
            c: raw.columns[c].order or _truths(cells[c], c in (ticks or ())) for c in categories
        },
    }
    settings: dict[str, Any] = {
        key: {c: value for c, value in (each | (getattr(table, key) or {})).items() if value}
        or None
        for key, each in found.items()
    }
    local = local if table.local_times is None else table.local_times
    return replace(table, ticks=ticks, local_times=local, **settings)


def _is_tick_box(cells: Cells) -> bool:
    labels = cells.categories.labels
    return (
        0 < len(labels) < 4
        and len(set(map(plain_form, labels))) == 1
        and bool((cells.categories.codes < 0).any())
    )


def _truths(cells: Cells, is_tick_box: bool) -> tuple[str, ...]:
    return truth_order(
        (with_unticked(cells.categories) if is_tick_box else cells.categories).labels
    )


def _first_year(column: str, parsed: Parsed) -> int | None:
    """Nobody is born in the future, and years that run on past 49 stay in one century."""
    if parsed.short_years is None:
        return None
    if is_birth(column):
        return datetime.date.today().year - 99
    years = np.unique(years_of(parsed.values[parsed.short_years]))
    gaps = np.diff(years, append=years[0] + 100)
    widest = int(gaps.argmax())
    if gaps[widest] < max(MIN_YEARS_APART, 2 * gaps[-1]) or np.isnan(gaps).any():
        return None
    middle = int(years[widest] + gaps[widest] / 2) + 50
    return (middle - USUAL_FIRST_YEAR) % 100 + USUAL_FIRST_YEAR - 50
