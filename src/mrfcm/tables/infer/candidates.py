"""Columns that might be keys. A long column is read in full only once a sample allows it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mrfcm.lazy import lazy
from mrfcm.tables.key_names import Likeness, likeness
from mrfcm.tables.keys import Key
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import holds_dates

# A column that is named as its table's key is one, mistakes and all, if this share is distinct.
NEARLY_UNIQUE = 0.6

_FRACTION = re.compile(r"\d\.\d")


@dataclass(frozen=True, eq=False)
class Candidate:
    table: str
    name: str
    cells: Cells
    is_first: bool

    @lazy
    def likeness(self) -> Likeness:
        return likeness(self.table, self.name, self.is_first)

    @lazy
    def sample(self) -> Key | None:
        """The keys of some rows; None for fractions, truth values and the like."""
        cells = self.cells.sample
        if cells.kind in ("truth", "other"):
            return None
        has_point = cells.is_text and _FRACTION.search(str(cells.plain[:20].to_pylist()))
        if cells.kind == "float" or (has_point and cells.holds_numbers):
            numbers = cells.numbers().values
            if (numbers > np.floor(numbers)).any():
                return None
        return cells.key

    @lazy
    def is_text(self) -> bool:
        return self.cells.is_text and self.sample is not None and self.sample.labels is not None

    @lazy
    def is_time(self) -> bool:
        return holds_dates(self.cells)

    @lazy
    def distinct_share(self) -> float:
        """The share of the rows that hold a key which no row before them holds."""
        if self.sample is None:
            return 0.0
        share = _distinct_share(self.sample)
        return share if share < NEARLY_UNIQUE else _distinct_share(self.cells.key)

    @lazy
    def is_unique(self) -> bool:
        return self.distinct_share >= NEARLY_UNIQUE and not len(self.cells.key.repeated)


Candidates = Mapping[str, Mapping[str, Candidate]]


def candidates_of(name: str, raw: RawTable) -> dict[str, Candidate]:
    return {
        column: Candidate(name, column, cells, at == 0)
        for at, (column, cells) in enumerate(raw.columns.items())
    }


def _distinct_share(key: Key) -> float:
    absent = 0 if key.null is None else int(key.null.sum())
    return (key.size - absent - len(key.repeated)) / key.size if key.size else 1.0
